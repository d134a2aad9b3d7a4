# @package _global_
# evaluate.py: the scans of `folder` turned, mirrored and remeshed.
study: invariance
scans: 10
