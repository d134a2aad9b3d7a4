# @package _global_
# evaluate.py: the rankers on selected features. baselines: [linear, svr].
defaults:
  - override /preset: thesis

study: table_7_2
scans: null
planes: [mirror, alandmark, learning, mlandmark, direct]
