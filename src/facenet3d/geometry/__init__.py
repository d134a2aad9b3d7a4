"""Batched tensor operations that know nothing of faces. docs/conventions.md defines the shape letters."""
