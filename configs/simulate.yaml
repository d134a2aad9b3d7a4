defaults:
  - population: clinic
  - _self_

scans: 20
seed: 0
ict: null  # a folder with ICT-FaceKit
