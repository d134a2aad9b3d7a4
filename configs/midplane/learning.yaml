# Section 5.3: regions of en, se and gn, the single and pair trees, RANSAC.
name: learning
