_target_: own_network.DilatedLandmarker
width: 32
