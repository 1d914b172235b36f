"""Ask for configurations and tell their times, whatever the strategy."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import optuna
from optuna import Study
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.samplers import TPESampler
from optuna.trial import FrozenTrial, TrialState, create_trial

from autotune.config import Config
from autotune.search import Hint, Prior, Strategy
from autotune.search.history import Key, key, moves_from
from autotune.search.sampler import ConfigSampler, CounterSampler, TrialTracker
from autotune.space.candidates import Candidates

LEAST_PATIENCE = 20  # trials without a gain
PATIENCE_PER_DOUBLING = 5  # trials, for each doubling of the space
PATIENCE_WITH_A_PRIOR = 2.5  # which leads straight to what suits this kind of kernel
# How much longer than the model-based strategies the others need before a lull means anything.
PATIENCE_FACTORS = {Strategy.COUNTERS: 1, Strategy.BLIND: 1, Strategy.TPE: 2, Strategy.RANDOM: 4}


class Search:
    def __init__(
        self,
        candidates: Candidates,
        strategy: Strategy,
        seed: int,
        default: Config,
        earlier: Sequence[Sequence[Hint]] = (),
        prior: Prior | None = None,
    ) -> None:
        """`earlier` holds the trials of each earlier study, most relevant first."""
        self._candidates, self._strategy, self._space = candidates, Strategy(strategy), _categorical(candidates)
        self._sampler = _sampler(candidates, self._strategy, seed, earlier, prior)
        self._has_prior = prior is not None
        self._study = _quiet_study(self._sampler)
        self._default = self._key(default) if default in candidates else None
        self._asked: dict[Key, optuna.Trial] = {}

    def ask(self, count: int = 1) -> list[Config]:
        """Valid configurations, neither told nor asked before, the default first; fewer as the space runs out."""
        configs: list[Config] = []
        while len(configs) < count and (trial := self._next_trial()):
            configs.append({name: trial.params[name] for name in self._space})
            self._asked[self._key(configs[-1])] = trial
        return configs

    def tell(self, config: Config, time_ms: float | None, counters: Mapping[str, float]) -> None:
        """A time of None is a failure. The configuration need not have been asked; one outside the lists is ignored."""
        if (row := self._candidates.row(config)) is None:
            return
        # TPE learns from pruned trials, and ignores failed ones.
        state = TrialState.PRUNED if time_ms is None else TrialState.COMPLETE
        if trial := self._asked.pop(key(row), None):
            self._study.tell(trial, time_ms, state)
        else:
            self._study.add_trial(create_trial(state=state, value=time_ms, params=config, distributions=self._space))
        self.learn(config, counters)

    def learn(self, config: Config, counters: Mapping[str, float]) -> None:
        """Adds counters to a trial that was told earlier."""
        if (row := self._candidates.row(config)) is not None:
            self._tracker().history.learn(key(row), counters)

    def converged(self, share: float = 1.0) -> bool:
        """Whether further gain is unlikely, with that share of the usual patience.

        It is not while everything fails, or before an exhaustive search ends.
        """
        tracker = self._tracker()
        if self._is_exhausted(tracker):
            return True
        if self._strategy not in PATIENCE_FACTORS or not np.isfinite(tracker.history.all_costs()).any():
            return False
        per_doubling = PATIENCE_WITH_A_PRIOR if self._has_prior else PATIENCE_PER_DOUBLING
        patience = max(LEAST_PATIENCE, per_doubling * math.log2(self._candidates.count))
        return tracker.history.trials_since_gain() > share * PATIENCE_FACTORS[self._strategy] * patience

    def _next_trial(self) -> optuna.Trial | None:
        tracker = self._tracker()
        if self._is_exhausted(tracker):
            return None
        if self._default is not None and self._default in tracker.untried:
            self._study.enqueue_trial(self._candidates.config(self._default))
        return self._study.ask(self._space)

    def _is_exhausted(self, tracker: TrialTracker) -> bool:
        return tracker.untried.first() is None and (self._default is None or self._default not in tracker.untried)

    def _tracker(self) -> TrialTracker:
        tracker = self._sampler.tracker(self._study)
        assert tracker, "a sampler that is given candidates knows its space"
        return tracker

    def _key(self, config: Config) -> Key:
        row = self._candidates.row(config)
        assert row is not None
        return key(row)


class ExhaustiveSampler(ConfigSampler):
    def choose(self, tracker: TrialTracker, study: Study, trial: FrozenTrial) -> Key:
        row = tracker.untried.first()
        assert row is not None
        return key(row)


class UniformSampler(ConfigSampler):
    def choose(self, tracker: TrialTracker, study: Study, trial: FrozenTrial) -> Key:
        return key(tracker.untried.sample(256)[0])


class ValidTPESampler(ConfigSampler):
    """Optuna's TPE. Where it suggests an invalid or tried configuration, the nearest untried one stands in."""

    def __init__(self, candidates: Candidates, seed: int | None = None) -> None:
        super().__init__(candidates, seed)
        self._tpe = TPESampler(seed=int(self._rng.integers(2**32)))
        self._space = _categorical(candidates)

    def choose(self, tracker: TrialTracker, study: Study, trial: FrozenTrial) -> Key:
        wanted = tracker.candidates.row(self._suggestion(study, trial))
        assert wanted is not None
        if key(wanted) in tracker.untried and tracker.candidates.valid(wanted[None])[0]:
            return key(wanted)
        pool = tracker.untried.pool(wanted)
        return key(pool[np.argmin(moves_from(pool, wanted) + self._rng.random(len(pool)))])

    def _suggestion(self, study: Study, trial: FrozenTrial) -> Config:
        """Whether TPE samples parameters together or one by one depends on Optuna's version."""
        together = self._tpe.sample_relative(study, trial, self._tpe.infer_relative_search_space(study, trial))
        return {
            name: together[name] if name in together else self._tpe.sample_independent(study, trial, name, choices)
            for name, choices in self._space.items()
        }


def _categorical(candidates: Candidates) -> dict[str, BaseDistribution]:
    return {name: CategoricalDistribution(values) for name, values in candidates.parameters.items()}


def _sampler(
    candidates: Candidates, strategy: Strategy, seed: int, earlier: Sequence[Sequence[Hint]], prior: Prior | None
) -> ConfigSampler:
    match strategy:
        case Strategy.COUNTERS | Strategy.BLIND:
            return CounterSampler(
                candidates, seed, use_counters=strategy is Strategy.COUNTERS, earlier=earlier, prior=prior
            )
        case Strategy.TPE:
            return ValidTPESampler(candidates, seed)
        case Strategy.RANDOM:
            return UniformSampler(candidates, seed)
        case Strategy.EXHAUSTIVE:
            return ExhaustiveSampler(candidates, seed)


def _quiet_study(sampler: ConfigSampler) -> Study:
    """Optuna announces a new study. Its verbosity is the caller's own, so it is put back."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        return optuna.create_study(sampler=sampler)
    finally:
        optuna.logging.set_verbosity(verbosity)
