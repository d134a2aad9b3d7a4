# RankNet with positive weights, on the grid and the surgeons' measures.
_target_: facenet3d.stages.ranking.monotone.MonotoneRankNet
hidden: 12
