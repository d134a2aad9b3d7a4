# The fit of the template's modes, a warp to the landmarks, then Allen's energy.
_target_: facenet3d.stages.registration.allen.AllenRegistration
modes: null  # how many are fitted; null is all
levels:  # coarse to fine. A tolerance is how far a match may be off, in face widths
  - {stiffness: 2.0, tolerance: 0.05, steps: 12}
  - {stiffness: 0.5, tolerance: 0.03, steps: 8}
  - {stiffness: 0.15, tolerance: 0.02, steps: 8}
step_factor: 1.0  # each level takes this many times its steps
marker_weight: 0.5
