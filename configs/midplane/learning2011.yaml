# The 2011 paper: the same from eleven landmark models on Hamming-smoothed curvatures.
name: learning2011
