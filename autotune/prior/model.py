"""The prior over one kernel's rewrites."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from autotune.config import Config
from autotune.prior import trees
from autotune.prior.arrangement import Arrangement
from autotune.prior.baseline import Baseline
from autotune.prior.features import Named, blind_features, counter_features, table
from autotune.prior.limits import Outlook
from autotune.search.history import Floats, nearness, spread_evenly
from autotune.space.candidates import Candidates, Rows

_REFERENCE_ROWS = 8000
_OWN_MOVE = 0.05  # against each of the space's own parameters that leaves its default; it breaks ties
_SAME = ["wave_instructions", "local_passes", "load_footprint_bytes", "store_footprint_bytes"]
_SAME += [f"global_{way}_{unit}" for way in ("load", "store") for unit in ("sectors", "lines")]
_READ_AS = {name: name for name in _SAME} | {"l2_read_bytes": "load_footprint_bytes"}
_SELF_WEIGHT = 2  # the shipped trees count as much as this many of the user's studies


class RewritePrior:
    def __init__(
        self,
        baseline: Baseline,
        candidates: Candidates,
        default: Config,
        names: Collection[str],
        use_counters: bool = True,
        models: trees.Models | None = None,
    ) -> None:
        """`names` are the parameters that belong to rewrites. Without a trace, it is the prior that needs none."""
        self.baseline, self.candidates, self.default, self.names = baseline, candidates, default, list(names)
        self.uses_counters = use_counters and baseline.is_traced
        self._models = models
        self._own = [
            at for at, (n, values) in enumerate(candidates.parameters.items()) if n not in names and values[1:]
        ]
        self._correction: Any = None
        self._lesson_weight = 0.0
        self.knows_every_parameter = not self._own

    def __call__(self, rows: Rows) -> Floats:
        """The `nearness` to the optimum that it expects."""
        features = table(self.features(rows))
        expected = self._trees("counters" if self.uses_counters else "blind")(features)
        if self._correction:
            expected = expected + self._lesson_weight * self._correction.predict(features)
        return np.asarray(expected - _OWN_MOVE * (rows[:, self._own] != self.default_row[self._own]).sum(axis=1))

    def relief(self, leader: Rows, counters: Mapping[str, float], rows: Rows) -> Floats:
        """The forecast is scaled to agree with what was read, which may show another bottleneck than it did."""
        read = {forecast: counters[name] for name, forecast in _READ_AS.items() if name in counters}
        if not (self.uses_counters and read) or (leader == self.default_row).all():
            return np.zeros(len(rows))
        outlook = self.outlook(np.vstack([leader, rows]))
        scaled = {
            name: outlook.counters[name] * (amount + 1) / (outlook.counters[name][0] + 1)
            for name, amount in read.items()
        }
        outlook = replace(outlook, counters=outlook.counters | scaled)
        limit_ms = outlook.limits_ms[outlook.bottleneck(0)]
        return np.asarray(np.log(np.clip(limit_ms[0] / np.maximum(limit_ms[1:], 1e-12), 1 / 3, 2)))

    def bottleneck(self, config: Config) -> str:
        return self.outlook_of(config).bottleneck(0)

    def forecast_gain(self, before: Config, after: Config) -> float:
        slow_ms, fast_ms = self.outlook_of(before, after).total_ms
        return float(slow_ms / fast_ms)

    def gains(self, rows: Rows) -> Floats:
        """How many times faster than the kernel as written each should be. It needs a trace."""
        misses = self._trees("gain")(table(self.features(np.vstack([self.default_row, rows]))))
        return np.exp(self.forecast_log_gains(rows, -misses[0]) + misses[1:])

    def forecast_log_gains(self, rows: Rows, offset: float = 0) -> Floats:
        """What is missed of the kernel as written is taken to be missed of those that spend their time alike."""
        outlook, written_ms = self.outlook(rows), self.baseline.time_ms
        miss = np.log(self._written.total_ms[0] / written_ms) + offset
        return np.asarray(np.log(written_ms / outlook.total_ms) + outlook.likeness(self._written) * miss)

    def learn_from(self, studies: Sequence[tuple["RewritePrior", Floats]]) -> None:
        """Each is another kernel's prior, whose candidates are its trials, and their times."""
        from sklearn.ensemble import ExtraTreesRegressor

        if alike := [(other, ms) for other, ms in studies if other.uses_counters == self.uses_counters]:
            features = np.vstack([table(other.features(other.candidates.rows)) for other, _ in alike])
            misses = [nearness(times_ms) - other(other.candidates.rows) for other, times_ms in alike]
            forest = ExtraTreesRegressor(24, min_samples_leaf=4, max_features=0.3, random_state=0)
            self._correction = forest.fit(features, np.concatenate([miss - miss.mean() for miss in misses]))
            self._lesson_weight = len(alike) / (len(alike) + _SELF_WEIGHT)

    def features(self, rows: Rows) -> Named:
        if not self.uses_counters:
            return blind_features(self.arrangement(rows), self.names)
        outlook = self.outlook(rows)
        counted = counter_features(outlook, self._written, self._least_ms)
        return blind_features(outlook.arrangement, self.names) | counted

    def outlook(self, rows: Rows) -> Outlook:
        return Outlook.of(self.arrangement(rows))

    def outlook_of(self, *configs: Config) -> Outlook:
        return self.outlook(np.array([self.candidates.row(config) for config in configs]))

    def arrangement(self, rows: Rows) -> Arrangement:
        lists = enumerate(self.candidates.parameters.items())
        given = {name: np.array(values, float)[rows[:, at]] for at, (name, values) in lists if name in self.names}
        if "group_x" not in given and self._own and "group_width" in (known := self.candidates.known(rows)):
            width, size = np.nan_to_num([known["group_width"], known.get("group_size", known["group_width"])])
            given |= {
                "group_x": width / given.get("split", 1),
                "group_y": size / np.maximum(width, 1),
                "group_z": width * 0 + 1,
            }
        return Arrangement.of(self.baseline, len(rows), given)

    @cached_property
    def default_row(self) -> Rows:
        row = self.candidates.row(self.default)
        assert row is not None
        return row

    @cached_property
    def _written(self) -> Outlook:
        return self.outlook(self.default_row[None])

    @cached_property
    def _least_ms(self) -> float:
        rows = self.candidates.rows
        return float(self.outlook(rows[spread_evenly(len(rows), _REFERENCE_ROWS)]).total_ms.min())

    def _trees(self, target: str) -> trees.Trees:
        return (self._models or trees.load())[f"{self.baseline.machine.kind}.{target}"]
