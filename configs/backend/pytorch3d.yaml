# PyTorch3D's knn_points and rasterize_meshes.
_target_: facenet3d.geometry.pytorch3d_backend.PyTorch3DBackend
