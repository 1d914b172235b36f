"""Follows an Optuna study's trials."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from optuna import Study
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from autotune.search.arrays import Key
from autotune.search.features import nearest_position
from autotune.search.history import History
from autotune.search.untried import Untried
from autotune.space.candidates import Candidates

COUNTERS_ATTRIBUTE = "counters"


class Progress:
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
        elif trial.number not in self.proposals and (config := self.place(_values(trial))) is not None:
            self.reserve(trial.number, config)  # enqueued, or another process's

    def _record(self, trial: FrozenTrial, sign: int) -> None:
        proposal = self.proposals.pop(trial.number, None)
        if proposal is not None:
            self.history.pending.pop(proposal, None)
        # An objective may fail before it has asked for every parameter, or skip those that do not apply.
        config = self.place(({} if proposal is None else self.candidates.config(proposal)) | _values(trial))
        if config is not None:
            self.untried.take(config)
            self.history.record(config, sign * trial.values[0] if trial.state is TrialState.COMPLETE else None)
            self.history.learn(config, trial.user_attrs.get(COUNTERS_ATTRIBUTE, {}))


def _values(trial: FrozenTrial) -> dict[str, Any]:
    return {**trial.system_attrs.get("fixed_params", {}), **trial.params}
