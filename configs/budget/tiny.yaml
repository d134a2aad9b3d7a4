# @package _global_
# Next to no data or steps, to try a command out.
finder: &tiny
  data: {scans: 8, validation_scans: 4}
  schedule: &steps {epochs: 2, steps_per_epoch: 2, batch_size: 8, precision: 32-true}
landmarker:
  data: {scans: 8, unusual_scans: 2, validation_scans: 4}
  schedule: *steps
screenshot: *tiny
ranker: *tiny
finetune: *tiny
template: {heads: 40, modes: 30}
calibration: {data: {scans: 3}}
regions: &heads
  data: {scans: 1, validation_scans: 1}
  schedule: {epochs: 1, steps_per_epoch: 60, batch_size: 128}
components: *heads
radii: {data: {scans: 1}}
intervals: {data: {scans: 1}}
grid_ranker: {data: {scans: 5, validation_scans: 3}}
features_from_start: true
