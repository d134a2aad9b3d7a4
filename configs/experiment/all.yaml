# @package _global_
parts: [finder, landmarker, template, ranker]
