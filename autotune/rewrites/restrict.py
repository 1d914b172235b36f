"""Tell the compiler that buffers do not overlap, and keep in a register what a loop updates in global memory."""

import itertools
from collections.abc import Iterable
from dataclasses import replace

from autotune.rewrites import Choices, Settings
from autotune.rewrites.ir import NotApplicableError
from autotune.rewrites.ir.arithmetic import Forms, Intervals
from autotune.rewrites.ir.loops import counted
from autotune.rewrites.ir.tree import Body, Expr, Stmt, assign, declare, edited, guarded, has_jump, variable
from autotune.rewrites.variant import Variant
from autotune.source import Location


def choices(kernel: Variant) -> Choices:
    apply(kernel, {})
    return {"restrict": (0, 1)}


def pairs_apart(kernel: Variant) -> list[tuple[int, int]]:
    """The arguments that must not overlap, a written one first."""
    parameters, written = kernel.unit.parameters, kernel.unit.written
    in_memory = [
        n
        for n, p in enumerate(parameters)
        if p.type.family == "image" or (p.type.target and p.type.target.space != "local")
    ]
    ordered = sorted(in_memory, key=lambda n: parameters[n].text not in written)
    return [(one, two) for one, two in itertools.combinations(ordered, 2) if parameters[one].text in written]


def apply(kernel: Variant, settings: Settings) -> Variant:
    kernel.require_source()
    unit, pairs = kernel.unit, pairs_apart(kernel)
    for one, two in (pair for pair in pairs if tuple(sorted(pair)) in kernel.launch.overlaps):
        raise NotApplicableError(f"{unit.parameters[one].text} and {unit.parameters[two].text} share memory")
    # A compiler may move the accesses of a restricted pointer across a barrier or an atomic.
    is_shared = kernel.facts.effects(kernel.body).synchronises
    restricted = frozenset(name for name in unit.restrictable if pairs and not (is_shared and name in unit.written))
    apart = replace(kernel, is_apart=True, restricted=restricted)
    promotion = _Promotion(apart)
    body = promotion.block(kernel.body, None)
    if not (restricted or promotion.places):
        raise NotApplicableError(
            "it has no other buffer that a write could reach" if not pairs else "its pointers need no mark"
        )
    if restricted:
        apart = apart.changed("restrict", "tells the compiler that the buffers do not overlap", None)
    for name, at in promotion.places:
        apart = apart.changed("restrict", f"keeps the element of {name} that the loop updates in a register", at)
    return replace(apart, body=body)


class _Promotion:
    def __init__(self, kernel: Variant) -> None:
        self._kernel, self._fresh = kernel, kernel.fresh_names()
        self._facts, self._forms = kernel.facts, Forms(kernel.facts)
        self.places: list[tuple[str, Location]] = []

    def block(self, body: Body, holds: Expr | None) -> Body:
        """`holds` is the condition that the body lies under."""
        for at, loop in enumerate(body):
            if (header := counted(loop, self._facts)) and (place := next(iter(self._updated(loop)), None)):
                entry = header.goes_on(header.start)
                first, last = self._region(body, at, place)
                is_entered = entry == holds or Intervals(self._facts, {}).truth(entry)
                if is_entered or any(place in self._written([s]) for s in body[first : last + 1]):
                    return self.block(
                        (*body[:first], *self._promoted(body[first : last + 1], place, loop), *body[last + 1 :]), holds
                    )
                if self._facts.is_plain(entry):  # or a loop that never runs would come to touch memory
                    return self.block((*body[:at], *guarded(loop.at, [entry], [loop]), *body[at + 1 :]), holds)
        return tuple(
            replace(s, body=self.block(s.body, s.exprs[0] if s.kind == "if" else None), other=self.block(s.other, None))
            if s.body and s.kind != "switch" else s
            for s in body
        )  # fmt: skip

    def _written(self, body: Iterable[Stmt]) -> list[Expr]:
        """The elements of buffers that these statements always write."""
        nodes = (node for s in body if s.kind == "run" for node in s.exprs[0].always_evaluated() if node.modifies)
        places = (node.operands[0] for node in nodes if self._facts.is_element(node.operands[0]))
        return [place for place in places if place.root is place and place.type.space == "global"]

    def _updated(self, loop: Stmt) -> list[Expr]:
        return [
            place for place in self._written(loop.body) if not has_jump(loop.body) and self._is_sole(place, (loop,))
        ]

    def _is_sole(self, place: Expr, body: Body) -> bool:
        """Whether these statements run to their end and touch no other element of that buffer."""
        buffer, index = place.operands
        indices, effects = self._facts.sole_index(buffer.text, body), self._facts.effects(body)
        if indices is None or has_jump(body) or effects.synchronises or not self._facts.is_invariant(index, body):
            return False
        return all(self._forms(other) == self._forms(index) for other in indices)

    def _region(self, body: Body, at: int, place: Expr) -> tuple[int, int]:
        """The first and last of the statements around the loop that can use the register too."""

        def end(neighbours: Iterable[int]) -> int:
            alike = itertools.takewhile(lambda n: self._is_sole(place, body[n : n + 1]), neighbours)
            return [at, *(n for n in alike if self._facts.sole_index(place.operands[0].text, body[n : n + 1]))][-1]

        return end(range(at - 1, -1, -1)), end(range(at + 1, len(body)))

    def _promoted(self, region: Body, place: Expr, loop: Stmt) -> Body:
        buffer = place.operands[0]
        register = variable(self._fresh(f"{buffer.text}_value"), place.type)
        self.places.append((buffer.text, loop.at))
        inside = edited(region, lambda node: register if node.kind == "index" and node.operands[0] == buffer else None)
        first = inside[0].exprs[0] if inside[0].kind == "run" else None
        if (
            first
            and (first.text, first.operands[:1]) == ("=", (register,))
            and register not in first.operands[1].walk()
        ):
            return (
                declare(inside[0].at, register, first.operands[1]),
                *inside[1:],
                assign(region[-1].at, place, register),
            )
        return declare(inside[0].at, register, place), *inside, assign(region[-1].at, place, register)
