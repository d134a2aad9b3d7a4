"""Runs of `evaluate` and `train`, alone or as a sweep that ends in a table."""
