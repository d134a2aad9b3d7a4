# Section 5.3: regions of en, se and gn, the single and pair trees, RANSAC.
_target_: facenet3d.stages.midplane.learning.LearningPlane
landmarks: [en, se, gn]
inlier: 0.06  # in face widths
