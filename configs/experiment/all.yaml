# @package _global_
# train.py: every part of the shipped bundle.
parts: [finder, landmarker, template, ranker, calibration, thesis, intervals]
