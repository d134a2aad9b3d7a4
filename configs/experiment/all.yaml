# @package _global_
# train.py: every part of the shipped bundle.
defaults:
  - override /architecture: unet

parts: [finder, landmarker, template, ranker, calibration, thesis, intervals]
