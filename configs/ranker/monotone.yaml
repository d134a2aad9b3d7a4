# RankNet with positive weights, on the grid and the surgeons' measures.
name: monotone
