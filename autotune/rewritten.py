"""A rewritten kernel as plain data: its source, its launch and what it assumes. Studies and lock files store it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from autotune.errors import InputError, suggestion

# In the order in which they are applied.
REWRITES = ("fold", "restrict", "swap", "group", "split", "stage", "coarsen", "vector", "pad", "unroll")
PARAMETERS_OF = {
    name: [f"{name}_{axis}" for axis in "xyz"] if name in ("group", "coarsen") else [name] for name in REWRITES
}
_IN_WORDS = {
    "fold": "constant scalars", "restrict": "buffers that do not overlap", "swap": "swapped dimensions",
    "group": "the work-group's shape", "split": "a shared loop", "stage": "tiles in local memory",
    "coarsen": "more work for each work-item", "vector": "vector accesses", "pad": "padded local arrays",
    "unroll": "an unrolled loop",
}  # fmt: skip


def rewrite_of(parameter: str, turned_on: Collection[str]) -> str | None:
    return next((name for name in turned_on if parameter in PARAMETERS_OF[name]), None)


def in_words(parameter: str, turned_on: Collection[str]) -> str:
    """What follows a parameter's value in a sentence; empty for one of the space's own."""
    return f" ({_IN_WORDS[name]})" if (name := rewrite_of(parameter, turned_on)) else ""


def rewrites_named(given: object, where: str) -> tuple[str, ...]:
    """From true or false, a list of names, or the text of `--rewrites`."""
    if isinstance(given, str):
        given = {"all": True, "none": False}.get(given.strip(), [name.strip() for name in given.split(",")])
    if isinstance(given, bool):
        return REWRITES if given else ()
    if not isinstance(given, list | tuple):
        raise InputError(f'{where}: expected true, false or a list such as ["group", "restrict"], not {given!r}')
    for name in (name for name in given if name not in REWRITES):
        raise InputError(f"{where}: unknown rewrite {name!r}; {suggestion(str(name), REWRITES)}")
    return tuple(name for name in REWRITES if name in given)


@dataclass(frozen=True)
class MappedAxis:
    """One dimension of the new launch."""

    source: int  # the dimension of the launch as written that it stands for
    tile: int  # how many of that launch's work-items one work-group does; one work-item, where `local` is 0
    local: int  # 0 leaves it to the runtime

    def items(self, written: Sequence[int]) -> int:
        return -(-written[self.source] // self.tile) * (self.local or 1)


@dataclass(frozen=True)
class FixedScalar:
    argument: int
    value: str  # as a person reads it
    data: str  # its bytes, in hexadecimal


@dataclass(frozen=True)
class Assumptions:
    """About the launch as written. Where one fails, that launch must run instead."""

    scalars: list[FixedScalar] = field(default_factory=list)
    apart: list[tuple[int, int]] = field(default_factory=list)  # arguments that must not overlap
    global_size: list[int] = field(default_factory=list)  # 0 for a dimension that may have any size
    local_size: list[int] = field(default_factory=list)
    no_offset: bool = False


@dataclass(frozen=True)
class Change:
    """What one rewrite did, in plain words."""

    rewrite: str
    text: str
    file: str | None = None  # the user's own, as is the line
    line: int | None = None
    reorders_sum: bool = False

    def told(self, main_file: str | None) -> str:
        place = f"line {self.line}" + ("" if self.file == main_file else f" of {self.file}")
        return f"{self.rewrite} {self.text}" + (f" ({place})" if self.line else "")


@dataclass(frozen=True)
class RewrittenKernel:
    kernel: str
    table: int  # the [[launch]] table that it replaces
    parameters: list[str]  # their names
    axes: list[MappedAxis]  # none if the launch stays as it is
    assumptions: Assumptions
    changes: list[Change]
    source: str = ""  # needs no macro or include; empty if only the work-group's shape differs
    options: list[str] = field(default_factory=list)
    file: str = ""  # where the user wrote the kernel
    line: int = 0
    new_lines: tuple[int, int] = (0, 0)  # its first and last in `source`

    @property
    def reorders_sum(self) -> bool:
        return any(change.reorders_sum for change in self.changes)

    def sizes(
        self, global_size: Sequence[int], local_size: Sequence[int] | None
    ) -> tuple[tuple[int, ...], tuple[int, ...] | None]:
        """The new global and local size, from those as written."""
        if not self.axes:
            return tuple(global_size), tuple(local_size) if local_size else None
        local = tuple(axis.local for axis in self.axes)
        return tuple(axis.items(global_size) for axis in self.axes), local if all(local) else None

    def suits(self, global_size: Sequence[int], local_size: Sequence[int] | None) -> bool:
        """Whether its assumptions about sizes hold."""
        fixed = self.assumptions.global_size or [0] * len(global_size)
        is_whole = all(fixed[axis.source] or global_size[axis.source] % axis.tile == 0 for axis in self.axes)
        is_same = all(size in (0, given) for size, given in zip(fixed, global_size, strict=True))
        return is_whole and is_same and self.assumptions.local_size in ([], list(local_size or ()))

    def conditions(self) -> list[str]:
        """Its assumptions, as a person reads them."""
        given, names = self.assumptions, self.parameters
        fixed = [f"{names[scalar.argument]} == {scalar.value}" for scalar in given.scalars]
        found = [", ".join(fixed)] if fixed else []
        for first in dict.fromkeys(first for first, _ in given.apart):
            others = ", ".join(names[second] for one, second in given.apart if one == first)
            found.append(f"{names[first]} does not overlap {others}")
        sizes = {axis.source: f"a multiple of {axis.tile}" for axis in self.axes if axis.tile > 1}
        sizes |= {axis: str(size) for axis, size in enumerate(given.global_size) if size}
        found += [f"the original's global size in {'xyz'[axis]} is {sizes[axis]}" for axis in sorted(sizes)]
        found += [f"the original's work-group is {' x '.join(map(str, given.local_size))}"] if given.local_size else []
        return found + ["the launch has no global offset"] * given.no_offset
