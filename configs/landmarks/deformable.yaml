# Section 4.2.2: the geometric points start the registration, which carries the template's landmarks over.
_target_: facenet3d.stages.landmarks.deformable.DeformableLandmarks
sharp_edge_deg: 30.0
