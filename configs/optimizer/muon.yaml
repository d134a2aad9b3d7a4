# Muon for our convolutions' kernels, and AdamW for the rest. null takes the value in each part's schedule.
_target_: facenet3d.training.MuonWithAdam
lr: null
weight_decay: null
