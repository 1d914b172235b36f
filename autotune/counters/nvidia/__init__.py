"""NVIDIA's hardware counters. Its profilers see no OpenCL launch, so the program's PTX is replayed through CUDA."""

from autotune.counters.nvidia.replay import Replay as open_source

__all__ = ["open_source"]
