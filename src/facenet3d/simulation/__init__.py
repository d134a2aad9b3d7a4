"""Simulated raw scans with exact ground truth."""
