# @package _global_
# evaluate.py: the 2011 paper's turned heads with cheek blocks. baselines: [icp].

study: rotation
scans: null
