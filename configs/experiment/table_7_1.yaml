# @package _global_
# evaluate.py: the rankers on all features. baselines: [linear, svr].
defaults:
  - override /preset: thesis

study: table_7_1
scans: null
planes: [mirror, alandmark, learning, mlandmark, direct]
