"""Optuna samplers that choose whole configurations, and never an invalid or repeated one."""

import importlib
import math
import threading
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from optuna import Study
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import BaseSampler, RandomSampler
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState
from threadpoolctl import ThreadpoolController

from autotune.config import Config
from autotune.search import Hint, Prior
from autotune.search.features import nearest_position
from autotune.search.history import History, Key, Untried, key
from autotune.search.planner import Planner
from autotune.space.candidates import Candidates

COUNTERS_ATTRIBUTE = "counters"
MOST_VALUES = 1025  # of one range
MOST_ROWS = 20_000  # of a space that Optuna's distributions describe

_LOCK = threading.RLock()  # Optuna's n_jobs runs trials in threads


class TrialTracker:
    """Where one study stands among its candidates. It reads each finished trial once, however long the study."""

    def __init__(self, candidates: Candidates, rng: np.random.Generator) -> None:
        self.candidates, self.history, self.untried = candidates, History(candidates), Untried(candidates, rng)
        self.proposals: dict[int, Key] = {}  # of unfinished trials, by number
        self._unfinished: list[int] = []
        self._seen = 0

    def catch_up(self, study: Study) -> None:
        trials = study.get_trials(deepcopy=False)
        unread, self._seen = [*self._unfinished, *range(self._seen, len(trials))], len(trials)
        self._unfinished = [number for number in unread if not trials[number].state.is_finished()]
        for number in unread:
            self._read(trials[number], -1 if study.direction is StudyDirection.MAXIMIZE else 1)

    def reserve(self, number: int, config: Key) -> None:
        self.proposals[number] = config
        self.untried.take(config)
        self.history.pending[config] = None

    def place(self, values: Mapping[str, Any]) -> Key | None:
        """The nearest configuration; None when a parameter is missing or a name is not in its list."""
        parameters = self.candidates.parameters
        config = tuple(
            nearest_position(values[name], parameters[name]) if name in values else -1 for name in parameters
        )
        return None if -1 in config else config

    def _read(self, trial: FrozenTrial, sign: int) -> None:
        if trial.state.is_finished():
            self._record(trial, sign)
        elif trial.number not in self.proposals and (config := self.place(_params(trial))) is not None:
            self.reserve(trial.number, config)  # enqueued, or another process's

    def _record(self, trial: FrozenTrial, sign: int) -> None:
        proposal = self.proposals.pop(trial.number, None)
        if proposal is not None:
            self.history.pending.pop(proposal, None)
        # An objective may fail before it has asked for every parameter, or skip those that do not apply.
        config = self.place(({} if proposal is None else self.candidates.config(proposal)) | _params(trial))
        if config is not None:
            self.untried.take(config)
            self.history.record(config, sign * trial.values[0] if trial.state is TrialState.COMPLETE else None)
            self.history.learn(config, trial.user_attrs.get(COUNTERS_ATTRIBUTE, {}))


class ConfigSampler(BaseSampler):
    """Serves one study. Without candidates, the space is that of the study's first completed trial."""

    def __init__(self, candidates: Candidates | None = None, seed: int | None = None) -> None:
        self._rng = np.random.default_rng(None if seed is None else seed % 2**64)
        self._fallback = RandomSampler(int(self._rng.integers(2**32)))
        self._tracker = None if candidates is None else TrialTracker(candidates, self._rng)

    @abstractmethod
    def choose(self, tracker: TrialTracker, study: Study, trial: FrozenTrial) -> Key:
        """An untried configuration. At least one is left."""

    def tracker(self, study: Study) -> TrialTracker | None:
        """None until the space is known."""
        with _LOCK:
            if self._tracker is None and (done := study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])):
                self._tracker = TrialTracker(_grid(done[0].distributions, self._rng), self._rng)
            if self._tracker:
                self._tracker.catch_up(study)
            return self._tracker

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
        tracker = self._tracker
        if tracker is None or trial.number not in tracker.proposals:
            if (tracker := self.tracker(study)) is None:
                return {}
            tracker.reserve(trial.number, self._next(tracker, study, trial))
        return tracker.candidates.config(tracker.proposals[trial.number])

    def _next(self, tracker: TrialTracker, study: Study, trial: FrozenTrial) -> Key:
        if tracker.untried.first() is None:  # Optuna offers no way to decline a trial
            return key(self._rng.choice(tracker.candidates.rows))
        return self.choose(tracker, study, trial)


class CounterSampler(ConfigSampler):
    """A Gaussian process over configurations, steered by the amounts of work in each trial's `counters` attribute."""

    def __init__(
        self,
        candidates: Candidates | None = None,
        seed: int | None = None,
        *,
        use_counters: bool = True,
        earlier: Sequence[Sequence[Hint]] = (),
        prior: Prior | None = None,
    ) -> None:
        super().__init__(candidates, seed)
        self._knowledge = use_counters, earlier, prior
        self._planner: Planner | None = None

    def choose(self, tracker: TrialTracker, study: Study, trial: FrozenTrial) -> Key:
        # BLAS threads gain nothing at these sizes, and they spin afterwards, which disturbs the timing of kernels.
        with _thread_pools().limit(limits=1):
            self._planner = self._planner or Planner(tracker.candidates, self._rng, *self._knowledge)
            return self._planner.propose(tracker.history, tracker.untried)


@cache
def _thread_pools() -> ThreadpoolController:
    """Finding the loaded libraries takes longer than a proposal."""
    importlib.import_module("scipy.linalg")  # which has a BLAS of its own
    return ThreadpoolController()


def _params(trial: FrozenTrial) -> dict[str, Any]:
    return {**trial.system_attrs.get("fixed_params", {}), **trial.params}


def _allows(distribution: BaseDistribution, value: Any) -> bool:
    if isinstance(distribution, CategoricalDistribution):
        return value in distribution.choices
    assert isinstance(distribution, IntDistribution | FloatDistribution)
    if not isinstance(value, int | float) or not distribution.low <= value <= distribution.high:
        return False
    steps = (value - distribution.low) / distribution.step if distribution.step else 0
    return abs(steps - round(steps)) < 1e-8


def _grid(distributions: Mapping[str, BaseDistribution], rng: np.random.Generator) -> Candidates:
    """Every combination is valid. A continuous or very long range becomes MOST_VALUES values."""
    parameters = {name: _values(distribution) for name, distribution in distributions.items()}
    sizes = [len(values) for values in parameters.values()]
    count = math.prod(sizes)
    if count <= MOST_ROWS:
        rows = np.indices(sizes).reshape(len(sizes), count).T
    else:
        rows = np.unique(rng.integers(sizes, size=(MOST_ROWS, len(sizes))), axis=0)
    return Candidates(parameters, np.ascontiguousarray(rows, np.int32), count, lambda rows: np.ones(len(rows), bool))


def _values(distribution: BaseDistribution) -> list[Any]:
    if isinstance(distribution, CategoricalDistribution):
        return list(distribution.choices)
    assert isinstance(distribution, IntDistribution | FloatDistribution)
    low, high, step = distribution.low, distribution.high, distribution.step
    points: NDArray[Any]
    points = np.geomspace(low, high, MOST_VALUES) if distribution.log else np.linspace(low, high, MOST_VALUES)
    if step and (high - low) / step < MOST_VALUES:
        points = low + step * np.arange(round((high - low) / step) + 1)
    elif step:
        points = low + step * np.round((points - low) / step)
    kind = int if isinstance(distribution, IntDistribution) else float
    return [kind(point) for point in np.unique(np.clip(points, low, high))]
