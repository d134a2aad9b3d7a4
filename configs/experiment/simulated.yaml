# @package _global_
# evaluate.py: the simulated test split.
study: accuracy
