# Section 7.4: RankNet on the grid.
name: ranknet
