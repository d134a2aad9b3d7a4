# @package _global_
# The thesis's own system, from raw scan to rank.
defaults:
  - override /extraction: thesis
  - override /landmarks: deformable
  - override /midplane: alandmark
  - override /ranker: ranknet
