"""The names of the search strategies."""

from enum import StrEnum


class Strategy(StrEnum):
    COUNTERS = "counters"  # a model of parameters, counters and times
    BLIND = "blind"  # the same, on parameters and times alone
    TPE = "tpe"
    RANDOM = "random"
    EXHAUSTIVE = "exhaustive"
