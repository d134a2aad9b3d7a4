# Section 4.2.1: 17 points by rules of geometry.
_target_: facenet3d.stages.landmarks.geometric.GeometricLandmarks
sharp_edge_deg: 30.0
