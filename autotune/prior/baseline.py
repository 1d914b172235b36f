"""What is known of a kernel as written and of its device, which is all that a forecast starts from."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from autotune.measurement import AccessPattern
from autotune.prior.guessed_patterns import guessed_patterns
from autotune.prior.machine import Machine

_MOST_PATTERNS = 16


@dataclass(frozen=True)
class Baseline:
    machine: Machine
    time_ms: float
    global_size: tuple[float, float, float]
    local_size: tuple[float, float, float]
    is_cold: bool = False  # launches find the caches empty
    counters: Mapping[str, float] = field(default_factory=dict)
    traced_patterns: Sequence[AccessPattern] = ()

    @property
    def is_traced(self) -> bool:
        return {"global_loads", "global_stores", "float_ops", "integer_ops"} <= self.counters.keys()

    @property
    def launches(self) -> float:
        """Other kernels of a pipeline are taken to be like the one that is rewritten."""
        return max(1, self.counters.get("launches", 1))

    @property
    def items(self) -> float:
        return math.prod(self.global_size) * self.launches

    @cached_property
    def patterns(self) -> list[tuple[AccessPattern, int]]:
        """The busiest, each with the number of accesses in the source that walk one buffer alike, as in a stencil."""
        alike = defaultdict(list)
        for one in self.traced_patterns or guessed_patterns(self.counters, self.items, self.global_size):
            alike[one.buffer, one.operation, one.bytes, one.steps, one.loop_step, round(one.repeats)].append(one)
        merged = [(replace(same[0], count=sum(one.count for one in same)), len(same)) for same in alike.values()]
        return sorted(merged, key=lambda pair: -pair[0].count)[:_MOST_PATTERNS]

    @cached_property
    def iterations(self) -> float:
        """Of the longest loop that touches a buffer."""
        return max((one.repeats for one, _ in self.patterns if one.is_in_loop), default=1)

    @property
    def is_guarded(self) -> bool:
        """Whether some work-items skip an access, as those at a border do."""
        return any(one.count < 0.9995 * taps * one.repeats * self.items for one, taps in self.patterns)
