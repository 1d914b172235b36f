"""A study's winner, or the whole study, in the formats that other programs read."""

from enum import StrEnum


class Format(StrEnum):
    HEADER = "header"
    SOURCE = "source"
    OPTIONS = "options"
    JSON = "json"
    CSV = "csv"
    RECORDING = "recording"
    T4 = "t4"
    OPTUNA = "optuna"
