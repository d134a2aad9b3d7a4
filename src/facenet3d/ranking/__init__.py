"""Severity."""
