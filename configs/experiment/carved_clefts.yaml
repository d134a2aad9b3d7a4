# @package _global_
# evaluate.py: clefts by a mechanism that training never sees, cut into unaffected faces.
defaults:
  - override /population: unaffected
study: carved_clefts
scans: 150
