"""Fit the shipped trees again from recordings: python -m autotune.prior.training studies/rewrites"""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from sklearn.ensemble import GradientBoostingRegressor

from autotune.formats.csv import read_recording
from autotune.formats.recording import Recording
from autotune.prior import trees
from autotune.prior.features import table
from autotune.prior.model import RewritePrior
from autotune.prior.recorded import recorded_prior
from autotune.search.history import Floats, nearness

TARGETS = ("blind", "counters", "gain")


def train(recordings: Iterable[Recording], seed: int = 0, targets: Sequence[str] = TARGETS) -> trees.Models:
    examples: dict[str, list[tuple[RewritePrior, Floats]]] = {}
    for recording in recordings:
        for target in targets:
            prior = recorded_prior(recording, target != "blind")
            if prior and prior.baseline.is_traced:
                wanted = _wanted(target, prior, recording.times_ms)
                examples.setdefault(f"{prior.baseline.machine.kind}.{target}", []).append((prior, wanted))
    return {name: _fitted(alike, seed) for name, alike in examples.items()}


def _wanted(target: str, prior: RewritePrior, times_ms: Floats) -> Floats:
    """The trees for the gain learn only what the forecast gets wrong."""
    if target != "gain":
        return nearness(np.nan_to_num(times_ms, nan=np.inf))
    return np.asarray(np.log(prior.baseline.time_ms / times_ms) - prior.forecast_log_gains(prior.candidates.rows))


def _fitted(examples: Sequence[tuple[RewritePrior, Floats]], seed: int) -> trees.Trees:
    features = [prior.features(prior.candidates.rows) for prior, _ in examples]
    inputs, wanted = np.vstack(list(map(table, features))), np.concatenate([wanted for _, wanted in examples])
    known = np.isfinite(wanted)
    regressor = GradientBoostingRegressor(
        n_estimators=300, learning_rate=0.05, max_depth=6, min_samples_leaf=15, max_features=0.15, subsample=0.5,
        random_state=seed,
    )  # fmt: skip
    return trees.Trees.of(regressor.fit(inputs[known], wanted[known]), list(features[0]))


if __name__ == "__main__":
    paths = [path for folder in sys.argv[1:] for path in sorted(Path(folder).rglob("*.csv.gz"))]
    models = train(map(read_recording, paths))
    if len(models) < 2 * len(TARGETS):
        sys.exit("name folders that hold recordings of rewrites from both a GPU and a CPU, such as studies/rewrites")
    trees.save(models, trees.SHIPPED)
    print(f"Wrote {trees.SHIPPED} from {len(paths)} recordings.")
