# The face finder, then a crop by the landmark network's labels.
name: network
