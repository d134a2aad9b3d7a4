# @package _global_
# train.py: every part that the thesis's variants use.
parts: [thesis, intervals]
