# @package _global_
# evaluate.py: a labelled folder.
study: accuracy
scans: null  # so that it needs `folder`
