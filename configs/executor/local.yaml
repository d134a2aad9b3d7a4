# Processes on this machine.
name: local
workers: auto  # one for each core that memory allows
