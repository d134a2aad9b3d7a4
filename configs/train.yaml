defaults:
  - analyze
  - population@finder.data.population: varied
  - population@landmarker.data.population: varied
  - population@landmarker.data.unusual: unusual
  - population@finetune.data.population: varied
  - population@ranker.data.population: ranking
  - population@calibration.data.population: clinic
  - population@screenshot.data.population: varied
  - population@regions.data.population: varied
  - population@components.data.population: varied
  - population@radii.data.population: clinic
  - population@intervals.data.population: clinic
  - population@grid_ranker.data.population: ranking
  - optimizer: muon
  - scheduler: trapezoid
  - trainer: default
  - logger: wandb
  - _self_
  - experiment: all
  - budget: full

model: auto  # the bundle to start from: that which `results` were analysed with, or else, like null, the shipped one
parts: ???  # see configs/experiment
out: runs/${hydra:runtime.choices.experiment}  # the same command resumes the run that it finds here
cache: runs/examples  # simulated examples, shared between runs
ict: null  # a folder with ICT-FaceKit, for real adult variation
devices: 1  # more than one trains the networks with DDP, each on a share of the batch
workers: 0  # processes that simulate scans and make batches
seed: 0
wandb: offline  # or online, disabled

baselines: []  # of svc, tree, linear and svr: fitted beside their torch counterparts, and compared
selected_features: 5  # for the thesis's rankers; 400 is all
features_from_start: false  # later parts analyse their scans with the bundle that the run starts from, not the new one
check_scans: null  # simulated validation scans to evaluate the new bundle on; null is 20 in a sweep, and else none

# Your own data: labelled scans, an output folder with corrections or a ranking, and a table of subjects or ranks.
folder: null
results: null
manifest: null
rater: null  # whose ranking; null if there is one

finder:
  warm_start: false
  network: {widths: [32, 48, 80, 128]}
  data: {scans: 14000, validation_scans: 300}
  schedule:
    {epochs: 14, steps_per_epoch: 500, batch_size: 128, learning_rate: 0.004, weight_decay: 0.05, precision: bf16-mixed}

landmarker:
  warm_start: false
  data: {scans: 14000, unusual_scans: 7000, validation_scans: 300}
  schedule:
    {epochs: 36, steps_per_epoch: 500, batch_size: 32, learning_rate: 0.003, weight_decay: 0.1, precision: bf16-mixed}

template: {heads: 1500, modes: 100}

ranker:
  warm_start: false
  data: {scans: 1000, validation_scans: 100, population: {unusual_clefts: 0.5}}
  schedule:
    {epochs: 6, steps_per_epoch: 250, batch_size: 128, learning_rate: 0.03, weight_decay: 0.0, precision: 32-true}

calibration:
  data: {scans: 400, population: {ict_share: 0.3}}

regions:
  data: {scans: 200, validation_scans: 50, population: {mishaps: 0.0}}
  schedule:
    {epochs: 4, steps_per_epoch: 750, batch_size: 1024, learning_rate: 0.1, weight_decay: 0.0, precision: 32-true}
components:
  data: {scans: 120, validation_scans: 40, population: {mishaps: 0.0}}
  schedule:
    {epochs: 1, steps_per_epoch: 500, batch_size: 512, learning_rate: 0.05, weight_decay: 0.0, precision: 32-true}
screenshot:
  warm_start: false
  network: {layers: [1, 1, 1]}
  data: {scans: 14000, validation_scans: 300}
  schedule:
    {epochs: 8, steps_per_epoch: 500, batch_size: 32, learning_rate: 0.002, weight_decay: 0.0, precision: bf16-mixed}
radii:
  data: {scans: 80, population: {ict_share: 0.5}}
intervals:
  data: {scans: 300, population: {ict_share: 0.3}}
  planes: [robust, mirror, alandmark, mlandmark, learning, learning2011]
  landmarks: {network: network, deformable: thesis, geometric: thesis}  # each with its extraction; null leaves it out
thesis:
  detectors: [histograms, hamming]
  rankers: [linear, svr, ranknet, rankboost]
grid_ranker:
  data: {scans: 200, validation_scans: 50}
finetune:
  warm_start: true
  held_out: 0.25  # of the subjects, whenever a network learns from your own scans
  data: {scans: 400, validation_scans: 40}  # simulated scans, mixed in half and half
  # Full precision: most clinic CPUs have no bfloat16 and would crawl.
  schedule:
    {epochs: 3, steps_per_epoch: 100, batch_size: 32, learning_rate: 0.0001, weight_decay: 0.0, precision: 32-true}
