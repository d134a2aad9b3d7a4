# @package _global_
# train.py: the chosen region detector, with its single and pair trees.
parts: [regions]
