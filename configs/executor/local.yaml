# Processes on this machine.
_target_: facenet3d.cohort.local.LocalExecutor
workers: auto  # one for each core that memory allows
