# @package _global_
# train.py: the finder alone.
parts: [finder]
