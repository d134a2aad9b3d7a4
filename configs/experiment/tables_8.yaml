# @package _global_
# evaluate.py: tables 8.1 to 8.4, before and after surgery.
defaults:
  - override /preset: thesis

study: tables_8
scans: null
