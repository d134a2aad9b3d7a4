# @package _global_
# evaluate.py: alpha and d_p by side.
defaults:
  - override /preset: thesis

study: figure_8_8
scans: null
