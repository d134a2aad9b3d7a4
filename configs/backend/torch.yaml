# Neighbours by KD-tree on CPU and by a fused kernel on CUDA; a z-buffer in torch.
name: torch
