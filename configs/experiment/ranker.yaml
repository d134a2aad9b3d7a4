# @package _global_
# train.py: the ranker alone.
parts: [ranker]
