# Section 7.4: RankBoost on the grid.
name: rankboost
