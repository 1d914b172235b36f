"""Replay recordings of rewrites, with each kernel's whole family left out of the prior's training.

    python benchmarks/search_prior.py studies/rewrites REWRITES --models /tmp/priors

Every five seeds, the families are dealt into folds anew and the priors are trained again.
"""

import functools
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
from held_out import FOLDS, family, fold_models, models_without
from joblib import Parallel, delayed
from search_common import TRIALS, geometric_mean, parser, print_header, print_row

from autotune.formats.csv import read_recording
from autotune.prior.advice import advice
from autotune.prior.model import RewritePrior
from autotune.prior.recorded import recorded_prior
from autotune.search import Strategy
from autotune.search.search import Search
from autotune.study.bench import NEAR_OPTIMUM, replay

SEEDS_PER_TRAINING = 5
OWN_STUDIES, OWN_TRIALS = 10, 40
read = functools.cache(read_recording)


class Unread(RewritePrior):
    def relief(self, leader, counters, rows):
        return np.zeros(len(rows))


class Scrambled(RewritePrior):
    """It takes each value of a parameter for another."""

    def __call__(self, rows):
        sizes = enumerate(map(len, self.candidates.parameters.values()))
        rng = np.random.default_rng(len(self.candidates.rows))
        return super().__call__(np.column_stack([rng.permutation(size)[rows[:, at]] for at, size in sizes]))


class Reversed(RewritePrior):
    def __call__(self, rows):
        return -super().__call__(rows)


def held_out(path, seed, folder, use_counters=True, kind=RewritePrior):
    models = models_without(path.name, seed // SEEDS_PER_TRAINING, folder)
    usual = recorded_prior(read(path))
    return kind(usual.baseline, usual.candidates, usual.default, usual.names, use_counters, models)


def of_another_device(path, seed, folder):
    """A GPU's kernel judged by the trees of the CPU, or the other way round."""
    models = models_without(path.name, seed // SEEDS_PER_TRAINING, folder)
    other = {"gpu": "cpu", "cpu": "gpu"}
    return recorded_prior(read(path), True, {other[name[:3]] + name[3:]: trees for name, trees in models.items()})


@functools.cache
def own_study(path, seed, folder):
    recording, prior = read(path), held_out(path, seed, folder)
    search = Search(recording.candidates, Strategy.COUNTERS, seed, recording.default, (), prior)
    trials = [trial for trial in islice(replay(recording, search), OWN_TRIALS) if trial.time_ms]
    tried = replace(recording.candidates, rows=np.array([recording.candidates.row(t.config) for t in trials]))
    return tried, np.array([trial.time_ms for trial in trials])


def with_own_studies(path, seed, folder):
    """Of other families on the same device."""
    prior, first = held_out(path, seed, folder), seed - seed % SEEDS_PER_TRAINING
    others = [
        one for one in sorted(path.parent.glob(f"*-{device_of(path)}.*")) if family(one.name) != family(path.name)
    ]
    studies = []
    for other in np.random.default_rng(seed).permutation(others)[:OWN_STUDIES]:
        (tried, times_ms), its = own_study(other, first, folder), recorded_prior(read(other))
        models = models_without(path.name, seed // SEEDS_PER_TRAINING, folder)
        studies.append((RewritePrior(its.baseline, tried, its.default, its.names, True, models), times_ms))
    prior.learn_from(studies)
    return prior


SEARCHES = {
    "counters": (Strategy.COUNTERS, held_out),
    "blind": (Strategy.BLIND, functools.partial(held_out, use_counters=False)),
    "tpe": (Strategy.TPE, None),
    "no prior": (Strategy.COUNTERS, None),
    "leaders not profiled": (Strategy.COUNTERS, functools.partial(held_out, kind=Unread)),
    "own studies": (Strategy.COUNTERS, with_own_studies),
    "other device": (Strategy.COUNTERS, of_another_device),
    "scrambled": (Strategy.COUNTERS, functools.partial(held_out, kind=Scrambled)),
    "reversed": (Strategy.COUNTERS, functools.partial(held_out, kind=Reversed)),
}


def device_of(path):
    return path.name.removesuffix(".csv.gz").rpartition("-")[2]


def run(name, path, seed, folder):
    """The trials to come within 5%, and the share of the optimum after three."""
    (strategy, prior), recording, shares = SEARCHES[name], read(path), [0]
    search = Search(recording.candidates, strategy, seed, recording.default, (), prior and prior(path, seed, folder))
    for trial in islice(replay(recording, search), TRIALS):
        shares.append(max(shares[-1], recording.optimum_ms / (trial.time_ms or np.inf)))
        if len(shares) > 3 and shares[-1] >= 1 / NEAR_OPTIMUM:
            break
    return next(iter(np.flatnonzero(np.array(shares) >= 1 / NEAR_OPTIMUM)), 2 * TRIALS), shares[:4][-1]


def runs(name, path, seeds, folder):
    trials, shares = np.transpose([run(name, path, seed, folder) for seed in range(seeds)])
    return np.median(trials), shares.mean()


def advice_errors(path, seeds, folder):
    recording = read(path)
    for seed in range(0, seeds, SEEDS_PER_TRAINING):
        for first in advice(held_out(path, seed, folder))[:1]:
            yield abs(first.gain * (recording.lookup(first.config)[1] or np.inf) / recording.times_ms[0] - 1)


def print_forecast_errors(paths):
    """Against the hardware's counters and the compiler's registers, for rewritten kernels that have them."""
    errors = {name: [] for name in ("global_load_sectors", "global_store_sectors", "wave_instructions", "registers")}
    for recording in map(read, paths):
        forecast = recorded_prior(recording).outlook(recording.candidates.rows).counters
        for at, row in list(enumerate(recording.candidates.rows))[1:]:
            known = recording.lookup(recording.candidates.config(row))[2]
            for name in (name for name in errors if known.get(name) and "wave_instructions" in known):
                errors[name].append(abs(forecast[name][at] / known[name] - 1))
    for name, some in errors.items():
        print(f"The forecast of {name}: a median error of {np.median(some or np.nan):.1%} in {len(some)}")


def main():
    options = parser(__doc__, seeds=20)
    options.add_argument("--models", type=Path, required=True, help="a folder to keep the priors in")
    options.add_argument("--searches", nargs="+", choices=SEARCHES, default=list(SEARCHES))
    given, parallel = options.parse_args(), Parallel(-1, "multiprocessing")
    trainings = range(-(-given.seeds // SEEDS_PER_TRAINING))
    parallel(delayed(fold_models)(fold, seed, given.models) for seed in trainings for fold in range(FOLDS))
    paths = [path for folder in given.folders for path in sorted(folder.glob("*.csv.gz"))]
    groups = {device: [path for path in paths if device_of(path) == device] for device in map(device_of, paths)}
    print_header("Trials, and share after 3", *(f"{device} ({len(alike)})" for device, alike in groups.items()))
    for name in given.searches:
        cells = []
        for alike in groups.values():
            trials, shares = np.transpose(parallel(delayed(runs)(name, p, given.seeds, given.models) for p in alike))
            cells.append(f"{geometric_mean(trials):.2f}, {shares.mean():.3f}")
        print_row(name, *cells)
    errors = [
        [e for path in alike for e in advice_errors(path, given.seeds, given.models)] for alike in groups.values()
    ]
    print_row("first advice: median error", *(f"{np.median(some):.1%}" for some in errors))
    print_forecast_errors(paths)


if __name__ == "__main__":
    main()
