# @package _global_
# train.py: the template alone.
parts: [template]
