# @package _global_
parts: [template]
