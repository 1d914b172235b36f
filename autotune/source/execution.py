"""Run a kernel once on symbols, through both sides of each branch and one general iteration of each loop.

It is for guesses: it takes numbers not to overflow, and gives up on a value that it cannot follow.
"""

import math
from collections import defaultdict
from dataclasses import replace

from autotune.source.expressions import Expressions, Setting
from autotune.source.footprint import Footprint, Loop, Memory
from autotune.source.kernels import KernelDefinition
from autotune.source.polynomials import ONE, Guards, Polynomial, Variable, of
from autotune.source.syntax import LOOPS, Node, loop_parts
from autotune.source.values import Address, Symbolic, either, implied, mixed, number

_MOST_CALLS = 2000  # helpers are run anew at each call
_BLOCKS = ("COMPOUND_STMT", "DECL_STMT", "LABEL_STMT", "UNEXPOSED_STMT", "CASE_STMT", "DEFAULT_STMT")


def footprint_of(kernel: KernelDefinition, setting: Setting) -> Footprint:
    return _Execution(kernel, setting).footprint


class _Execution:
    def __init__(self, kernel: KernelDefinition, setting: Setting) -> None:
        self._state = Expressions(setting, self._call)
        self._functions, self._values, self._calls = kernel.functions, setting.values, 0
        self._returned: dict[Node, list[tuple[Symbolic, Guards]]] = {}  # by each function that is under way
        self.footprint = self._state.footprint
        for declaration in (node for node in kernel.parsed.declarations if node.kind == "VAR_DECL"):
            self._declare(declaration)
        self._run(kernel.node, [setting.arguments[parameter.name] for parameter in kernel.parameters])

    def _call(self, call: Node, arguments: list[Symbolic]) -> Symbolic | None:
        if not (function := next((function for function in self._functions if function.name == call.name), None)):
            return None
        self._calls += 1
        return mixed() if function in self._returned or self._calls > _MOST_CALLS else self._run(function, arguments)

    def _run(self, function: Node, arguments: list[Symbolic]) -> Symbolic:
        state, outer = self._state, self._state.guards
        state.variables.update(zip((p.declared_at for p in function.of_kind("PARM_DECL")), arguments, strict=False))
        self._returned[function] = []
        self._statement(function.body or function)
        state.guards = outer
        return either(self._returned.pop(function))

    def _statement(self, node: Node) -> bool:
        """Returns whether the next one is reached."""
        if node.kind in _BLOCKS:
            return False not in list(map(self._statement, node.children))  # a label may follow a jump
        if node.kind == "IF_STMT":
            return self._branch(*node.children[:3])
        if node.kind == "RETURN_STMT":
            cases = [(self._state.value(child), self._state.guards) for child in node.children]
            next(reversed(self._returned.values())).extend(cases)
        elif node.kind == "VAR_DECL":
            self._declare(node)
        elif node.kind in LOOPS:
            self._loop(node)
        elif node.kind == "SWITCH_STMT":
            list(map(self._statement, node.children))
        else:
            self._state.value(node)
        return node.kind not in ("RETURN_STMT", "BREAK_STMT", "CONTINUE_STMT", "GOTO_STMT")

    def _declare(self, node: Node) -> None:
        state, initializer = self._state, node.initializer
        value = state.value(initializer) if initializer else mixed()
        if node.type.family == "array" or node.type.space == "local":
            given = [c for c in node.children if c is not initializer and c.kind != "TYPE_REF" and c.type.is_number]
            lengths = tuple(number(state.value(child)) for child in sorted(given, key=lambda child: child.start))
            lengths = () if any(length.variables for length in lengths) else lengths
            memory, held = Memory(node.name, node.type.space), node.type
            if initializer:
                memory.contents = Variable("either", [number(value)], [()])
            while held.element:
                held = held.element
            if node.type.space == "local":
                self.footprint.local_bytes[node.start] = math.prod(lengths, start=of(held.bytes))
            value = Address(memory, lengths=lengths)
        elif not initializer:
            value = either([])
        state.variables[node.declared_at] = value

    def _branch(self, test: Node, taken: Node, other: Node | None = None) -> bool:
        state = self._state
        condition, before, outer = state.value(test), state.variables, state.guards
        ends = []
        for outcome, branch in (True, taken), (False, other):
            state.variables, state.guards = dict(before), (*outer, *implied(condition, outcome))
            if not branch or self._statement(branch):
                ends.append((state.variables, state.guards))
        if len(ends) == 2:
            (first, if_first), (second, if_second) = ends
            changed = [key for key in before if first[key] is not second[key]]
            ends = [(first | {k: either([(first[k], if_first), (second[k], if_second)]) for k in changed}, outer)]
        state.variables, state.guards = ends[0] if ends else (before, outer)
        return bool(ends)

    def _loop(self, node: Node) -> None:
        state = self._state
        start, test, step, body = ([part] if part else [] for part in loop_parts(node))
        repeated = body + step
        list(map(self._statement, start))
        outer, loop = (state.guards, state.loops), Loop(Variable("counter", guards=[()]), [])
        carried = self._generalise(loop, _changes([*test, *repeated]))
        known = [guard for part in test for guard in implied(state.value(part), True)]
        loop.counter.guards[0] = tuple(self._tightened(guard, loop.counter) for guard in known)
        state.guards, state.loops = (*state.guards, *loop.counter.guards[0]), (*state.loops, loop.counter)
        self.footprint.loops.append(loop)
        list(map(self._statement, repeated))
        for key, variable in carried.items():
            value = state.variables[key]
            variable.operands.append(value.offset if isinstance(value, Address) else number(value))
            variable.guards.append(state.guards)
            state.variables[key] = replace(value, offset=of(variable)) if isinstance(value, Address) else of(variable)
        state.guards, state.loops = outer

    def _generalise(self, loop: Loop, changes: dict[int | None, list[Node]]) -> dict[int | None, Variable]:
        """Give each variable that the loop changes its value in any iteration. Returns those that move unevenly."""
        state, carried = self._state, {}
        for key in (key for key in changes if key in state.variables):
            before = state.variables[key]
            first = before.offset if isinstance(before, Address) else number(before)
            if step := self._step(changes[key], changes):
                loop.strides.append((first, step))
                distance, target = step * of(loop.counter), changes[key][0].type.target
                moved = state.moved(before, distance, target) if isinstance(before, Address) else first + distance
                state.variables[key] = moved
                continue
            carried[key] = variable = Variable("either", [first], [state.guards])
            state.guards += _trend(changes[key], of(variable), first)
            state.variables[key] = replace(before, offset=of(variable)) if isinstance(before, Address) else of(variable)
        return carried

    def _step(self, updates: list[Node], changes: dict[int | None, list[Node]]) -> Polynomial | None:
        """Of a variable to which each iteration adds the same amount."""
        operator, amount = _update(updates[0])
        if len(updates) > 1 or operator not in ("+", "-") or updates[0].type.family == "float":
            return None
        if amount and any(node.declared_at in changes for node in amount.walk() if node.kind == "DECL_REF_EXPR"):
            return None
        step = number(self._state.value(amount)) if amount else ONE
        return None if step.variables else -step if operator == "-" else step

    def _tightened(self, guard: Polynomial, counter: Variable) -> Polynomial:
        """With k < n in steps of TILE, k is at most n - TILE."""
        step = -guard.coefficient(counter)
        trips = self._state.arithmetic.exact_quotient(guard + step * of(counter) + 1, step)
        return guard + 1 - step if trips else guard


def _changes(nodes: list[Node]) -> dict[int | None, list[Node]]:
    """The assignments to each variable. One in an inner loop counts twice, unless that loop declares the variable."""
    changes = defaultdict(list)
    inner = [child for node in nodes for child in node.walk() if child.kind in LOOPS]
    everything = [child for node in (*nodes, *inner) for child in node.walk()]
    declared = {node.declared_at for node in everything if node.kind == "VAR_DECL"}
    for node in (node for node in everything if node.assigns):
        target = node.children[0].bare
        while target.is_swizzle or (target.kind == "MEMBER_REF_EXPR" and target.operator.startswith(".")):
            target = target.children[0].bare
        if target.kind == "DECL_REF_EXPR" and target.declared_at not in declared:
            changes[target.declared_at].append(node)
    return changes


def _update(assignment: Node) -> tuple[str, Node | None]:
    """The operator and amount in `i += 2`, `i = i + 2` or `i++`."""
    target, *given = (child.bare for child in assignment.children)
    if target.kind != "DECL_REF_EXPR":
        return "", None
    if assignment.operator != "=":
        return assignment.operator[:-1], next(iter(given), None)
    if given[0].kind == "BINARY_OPERATOR" and given[0].children[0].bare.declared_at == target.declared_at:
        return given[0].operator, given[0].children[1]
    return "", None


def _trend(updates: list[Node], value: Polynomial, first: Polynomial) -> Guards:
    """For a whole number that only grows or only shrinks."""
    operators = {_update(update)[0] if update.type.family == "integer" else "" for update in updates}
    if operators <= {"+", "*", "<<"}:
        return (value - first,)
    return (first - value, value) if operators <= {"/", ">>"} else (first - value,) if operators == {"-"} else ()
