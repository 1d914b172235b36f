"""Profiler counters: one catalogue, and one module per source."""
