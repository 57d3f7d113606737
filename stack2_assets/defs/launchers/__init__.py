"""Where the ranks of a training run are started: here, on Slurm or on Kubernetes."""
