"""The strategies that have no model of ours."""

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.samplers import TPESampler
from optuna.trial import FrozenTrial

from autotune.config import Config
from autotune.search.arrays import Key, key, moves_from
from autotune.search.progress import Progress
from autotune.search.sampler import ConfigSampler
from autotune.space.candidates import Candidates


def categorical(candidates: Candidates) -> dict[str, BaseDistribution]:
    return {name: CategoricalDistribution(values) for name, values in candidates.parameters.items()}


class ExhaustiveSampler(ConfigSampler):
    def choose(self, progress: Progress, study: Study, trial: FrozenTrial) -> Key:
        row = progress.untried.first()
        assert row is not None
        return key(row)


class UniformSampler(ConfigSampler):
    def choose(self, progress: Progress, study: Study, trial: FrozenTrial) -> Key:
        return key(progress.untried.sample(256)[0])


class ValidTPESampler(ConfigSampler):
    """Optuna's TPE. Where it suggests an invalid or tried configuration, the nearest untried one stands in."""

    def __init__(self, candidates: Candidates, seed: int | None = None) -> None:
        super().__init__(candidates, seed)
        self._tpe = TPESampler(seed=int(self._rng.integers(2**32)))
        self._space = categorical(candidates)

    def choose(self, progress: Progress, study: Study, trial: FrozenTrial) -> Key:
        wanted = progress.candidates.row(self._suggestion(study, trial))
        assert wanted is not None
        if key(wanted) in progress.untried and progress.candidates.valid(wanted[None])[0]:
            return key(wanted)
        pool = progress.untried.pool(wanted[None])
        return key(pool[np.argmin(moves_from(pool, wanted) + self._rng.random(len(pool)))])

    def _suggestion(self, study: Study, trial: FrozenTrial) -> Config:
        """Whether TPE samples parameters together or one by one depends on Optuna's version."""
        together = self._tpe.sample_relative(study, trial, self._tpe.infer_relative_search_space(study, trial))
        return {
            name: together[name] if name in together else self._tpe.sample_independent(study, trial, name, choices)
            for name, choices in self._space.items()
        }
