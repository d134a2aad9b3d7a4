# @package _global_
# evaluate.py: the region heads beside scikit-learn's.
defaults:
  - override /population: varied

study: heads
baselines: [svc, tree]
population: {mishaps: 0.0}
scans: 40
