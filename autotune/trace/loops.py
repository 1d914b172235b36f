"""What a loop's source shows: how far it is unrolled, what varies in it, and what each iteration waits for."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from autotune.source.syntax import Node, loop_parts
from autotune.trace.operations import builtin_counts, operator_counts

# How long a result takes on most devices. A special function is a string of several instructions.
_CYCLES = {"integer_ops": 1, "float_ops": 4, "special_steps": 2}
_NEAR_LOAD_CYCLES = 8
_FAR_LOAD = 1 << 20  # so that one sum counts both the loads and the cycles on a path
_PASSES = 3  # by the last, only what really recurs still grows
_IN_MEMORY = ("ARRAY_SUBSCRIPT_EXPR", "MEMBER_REF_EXPR", "UNARY_OPERATOR")

Variable = tuple[int | None, str]  # its declaration, and which element or member


class Chain(NamedTuple):
    """The longest path from a value in one iteration to the same value in the next."""

    loads: int  # from global memory, each at an address that the one before gave
    cycles: int


def variables_in(node: Node) -> set[int | None]:
    return {part.declared_at for part in node.walk() if part.kind == "DECL_REF_EXPR"}


def varying(loop: Node) -> set[int | None]:
    """The variables that may differ from one iteration to the next."""
    found = set(changed_in(loop))
    for node in loop.walk():
        if node.kind == "VAR_DECL" and variables_in(node) & found:
            found.add(node.declared_at)
    return found


def unrolling(loop: Node) -> float | None:
    """How many iterations become straight code; None where that is up to the compiler."""
    hint = loop.source.unroll_hints.get(loop.start)
    return hint or (math.inf if _has_fixed_length(loop) else None)


def _has_fixed_length(loop: Node) -> bool:
    start, condition, step, _ = loop_parts(loop)
    if not (start and condition and step):
        return False
    counters = set(changed_in(step))
    values = [node.initializer for node in start.of_kind("VAR_DECL")] or start.children[1:]
    operands = [part for part in (*condition.bare.children, *step.bare.children[1:]) if not part.constant]
    return all(value and value.constant for value in values) and all(variables_in(o) <= counters for o in operands)


def changed_in(code: Node) -> Iterator[int | None]:
    for node in code.walk():
        if node.assigns or (node.kind == "UNARY_OPERATOR" and node.operator == "&"):
            yield from (root.declared_at for root in [_root(node.children[0])] if root)


def _root(place: Node) -> Node | None:
    """The private variable that this is, or is a part of."""
    place = place.bare
    while place.children and (place.is_swizzle or place.kind in _IN_MEMORY[:2]):
        place = place.children[0].bare
        if place.type.family == "pointer":
            return None
    return place if place.kind == "DECL_REF_EXPR" and not place.type.space else None


class Chains:
    def __init__(self, functions: list[Node]) -> None:
        self._functions = {function.name: function for function in functions}
        self._call_cycles: dict[str, int] = {}

    def of(self, loop: Node) -> Chain:
        _, condition, step, body = loop_parts(loop)
        paths = _Paths(self, set(changed_in(step or loop)))
        for _ in range(_PASSES):
            before = dict(paths.ready)
            for part in filter(None, (condition, body, step)):
                paths.after(part)
        longest = max((at - before.get(variable, 0) for variable, at in paths.ready.items()), default=0)
        return Chain(*divmod(max(0, longest), _FAR_LOAD))

    def call_cycles(self, name: str) -> int:
        if name not in self._call_cycles:
            self._call_cycles[name] = 0  # one overload may call another
            body = self._functions[name].body if name in self._functions else None
            self._call_cycles[name] = _Paths(self, set()).after(body) if body else 0
        return self._call_cycles[name]


class _Paths:
    """Runs code on the times at which its values are ready."""

    def __init__(self, chains: Chains, counters: set[int | None]) -> None:
        self._chains, self._counters = chains, counters
        self.ready: dict[Variable, int] = {}

    def after(self, node: Node) -> int:
        if node.constant:
            return 0
        if node.kind == "VAR_DECL":
            self._forget(node)
            self.ready[node.declared_at, ""] = at = self.after(node.initializer) if node.initializer else 0
            return at
        if node.kind in ("IF_STMT", "CONDITIONAL_OPERATOR") and (literal := node.children[0].bare.code).isdigit():
            return max(map(self.after, node.children[1:2] if int(literal) else node.children[2:]), default=0)
        if node.kind == "IF_STMT":
            return self._choice(node)
        if node.assigns:
            return self._assignment(node)
        if variable := self._variable(node):
            return self.ready.get(variable, self.ready.get((variable[0], ""), 0))
        at = max(map(self.after, node.children), default=0) + self._cycles(node)
        if node.kind == "CALL_EXPR":  # which may set what it is given the address of
            lent = (part.bare.children[0].bare for part in node.children if part.bare.code.startswith("&"))
            self.ready |= dict.fromkeys(filter(None, map(self._variable, lent)), at)
        return at

    def _forget(self, declaration: Node) -> None:
        if not declaration.type.is_number or declaration.type.lanes > 1:
            self.ready = {name: at for name, at in self.ready.items() if name[0] != declaration.declared_at}

    def _assignment(self, node: Node) -> int:
        target, *values = node.children
        at = max(map(self.after, values if node.operator == "=" else node.children)) + self._cycles(node)
        if variable := self._variable(target.bare):
            self.ready[variable] = at
        return at

    def _choice(self, node: Node) -> int:
        """What a branch sets waits for its condition too, as the bounds of a binary search do."""
        condition, *arms = node.children
        decided, before, merged = self.after(condition), self.ready, dict(self.ready)
        for arm in arms:
            self.ready = dict(before)
            self.after(arm)
            changed = {name: max(at, decided) for name, at in self.ready.items() if at != before.get(name)}
            assigned = set(changed_in(arm))
            changed |= {name: decided for name in before if name[0] in assigned and name not in changed}
            merged |= {name: max(at, merged.get(name, 0)) for name, at in changed.items()}
        self.ready = merged
        return decided

    def _variable(self, node: Node) -> Variable | None:
        """None for an element that the loop's counter chooses, since the next iteration has another."""
        if node.bare is not node or not (root := _root(node)):
            return None
        if root is node:
            return root.declared_at, ""
        return None if variables_in(node) & self._counters else (root.declared_at, node.code)

    def _cycles(self, node: Node) -> int:
        if node.kind in _IN_MEMORY and node.type.space and node.type.family != "array":
            return _FAR_LOAD if node.type.space in ("global", "generic") else _NEAR_LOAD_CYCLES
        if node.kind == "CALL_EXPR" and node.is_defined:
            return self._chains.call_cycles(node.name)
        if node.kind == "CALL_EXPR":
            counts = builtin_counts(node)
        else:
            counts = operator_counts(node) if node.kind.endswith("_OPERATOR") and node.operator != "?" else {}
        return sum(cycles * counts.get(name, 0) for name, cycles in _CYCLES.items()) // node.type.lanes
