# The 2011 paper: H and K after Hamming windows, and trees.
_target_: facenet3d.stages.regions.hamming.HammingDetector
depth: 5
