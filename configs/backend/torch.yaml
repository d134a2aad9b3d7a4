# Neighbours by KD-tree on CPU and by a fused kernel on CUDA; a z-buffer in torch.
_target_: facenet3d.geometry.backends.Backend
