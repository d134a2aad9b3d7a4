# @package _global_
# evaluate.py: landmark errors. baselines: [nricp, meshmonk].
defaults:
  - override /preset: thesis

study: table_4_1
scans: null
