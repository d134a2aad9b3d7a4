# A baseline: the mirror method with trimesh's ICP, which is point to point and so takes more steps.
_target_: facenet3d.evaluation.baselines.registrars.TrimeshMirrorPlane
points: 2000
steps: 100
