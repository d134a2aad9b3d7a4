defaults:
  - extraction: network
  - regions: histograms
  - landmarks: network
  - registration: allen
  - midplane: robust
  - measures: grid
  - ranker: monotone
  - architecture: null  # of the landmark network; null is the bundle's, if that is one of ours
  - backend: torch
  - executor: local
  - preset: default
  - _self_

device: auto  # CUDA where there is one; or cpu, cuda, cuda:N
units: auto  # from the face's size; or mm, cm, m, in, or the millimetres in one unit
model: null  # a bundle's folder; null is the shipped one
template_mesh: null  # a template of your own, with its landmark file beside it
outputs: all  # or tables: no meshes or pictures
batch_size: auto  # 1 on CPU; on CUDA what fits the memory, up to 64
cuda:
  half_precision: true  # in the landmark network's convolutions
  graphs: true  # for the registration's inner loop
