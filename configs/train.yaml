defaults:
  - population@finder.data.population: varied
  - population@landmarker.data.population: varied
  - population@landmarker.data.unusual: unusual
  - population@finetune.data.population: varied
  - population@ranker.data.population: ranking
  - population@calibration.data.population: clinic
  - _self_
  - experiment: all

parts: ???  # of finder, landmarker, template, ranker, calibration and finetune
out: runs/${hydra:runtime.choices.experiment}  # the same command resumes the run that it finds here
model: null  # the bundle that gives the other parts; null is the shipped one
cache: runs/examples  # simulated examples, shared between runs
ict: null  # a folder with ICT-FaceKit, for real adult variation
device: auto
workers: 0  # processes that simulate scans and make batches
seed: 0
wandb: offline  # or online, disabled

# For fine-tuning: the labelled scans, a table with `scan` and `subject`, and the scans' unit.
folder: null
manifest: null
units: auto

finder:
  warm_start: false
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
  data: {scans: 700, validation_scans: 100}
  schedule:
    {epochs: 6, steps_per_epoch: 250, batch_size: 128, learning_rate: 0.03, weight_decay: 0.0, precision: 32-true}

calibration:
  data: {scans: 300, population: {ict_share: 0.5}}

finetune:
  warm_start: true
  held_out: 0.25  # of the subjects
  data: {scans: 400, validation_scans: 40}  # simulated scans, mixed in half and half
  # Full precision: most clinic CPUs have no bfloat16 and would crawl.
  schedule:
    {epochs: 3, steps_per_epoch: 100, batch_size: 32, learning_rate: 0.0001, weight_decay: 0.0, precision: 32-true}

hydra:
  run: {dir: "${out}"}
  sweep: {dir: runs/sweeps}
