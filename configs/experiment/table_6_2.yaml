# @package _global_
# evaluate.py: the plane methods. baselines: [icp].
defaults:
  - override /preset: thesis

study: table_6_2
scans: null
folder: null
