# @package _global_
# train.py: the intervals of every choice of landmarks, plane and ranker.
parts: [intervals]
