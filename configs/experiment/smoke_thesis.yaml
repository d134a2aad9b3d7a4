# @package _global_
# train.py: every part of the thesis's variants, on next to no data.
parts: [thesis]
baselines: [svc, tree, linear, svr]
regions: &tiny
  data: {scans: 1, validation_scans: 1}
  schedule: {epochs: 1, steps_per_epoch: 60, batch_size: 128}
components: *tiny
screenshot:
  warm_start: true
  data: {scans: 4, validation_scans: 2}
  schedule: {epochs: 1, steps_per_epoch: 2, learning_rate: 0.00001, precision: 32-true}
radii: {data: {scans: 1}}
grid_ranker: {data: {scans: 5, validation_scans: 3}}
