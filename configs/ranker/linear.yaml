# Section 7.4: linear regression on the grid.
name: linear
