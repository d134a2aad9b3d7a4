# @package _global_
# evaluate.py: ICC and Bland-Altman plots against the manual landmarks in `folder`.
study: agreement
scans: null  # so that it needs `folder`
