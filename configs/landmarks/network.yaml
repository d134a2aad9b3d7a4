# The landmark network over five depth views.
_target_: facenet3d.stages.landmarks.network.NetworkLandmarks
views: [whole_face, right_side, left_side, close_up, from_below]  # those that have a say in the landmarks
mirrored: true  # also look at the mirror images
pose_passes: 2
