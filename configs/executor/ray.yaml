# Ray Data.
name: ray
workers: auto  # one for each of the cluster's GPUs, or without any for each core
address: null  # a cluster to join; null starts a local instance
