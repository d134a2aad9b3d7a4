# Chapters 7 and 8: PD and the cylindrical grid, on an even sample of the scan.
_target_: facenet3d.stages.measures.asymmetry.GridAsymmetry
points: 49000
sharp_edge_deg: 30.0  # eq. 7.4
