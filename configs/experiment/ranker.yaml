# @package _global_
parts: [ranker]
