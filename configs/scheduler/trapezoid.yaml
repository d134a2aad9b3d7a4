# The shares of the steps over which the rate rises, and falls.
_target_: facenet3d.training.Trapezoid
warm_up: 0.01
decay: 0.6
