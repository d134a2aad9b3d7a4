# Section 7.4: RankBoost on the grid.
_target_: facenet3d.stages.ranking.rankboost.RankBoost
rounds: 100
