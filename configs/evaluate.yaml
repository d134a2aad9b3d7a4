defaults:
  - analyze
  - population: clinic
  - _self_
  - experiment: simulated

study: ???
out: runs/evaluate-${hydra:runtime.choices.experiment}
seed: 0

folder: ???  # a labelled folder; null evaluates on simulated scans
split: test
scans: 500
ict: null  # a folder with ICT-FaceKit, to simulate its heads instead of the shipped ones

poses: 0  # turn each scan into this many random poses; 0 leaves it as it is
pushes_mm: [2, 3, 4, 5, 6]
clefts_per_scan: 1

# For the thesis's tables. There `scans: null` is the size of the thesis's own cohort.
baselines: []
selected_features: 5
wandb: offline  # or online, disabled

hydra:  # Its own record of a run holds paths and names, so it is not kept.
  run: {dir: "${scratch:}"}
  sweep: {dir: "${scratch:}"}
  output_subdir: null
  job_logging: {root: {handlers: [console]}, handlers: {file: {delay: true}}}
