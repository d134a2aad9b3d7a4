defaults:
  - analyze
  - population: clinic
  - _self_
  - experiment: simulated

study: ???
out: runs/evaluate-${hydra:runtime.choices.experiment}
seed: 0
wandb: offline  # or online, disabled

folder: null  # a labelled folder; null evaluates on simulated scans
split: test
scans: 500
ict: null  # a folder with ICT-FaceKit, to simulate its heads instead of the shipped ones

poses: 0  # turn each scan into this many random poses; 0 leaves it as it is
pushes_mm: [2, 3, 4, 5, 6]
clefts_per_scan: 1

# For the thesis's tables. There `scans: null` is the size of the thesis's own cohort.
baselines: []
landmark_methods: [geometric, deformable, network]  # table_4_1
planes: []  # table_6_2, table_7_1 and table_7_2
rankers: [linear, svr, ranknet, rankboost]  # table_7_1 and table_7_2
detectors: [histograms, hamming]  # heads, like the next two
training_scans: 200
cache: runs/examples
selected_features: 5
