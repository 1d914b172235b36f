"""Running kernels: runtimes, worker processes, verification and timing."""
