# Section 7.4: RankNet on the grid.
_target_: facenet3d.stages.ranking.ranknet.RankNet
hidden: 10  # RankLib's default
weight_decay: 0.3
