# @package _global_
# evaluate.py: the plane methods. baselines: [icp].
defaults:
  - override /preset: thesis

study: table_6_2
scans: null
planes: [mlandmark, mirror, alandmark, learning, learning2011, robust]
