# @package _global_
# evaluate.py: spoilt scans, fragments and things with no face.
study: damaged
scans: 1000
