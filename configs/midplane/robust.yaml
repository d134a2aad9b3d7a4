# Mirror registration of forehead, eyes, outer cheeks and chin.
_target_: facenet3d.stages.midplane.robust.RobustPlane
tolerances: [0.08, 0.05, 0.04, 0.03, 0.03, 0.03]  # one step for each, in face widths
