# Section 7.4: SVM regression on the grid.
_target_: facenet3d.stages.ranking.svr.SVMRegression
cost: 1.0
tube: 0.1
