# @package _global_
# The data and steps that the shipped models had.
