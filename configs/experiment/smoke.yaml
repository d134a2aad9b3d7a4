# @package _global_
# train.py and evaluate.py: every step, on next to no data. Each script ignores the other's keys.
parts: [finder, landmarker, template, ranker, calibration]
finder: &gentle
  warm_start: true
  data: {scans: 8, validation_scans: 4}
  schedule: &steps {epochs: 2, steps_per_epoch: 2, batch_size: 8, learning_rate: 0.00001, precision: 32-true}
landmarker:
  warm_start: true
  data: {scans: 8, unusual_scans: 2, validation_scans: 4}
  schedule: *steps
ranker: *gentle
template: {heads: 40, modes: 30}
calibration: {data: {scans: 3}}

study: accuracy
split: validation
scans: 6
