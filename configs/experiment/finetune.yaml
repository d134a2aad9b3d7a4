# @package _global_
# train.py: adapts a bundle to the labelled scans in `folder`.
parts: [finetune]
