# @package _global_
# train.py: the uncertainties of landmarks=geometric and deformable.
parts: [radii]
