# @package _global_
parts: [finder]
