# @package _global_
# train.py: the calibration alone.
parts: [calibration]
