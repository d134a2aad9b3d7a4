# @package _global_
# evaluate.py: known pushes of the nose on the scans of `folder`.
defaults:
  - override /population: unaffected
study: nose_push
scans: 10
