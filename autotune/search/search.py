"""Ask for configurations and tell their times, whatever the strategy."""

from collections.abc import Mapping, Sequence

import optuna
from optuna.trial import TrialState, create_trial

from autotune.config import Config
from autotune.search import Hint, Strategy
from autotune.search.arrays import Key, key
from autotune.search.baselines import ExhaustiveSampler, UniformSampler, ValidTPESampler, categorical
from autotune.search.progress import Progress
from autotune.search.sampler import ConfigSampler, CounterSampler
from autotune.search.stopping import has_stalled
from autotune.space.candidates import Candidates

# How much longer than the model-based strategies the others need before a lull means anything.
_PATIENCE = {Strategy.COUNTERS: 1, Strategy.BLIND: 1, Strategy.TPE: 2, Strategy.RANDOM: 4}


class Search:
    def __init__(
        self,
        candidates: Candidates,
        strategy: Strategy,
        seed: int,
        default: Config,
        earlier: Sequence[Sequence[Hint]] = (),
    ) -> None:
        """`earlier` holds the trials of each earlier study, most relevant first."""
        self._candidates, self._strategy, self._space = candidates, Strategy(strategy), categorical(candidates)
        self._sampler = _sampler(candidates, self._strategy, seed, earlier)
        self._study = _quiet_study(self._sampler)
        self.uses_counters = self._strategy is Strategy.COUNTERS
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
        if self._candidates.row(config) is None:
            return
        # TPE learns from pruned trials, and ignores failed ones.
        state = TrialState.PRUNED if time_ms is None else TrialState.COMPLETE
        if trial := self._asked.pop(self._key(config), None):
            self._study.tell(trial, time_ms, state)
        else:
            self._study.add_trial(create_trial(state=state, value=time_ms, params=config, distributions=self._space))
        self.learn(config, counters)

    def shortlist(self, count: int) -> list[Config]:
        """The likeliest next proposals, whose counters are worth learning before they are timed."""
        progress = self._progress()
        keys = [] if progress.untried.first() is None else self._sampler.shortlist(progress, count)
        return [self._candidates.config(config) for config in keys]

    def learn(self, config: Config, counters: Mapping[str, float]) -> None:
        """Counters without a time: traced ahead of timing, or added to a told trial."""
        if (row := self._candidates.row(config)) is not None:
            self._progress().history.learn(key(row), counters)

    def converged(self) -> bool:
        """Whether further gain is unlikely. An exhaustive search says so only at the end."""
        progress = self._progress()
        if self._is_exhausted(progress):
            return True
        patience = _PATIENCE.get(self._strategy)
        return patience is not None and has_stalled(progress.history.all_costs(), self._candidates.count, patience)

    def _next_trial(self) -> optuna.Trial | None:
        progress = self._progress()
        if self._is_exhausted(progress):
            return None
        if self._default is not None and self._default in progress.untried:
            self._study.enqueue_trial(self._candidates.config(self._default))
        return self._study.ask(self._space)

    def _is_exhausted(self, progress: Progress) -> bool:
        return progress.untried.first() is None and (self._default is None or self._default not in progress.untried)

    def _progress(self) -> Progress:
        progress = self._sampler.progress(self._study)
        assert progress, "a sampler that is given candidates knows its space"
        return progress

    def _key(self, config: Config) -> Key:
        return tuple(values.index(config[name]) for name, values in self._candidates.parameters.items())


def _sampler(candidates: Candidates, strategy: Strategy, seed: int, earlier: Sequence[Sequence[Hint]]) -> ConfigSampler:
    match strategy:
        case Strategy.COUNTERS | Strategy.BLIND:
            return CounterSampler(candidates, seed, use_counters=strategy is Strategy.COUNTERS, earlier=earlier)
        case Strategy.TPE:
            return ValidTPESampler(candidates, seed)
        case Strategy.RANDOM:
            return UniformSampler(candidates, seed)
        case Strategy.EXHAUSTIVE:
            return ExhaustiveSampler(candidates, seed)


def _quiet_study(sampler: ConfigSampler) -> optuna.Study:
    """Optuna announces a new study. Its verbosity is the caller's own, so it is put back."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        return optuna.create_study(sampler=sampler)
    finally:
        optuna.logging.set_verbosity(verbosity)
