# Ray Data.
_target_: facenet3d.cohort.on_ray.RayExecutor
workers: auto  # one for each of the cluster's GPUs, or without any for each core
address: null  # a cluster to join; null starts a local instance
