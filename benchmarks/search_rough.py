"""The search against random draws, on made-up spaces where a smooth model is of little use or misleads."""

import argparse
import itertools

import numpy as np
from joblib import Parallel, delayed
from search_common import print_header, print_row, run, trials_to_5pct

from autotune.formats.recording import Recording
from autotune.measurement import Status
from autotune.search import Strategy

LISTS = {
    "BLOCK": range(32, 1025, 32),
    "WORK": [1, 2, 4, 8, 16],
    "LANES": [1, 2, 4, 8],
    "CACHED": [0, 1],
    "FORM": [0, 1],
}
WINNERS = 16  # of 2560, so that random draws need a median of 108 trials


def noise(x, rng):
    return rng.normal(0, 0.3, len(x))


def plateau(x, rng):
    """Most do as well as each other, as in a sum of vectors."""
    return np.maximum(0.3 - x[:, 0], 0) * 3 + rng.normal(0, 0.02, len(x))


def noisy_bowl(x, rng):
    return np.square(x - rng.random(x.shape[1])).sum(axis=1) + rng.normal(0, 0.3, len(x))


def rugged(x, rng):
    """Each pair of parameters adds a random amount for each pair of their values."""
    pairs = (np.unique(x[:, pair], axis=0, return_inverse=True)[1] for pair in itertools.combinations(range(5), 2))
    return sum(rng.normal(0, 0.15, at.max() + 1)[at.ravel()] for at in pairs)


def wild_half(x, rng):
    """One form is slower on average but varies far more, as a sparse product's formats do."""
    return np.square(x[:, :3] - rng.random(3)).sum(axis=1) / 3 + x[:, 4] * rng.normal(1, 0.7, len(x))


def needles(x, rng):
    """The fastest lie anywhere at all in a smooth bowl."""
    logs = np.square(x - rng.random(x.shape[1])).sum(axis=1)
    logs[rng.choice(len(x), WINNERS, replace=False)] = -1
    return logs


def space(kind, seed):
    rng, values = np.random.default_rng([seed, 1]), np.array(list(itertools.product(*LISTS.values())))
    places = np.column_stack([np.searchsorted(v, values[:, at]) / (len(v) - 1) for at, v in enumerate(LISTS.values())])
    logs = kind(places, rng)
    logs[np.argsort(logs)[:WINNERS]] = np.sort(logs)[WINNERS] - 0.1
    configs = dict(zip(LISTS, values.T.tolist(), strict=True))
    return Recording.of_columns(kind.__name__, "", configs, [Status.OK] * len(logs), np.exp(logs), {}, {})


def trials(kind, strategy, seed):
    recording = space(kind, seed)
    return trials_to_5pct(recording, run(recording, strategy, seed))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100, help="each makes its own space")
    parser.add_argument("--jobs", type=int, default=-1)
    given = parser.parse_args()
    print_header("Space", "`counters`: trials", "Found in 200", "`random`: trials", "Found in 200")
    for kind in (noise, plateau, noisy_bowl, rugged, wild_half, needles):
        cells = []
        for strategy in (Strategy.COUNTERS, Strategy.RANDOM):
            runs = np.array(Parallel(given.jobs)(delayed(trials)(kind, strategy, seed) for seed in range(given.seeds)))
            cells += [f"{np.median(runs):.0f}", f"{(runs <= 200).mean():.0%}"]
        print_row(kind.__name__, *cells)


if __name__ == "__main__":
    main()
