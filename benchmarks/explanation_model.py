"""How well the explanation's time model, fitted on 40 random trials, predicts the rest of each recording.

python benchmarks/explanation_model.py RECORDING...
"""

import argparse
from pathlib import Path

import numpy as np

from autotune.device import Device
from autotune.explain.model import TimeModel
from autotune.explain.terms import terms_for
from autotune.formats.csv import read_recording
from autotune.formats.recording import recorded_counters

FITTED, SEEDS = 40, 10


def median_errors(recording):
    """One for each seed; none for a recording without hardware counters."""
    looked_up = [recording.lookup(recording.candidates.config(row)) for row in recording.candidates.rows]
    timed = [(recorded_counters(columns), time_ms) for _, time_ms, columns in looked_up if time_ms]
    device = Device(recording.name, "recording")
    model = TimeModel(device, terms_for(device, {}, [max((row for row, _ in timed), key=len)]), {})
    usable = [(row, time_ms) for row, time_ms in timed if "wave_instructions" in row and model.can_predict(row)]
    rows, times_ms = np.array([row for row, _ in usable]), np.array([time_ms for _, time_ms in usable])
    for seed in range(SEEDS if usable else 0):
        fitted, rest = np.split(np.random.default_rng(seed).permutation(len(rows)), [FITTED])
        yield np.median(
            np.abs(model.fitted(rows[fitted], times_ms[fitted]).predict_ms(rows[rest]) / times_ms[rest] - 1)
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", nargs="+", type=Path)
    for recording in map(read_recording, parser.parse_args().recordings):
        if errors := list(median_errors(recording)):
            print(f"{recording.name}: {np.median(errors):.1%}; worst of {SEEDS} seeds {max(errors):.1%}")


if __name__ == "__main__":
    main()
