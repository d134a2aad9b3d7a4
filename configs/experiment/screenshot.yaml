# @package _global_
# train.py: the 2D network of extraction=thesis.
parts: [screenshot]
