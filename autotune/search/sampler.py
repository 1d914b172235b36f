"""Optuna samplers that choose whole configurations, and never an invalid or repeated one."""

import threading
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.samplers import BaseSampler, RandomSampler
from optuna.trial import FrozenTrial, TrialState
from threadpoolctl import ThreadpoolController

from autotune.config import Config
from autotune.search import Hint
from autotune.search.arrays import Key, key
from autotune.search.grid import grid
from autotune.search.planner import Planner
from autotune.search.progress import Progress
from autotune.space.candidates import Candidates

_LOCK = threading.RLock()  # Optuna's n_jobs runs trials in threads


class ConfigSampler(BaseSampler):
    """Serves one study. Without candidates, the space is that of the study's first completed trial."""

    def __init__(self, candidates: Candidates | None = None, seed: int | None = None) -> None:
        self._rng = np.random.default_rng(None if seed is None else seed % 2**64)
        self._fallback = RandomSampler(int(self._rng.integers(2**32)))
        self._progress = None if candidates is None else Progress(candidates, self._rng)

    @abstractmethod
    def choose(self, progress: Progress, study: Study, trial: FrozenTrial) -> Key:
        """An untried configuration. At least one is left."""

    def shortlist(self, progress: Progress, count: int) -> list[Key]:
        """Untried configurations whose counters could change the next choice."""
        return []

    def progress(self, study: Study) -> Progress | None:
        """None until the space is known."""
        with _LOCK:
            if self._progress is None and (done := study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])):
                self._progress = Progress(grid(done[0].distributions, self._rng), self._rng)
            if self._progress:
                self._progress.catch_up(study)
            return self._progress

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        """None: values go out one by one, so that they suit whichever `suggest_` method the objective calls."""
        self._raise_error_if_multi_objective(study)
        return {}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        return {}

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        with _LOCK:
            config = self._proposal(study, trial)
            if param_name in config and _allows(param_distribution, config[param_name]):
                return config[param_name]
            return self._fallback.sample_independent(study, trial, param_name, param_distribution)

    def _proposal(self, study: Study, trial: FrozenTrial) -> Config:
        progress = self._progress
        if progress is None or trial.number not in progress.proposals:
            if (progress := self.progress(study)) is None:
                return {}
            progress.reserve(trial.number, self._next(progress, study, trial))
        return progress.candidates.config(progress.proposals[trial.number])

    def _next(self, progress: Progress, study: Study, trial: FrozenTrial) -> Key:
        if progress.untried.first() is None:  # Optuna offers no way to decline a trial
            return key(self._rng.choice(progress.candidates.rows))
        return self.choose(progress, study, trial)


def _allows(distribution: BaseDistribution, value: Any) -> bool:
    if isinstance(distribution, CategoricalDistribution):
        return value in distribution.choices
    return isinstance(value, int | float) and distribution._contains(value)


class CounterSampler(ConfigSampler):
    """A Gaussian process over configurations, steered by the amounts of work in each trial's `counters` attribute."""

    def __init__(
        self,
        candidates: Candidates | None = None,
        seed: int | None = None,
        *,
        use_counters: bool = True,
        earlier: Sequence[Sequence[Hint]] = (),
    ) -> None:
        super().__init__(candidates, seed)
        self._use_counters, self._earlier = use_counters, earlier
        self._planner: Planner | None = None

    def choose(self, progress: Progress, study: Study, trial: FrozenTrial) -> Key:
        with self._planning(progress) as planner:
            return planner.propose(progress.history, progress.untried)

    def shortlist(self, progress: Progress, count: int) -> list[Key]:
        with self._planning(progress) as planner:
            return planner.shortlist(progress.history, progress.untried, count)

    @contextmanager
    def _planning(self, progress: Progress) -> Iterator[Planner]:
        # BLAS threads gain nothing at these sizes, and they spin afterwards, which disturbs the timing of kernels.
        with _thread_pools().limit(limits=1):
            self._planner = self._planner or Planner(progress.candidates, self._rng, self._use_counters, self._earlier)
            yield self._planner


@cache
def _thread_pools() -> ThreadpoolController:
    """Finding the loaded libraries takes longer than a proposal."""
    return ThreadpoolController()
