"""What a kernel touches, in terms of its scalars, its macros and each work-item's position."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from autotune.source.polynomials import Guards, Polynomial, Variable, of

GROUP_IDS = [Variable("position") for _ in range(3)]
LOCAL_IDS = [Variable("position") for _ in range(3)]


@dataclass(eq=False)
class Memory:
    """A kernel's pointer parameter, or an array that it declares."""

    name: str
    space: str | None
    is_parameter: bool = False
    contents: Variable = field(default_factory=lambda: Variable("either"))  # all that is stored in it

    @property
    def is_buffer(self) -> bool:
        return self.is_parameter and self.space != "local"


class Loop(NamedTuple):
    counter: Variable
    strides: list[tuple[Polynomial, Polynomial]]  # the start and step of each variable that moves evenly


class Touch(NamedTuple):
    memory: Memory
    offset: Polynomial  # in bytes
    bytes: Polynomial
    kind: str  # read, write or atomic
    guards: Guards
    loops: tuple[Variable, ...]
    stored: Polynomial | None


class Subscript(NamedTuple):
    """Along one axis of an array whose length is declared."""

    memory: Memory
    position: Polynomial
    length: Polynomial
    guards: Guards


@dataclass
class Footprint:
    touches: list[Touch] = field(default_factory=list)
    subscripts: list[Subscript] = field(default_factory=list)
    loops: list[Loop] = field(default_factory=list)
    loads: dict[Variable, Touch] = field(default_factory=dict)
    local_bytes: dict[int, Polynomial] = field(default_factory=dict)  # of each declaration
    quotients: list[Polynomial] = field(default_factory=list)  # that are taken to be whole numbers
    image_calls: dict[str, str] = field(default_factory=dict)  # a built-in that each image is passed to

    @property
    def guards(self) -> list[Polynomial]:
        return list(dict.fromkeys(guard for touch in self.touches for guard in touch.guards))

    @property
    def writes(self) -> list[Touch]:
        """To buffers, atomic or not."""
        return [touch for touch in self.touches if touch.memory.is_buffer and touch.kind != "read"]

    @property
    def variables(self) -> set[Variable]:
        """All that have an effect."""
        stored = (of(touch.memory.contents) for touch in self.writes)
        return variables_behind([*self.guards, *(touch.offset for touch in self.touches), *stored])

    @property
    def trip_limits(self) -> list[Polynomial]:
        return [guard for loop in self.loops for guard in loop.counter.guards[0]]

    @property
    def offsets(self) -> list[Polynomial]:
        """Into buffers, with the writes first."""
        touches = sorted(self.touches, key=lambda touch: touch.kind == "read")
        return list(dict.fromkeys(touch.offset for touch in touches if touch.memory.is_buffer))


def names_in(values: Iterable[Polynomial]) -> set[str]:
    return {name for value in values for name in value.names}


def picks_items(guard: Polynomial) -> bool:
    """Whether it holds for only some work-items of each group, as `get_local_id(0) < 16` does."""
    return bool(guard.variables) and set(guard.variables) <= set(LOCAL_IDS)


def origins(values: Iterable[Polynomial], stop: str = "") -> Iterator[Polynomial]:
    """These, and all that they were worked out from, up to variables of the kind `stop`. Addresses do not count."""
    pending, seen = list(values), set[Variable]()
    while pending:
        yield (value := pending.pop())
        for variable in (variable for variable in value.variables if variable not in seen):
            seen.add(variable)
            pending += variable.operands if variable.kind != stop else ()


def variables_behind(values: Iterable[Polynomial], stop: str = "") -> set[Variable]:
    return {variable for value in origins(values, stop) for variable in value.variables}
