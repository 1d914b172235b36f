"""A kernel on its way through the rewrites: its body, its launch, and what it has come to assume."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from autotune.device import Device
from autotune.rewrites.ir import NotApplicableError
from autotune.rewrites.ir.facts import POSITION, SYNCHRONISES, Facts
from autotune.rewrites.ir.reading import FreshNames
from autotune.rewrites.ir.tree import INT, Body, Expr, Stmt, call, cast, declared, edited, number, statements
from autotune.rewrites.ir.unit import KernelUnit
from autotune.rewritten import Change
from autotune.source import Location

AXES = "xyz"
MOST_ITEMS = 2**30  # along one dimension, since rewritten kernels number work-items with an int
_COMMUTING = ("add", "sub", "inc", "dec", "min", "max", "and", "or", "xor")


@dataclass(frozen=True)
class WrittenLaunch:
    """What holds for every launch of the kernel that the space knows of."""

    global_size: tuple[int, ...]
    steps: tuple[int, ...]  # 0 where the size never changes; else what every size is a multiple of
    local_size: tuple[int, ...] | None
    scalars: tuple[bytes | None, ...]  # by argument; None for one that varies or is no scalar
    overlaps: frozenset[tuple[int, int]]  # the arguments that share memory
    has_offset: bool
    tunes_groups: bool  # the space's own parameters choose the local size

    @property
    def dimensions(self) -> int:
        return len(self.global_size)


@dataclass(frozen=True)
class Variant:
    unit: KernelUnit
    launch: WrittenLaunch
    device: Device
    body: Body
    group: tuple[int, ...] | None  # how many of the work-items as written, or coarsened, a work-group holds
    order: tuple[int, ...]  # the written dimension that each now stands for
    copies: tuple[int, ...]  # the written work-items that each does
    workers: int = 1  # those that share a written one
    lanes: int = 1  # of the copies in x, so many are neighbours
    folded: Mapping[int, str] = field(default_factory=dict)  # the arguments that are constants, and their values
    restricted: frozenset[str] = frozenset()
    is_apart: bool = False  # no buffer that it writes overlaps another
    fixes_sizes: bool = False
    fixes_group: bool = False
    changes: tuple[Change, ...] = ()

    @cached_property
    def facts(self) -> Facts:
        return self.facts_of(self.body)

    def facts_of(self, body: Body) -> Facts:
        return Facts(self.unit.parameters, body, self.unit.helpers, self.is_apart)

    def fresh_names(self) -> FreshNames:
        return FreshNames(self.unit.words | declared(self.body))

    def changed(self, rewrite: str, text: str, at: Location | None, reorders: bool = False, **parts: Any) -> "Variant":
        change = Change(rewrite, text, at and at.file, at and at.line, reorders)
        return replace(self, changes=(*self.changes, change), **parts)

    @property
    def sizes(self) -> tuple[int, ...]:
        """The written global size, in the present order of dimensions."""
        return tuple(self.launch.global_size[source] for source in self.order)

    @property
    def steps(self) -> tuple[int, ...]:
        return tuple(self.launch.steps[source] for source in self.order)

    @property
    def tile(self) -> tuple[int, ...]:
        """The written work-items that one work-group does."""
        return tuple(map(math.prod, zip(self.group or (1,) * len(self.copies), self.copies, strict=True)))

    @property
    def known_group(self) -> tuple[int, ...]:
        if not self.group:
            raise NotApplicableError("the runtime chooses the work-group's shape")
        return self.group

    def item_in_group(self, first_extent: int | None = None) -> Expr:
        """The work-item's number among all of its group."""
        extents, total, stride = (first_extent or self.known_group[0], *self.known_group[1:]), number(0), 1
        for axis, extent in enumerate(extents):
            total += cast(call("get_local_id", axis), INT) * stride if extent > 1 else 0
            stride *= extent
        return total

    def require_source(self) -> None:
        if self.unit.unreadable:
            raise NotApplicableError(self.unit.unreadable)

    def require_free_items(self) -> None:
        """That its work-items may be done in any grouping and order, under other ids."""
        self.require_source()
        if reason := self.unit.group_dependence:
            raise NotApplicableError(reason)
        if self.launch.has_offset:
            raise NotApplicableError("its launch has a global offset")
        if max(self.launch.global_size) > MOST_ITEMS:
            raise NotApplicableError(f"its launch has over {MOST_ITEMS:,} work-items in one dimension")
        for statement in statements(self.unit.body):
            for node in (node for expr in statement.exprs for node in expr.walk()):
                if reason := self._bond(node, statement):
                    raise NotApplicableError(f"{reason} at {statement.at}")

    def _bond(self, node: Expr, statement: Stmt) -> str | None:
        if node.kind != "call":
            is_volatile = node.kind == "index" and node.type.volatile
            return "it reads or writes volatile memory" if is_volatile else None
        if node.text in self.unit.helpers:
            return f"it calls {node.text}, which asks for its position or synchronises," * self.unit.helpers[node.text]
        if POSITION.fullmatch(node.text):
            is_known = node.text in ("get_global_id", "get_global_size") and node.operands[0].value is not None
            return None if is_known else f"it calls {node.text} in a way that cannot be followed"
        is_tally = node.text.startswith("atom") and node.text.endswith(_COMMUTING) and node.is_whole
        if SYNCHRONISES.search(node.text) and not (is_tally and statement.kind == "run" and statement.exprs[0] is node):
            return f"its work-items may wait for each other through {node.text}"
        return None

    def require_no_return(self) -> None:
        for statement in (statement for statement in statements(self.body) if statement.kind == "return"):
            raise NotApplicableError(f"it returns from inside a loop or nested condition at {statement.at}")

    def with_positions(self, body: Body, ids: Mapping[int, Expr], sizes: Mapping[int, Expr]) -> Body:
        """With these in place of the global id and size of some dimensions."""
        by_call = {call("get_global_id", axis): value for axis, value in ids.items()}
        by_call |= {call("get_global_size", axis): value for axis, value in sizes.items()}

        def replaced(node: Expr) -> Expr | None:
            is_query = node.kind == "call" and node.text.startswith("get_global_") and len(node.operands) == 1
            value = by_call.get(call(node.text, node.operands[0].value or 0)) if is_query else None
            return value and cast(value, node.type)

        return edited(body, replaced)
