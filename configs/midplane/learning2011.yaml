# The 2011 paper: the same from eleven landmark models on Hamming-smoothed curvatures.
_target_: facenet3d.stages.midplane.learning2011.Learning2011Plane
landmarks: ["n", prn, sn, ls, sto, li, gn, en, ex, ac, ch]
inlier: 0.06  # in face widths
