# Section 7.4: linear regression on the grid.
_target_: facenet3d.stages.ranking.linear.LinearRegression
