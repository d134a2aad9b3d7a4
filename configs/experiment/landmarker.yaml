# @package _global_
# train.py: the landmarker alone.
parts: [landmarker]
