"""AMD's hardware counters, from a child process run under rocprofv3."""

from autotune.counters.amd.rocprof import Rocprof as open_source

__all__ = ["open_source"]
