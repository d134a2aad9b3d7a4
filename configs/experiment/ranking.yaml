# @package _global_
# train.py: the chosen ranker, on your own order of the scans in `results`.
parts: [ranking]
