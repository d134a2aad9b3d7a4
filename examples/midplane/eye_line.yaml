_target_: own_plane.EyeLinePlane
nasion_weight: 0.5
