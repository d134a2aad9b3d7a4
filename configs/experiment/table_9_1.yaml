# @package _global_
# evaluate.py: the steps of the extraction.
defaults:
  - override /preset: thesis

study: table_9_1
scans: null
