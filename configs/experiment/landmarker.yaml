# @package _global_
parts: [landmarker]
