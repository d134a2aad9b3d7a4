# @package _global_
# Every stage's default.
