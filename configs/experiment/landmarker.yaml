# @package _global_
# train.py: the landmarker alone.
defaults:
  - override /architecture: unet

parts: [landmarker]
