# Section 6.1: the user's plane.
name: direct
