"""What the search benchmarks share: their arguments, replays and Markdown tables."""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from autotune.counters.catalogue import work_counts
from autotune.formats.csv import read_recording
from autotune.formats.recording import Recording
from autotune.search import Hint, Strategy
from autotune.study.bench import NEAR_OPTIMUM, replay, search_of

TRIALS = 200


def parser(description: str | None, seeds: int) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    options.add_argument("folders", nargs="+", type=Path, help="folders of recordings (*.csv.gz)")
    options.add_argument("--seeds", type=int, default=seeds, help="runs for each space, with seeds from 0")
    return options


def recordings(folders: Sequence[Path]) -> list[Recording]:
    paths = [path for folder in folders for path in sorted(folder.glob("*.csv.gz"))]
    if not paths:
        raise SystemExit("there is no *.csv.gz recording in those folders")
    return [read_recording(path) for path in paths]


def has_work_counts(recording: Recording) -> bool:
    return any(work_counts(trial.counters) for trial in islice(run(recording, Strategy.EXHAUSTIVE, 0), 50))


def run(
    recording: Recording, strategy: Strategy, seed: int, earlier: Sequence[Sequence[Hint]] = (), batch: int = 1
) -> Iterator[Hint]:
    return replay(recording, search_of(recording, strategy, seed, earlier), batch)


def trials_to_5pct(recording: Recording, trials: Iterator[Hint]) -> int:
    """A run that does not get there in TRIALS counts as twice that."""
    assert recording.optimum_ms is not None
    for number, trial in enumerate(islice(trials, TRIALS), 1):
        if trial.time_ms is not None and trial.time_ms <= NEAR_OPTIMUM * recording.optimum_ms:
            return number
    return 2 * TRIALS


def geometric_mean(values: Iterable[float]) -> float:
    return float(np.exp(np.log(list(values)).mean()))


def print_header(*headings: str) -> None:
    print_row(*headings)
    print("|---|" + "--:|" * (len(headings) - 1))


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
