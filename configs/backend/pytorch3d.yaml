# PyTorch3D's knn_points and rasterize_meshes.
name: pytorch3d
