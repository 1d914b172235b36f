"""Scores a search strategy by replaying it on recordings."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray

from autotune.counters.catalogue import search_counters
from autotune.errors import InputError, NoResultError
from autotune.formats import read_any_recording
from autotune.formats.recording import Recording, recorded_counters
from autotune.prior.recorded import recorded_prior
from autotune.prior.trees import Models
from autotune.search import Hint, Strategy
from autotune.search.search import Search

NEAR_OPTIMUM = 1.05


@dataclass(frozen=True)
class Score:
    space: str
    strategy: Strategy
    seeds: int
    f25: float | None  # the mean of optimum time / best time after 25 trials; None beyond the budget
    f50: float | None
    f100: float | None
    f200: float | None
    evals_to_5pct: float  # the median; a run that never comes within 5% counts as twice the budget


def search_of(
    recording: Recording,
    strategy: Strategy,
    seed: int,
    earlier: Sequence[Sequence[Hint]] = (),
    models: Models | None = None,
) -> Search:
    """`models` stand in for the shipped prior's."""
    prior = recorded_prior(recording, strategy is Strategy.COUNTERS, models) if strategy.has_model else None
    return Search(recording.candidates, strategy, seed, recording.default, earlier, prior)


def replay(recording: Recording, search: Search, batch: int = 1) -> Iterator[Hint]:
    """The search's trials in order, each already told, until the space runs out."""
    while configs := search.ask(batch):
        for config in configs:
            _, time_ms, raw = recording.lookup(config)
            counters = search_counters(recorded_counters(raw))
            search.tell(config, time_ms, counters)
            yield Hint(config, time_ms, counters)


def bench(
    paths: Sequence[Path],
    strategy: Strategy,
    seeds: int,
    trials: int,
    jobs: int | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> list[Score]:
    """One score for each recording. `progress` is given the runs done and their total."""
    if min(seeds, trials, 1 if jobs is None else jobs) < 1:
        raise InputError("the numbers of seeds, trials and jobs must each be at least 1")
    recordings = [_scorable(path) for path in paths]
    runs = [
        delayed(_run)(path.resolve(), recording.digest, strategy, seed, trials)
        for path, recording in zip(paths, recordings, strict=True)
        for seed in range(seeds)
    ]
    curves = []
    for curve in Parallel(n_jobs=jobs or -1, return_as="generator")(runs):
        curves.append(curve)
        if progress:
            progress(len(curves), len(runs))
    by_space = np.reshape(curves, (len(paths), seeds, trials))
    return [score(recording.name, strategy, shares) for recording, shares in zip(recordings, by_space, strict=True)]


def shares_of_optimum(recording: Recording, run: Iterator[Hint], trials: int) -> NDArray[np.float64]:
    """Optimum time / best time after each trial; 0 until one succeeds."""
    shares = np.zeros(trials)
    for at, trial in enumerate(islice(run, trials)):
        if trial.time_ms and recording.optimum_ms:
            shares[at] = recording.optimum_ms / trial.time_ms
        if shares[at] == 1:
            break  # no later trial can change the score
    return np.maximum.accumulate(shares)


def score(space: str, strategy: Strategy, shares: NDArray[np.float64]) -> Score:
    """`shares` has a row of `shares_of_optimum` for each seed."""
    seeds, trials = shares.shape
    f25, f50, f100, f200 = (float(shares[:, n - 1].mean()) if n <= trials else None for n in (25, 50, 100, 200))
    near = shares >= 1 / NEAR_OPTIMUM
    evals = np.where(near.any(axis=1), near.argmax(axis=1) + 1, 2 * trials)
    return Score(space, strategy, seeds, f25, f50, f100, f200, float(np.median(evals)))


def _scorable(path: Path) -> Recording:
    recording = read_any_recording(path)
    if recording.optimum_ms is None:
        raise NoResultError(f"{path}: no row is ok, so there is no optimum to score against")
    return recording


@lru_cache(maxsize=1)
def _read_once(path: Path, digest: str) -> Recording:
    """A worker takes many seeds of one recording in a row. The digest tells a rewritten file from the cached one."""
    return read_any_recording(path)


def _run(path: Path, digest: str, strategy: Strategy, seed: int, trials: int) -> NDArray[np.float64]:
    recording = _read_once(path, digest)
    return shares_of_optimum(recording, replay(recording, search_of(recording, strategy, seed)), trials)
