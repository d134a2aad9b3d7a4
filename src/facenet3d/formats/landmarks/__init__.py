"""Landmark files, one module for each program's format."""
