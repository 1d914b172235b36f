"""Profiler counters: one catalogue, and one module per source."""

from enum import StrEnum


class Coverage(StrEnum):
    """Which of a study's configurations get the costly counters."""

    ALL = "all"
    SOME = "some"  # the default and the finalists, and other trials while time allows
    NONE = "none"
