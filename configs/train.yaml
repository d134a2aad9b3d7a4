defaults:
  - population@finder.data.population: varied
  - population@landmarker.data.population: varied
  - population@ranker.data.population: ranking
  - _self_
  - experiment: all

parts: ???  # which of finder, landmarker, template and ranker to train
out: runs/${hydra:runtime.choices.experiment}  # the same command resumes the run that it finds here
model: null  # the bundle that gives the other parts; null is the shipped one
cache: runs/examples  # simulated examples, shared between runs
ict: null  # a folder with ICT-FaceKit, for real adult variation
device: auto
workers: 0  # processes that simulate scans and make batches
seed: 0
wandb: offline  # or online, disabled

finder:
  warm_start: false
  data: {scans: 6000, validation_scans: 300}
  schedule:
    {epochs: 16, steps_per_epoch: 500, batch_size: 128, learning_rate: 0.004, weight_decay: 0.05, precision: bf16-mixed}

landmarker:
  warm_start: false
  data: {scans: 12000, validation_scans: 300}
  schedule:
    {epochs: 24, steps_per_epoch: 500, batch_size: 32, learning_rate: 0.003, weight_decay: 0.1, precision: bf16-mixed}

template: {heads: 1500, modes: 100}

ranker:
  warm_start: false
  data: {scans: 1000, validation_scans: 200}
  schedule:
    {epochs: 6, steps_per_epoch: 250, batch_size: 128, learning_rate: 0.03, weight_decay: 0.0, precision: 32-true}

hydra:
  run: {dir: "${out}"}
  sweep: {dir: runs/sweeps}
