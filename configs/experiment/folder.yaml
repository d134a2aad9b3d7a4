# @package _global_
# evaluate.py: a labelled folder.
study: accuracy
folder: ???
