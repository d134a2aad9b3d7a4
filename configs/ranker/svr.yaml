# Section 7.4: SVM regression on the grid.
name: svr
