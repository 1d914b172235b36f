"""Chooses which configuration to measure next. Importing the package loads neither Optuna nor scikit-learn."""

from autotune.search.strategy import Strategy

__all__ = ["Strategy"]
