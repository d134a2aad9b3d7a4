# Section 4.2.1: 17 points by rules of geometry.
name: geometric
