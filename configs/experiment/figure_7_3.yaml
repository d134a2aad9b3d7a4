# @package _global_
# evaluate.py: the selected patches.
defaults:
  - override /preset: thesis

study: figure_7_3
scans: null
