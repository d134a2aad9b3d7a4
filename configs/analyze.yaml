defaults:
  - registration: allen
  - midplane: robust
  - _self_

device: auto  # CUDA where there is one; or cpu, cuda, cuda:N
units: auto  # from the face's size; or mm, cm, m, in, or the millimetres in one unit
model: null  # a bundle's folder; null is the shipped one
outputs: all  # or tables: no meshes or pictures
batch_size: auto  # 1 on CPU, 16 on CUDA
