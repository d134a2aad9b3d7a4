# The 2011 paper: H and K after Hamming windows, and trees.
name: hamming
