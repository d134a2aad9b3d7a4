# The face finder, then a crop by the landmark network's labels.
_target_: facenet3d.stages.extraction.network.NetworkExtraction
points: 60000  # over the whole scan
close_points: 20000  # about the candidates
looks: [10, 5, 3]  # how many candidates get each further look
