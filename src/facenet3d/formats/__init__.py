"""Meshes, landmarks and tables, in and out."""
