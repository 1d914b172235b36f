"""Tune OpenCL kernels and learn why the winner wins."""
