# Coarse to fine. A tolerance is how far a match may be off, in face widths.
levels:
  - {stiffness: 2.0, tolerance: 0.05, steps: 12}
  - {stiffness: 0.5, tolerance: 0.03, steps: 8}
  - {stiffness: 0.15, tolerance: 0.02, steps: 8}
