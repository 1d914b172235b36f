"""Rewrite statements: cut them into regions, and number the iterations of loops."""

from collections.abc import Mapping

from autotune.source.syntax import LOOPS, Node, loop_parts
from autotune.trace.assembly import is_plain_input, note_assembly
from autotune.trace.dataflow import Origins, RunTimeValues
from autotune.trace.expressions import ExpressionRewriter, splice
from autotune.trace.loops import Chains, unrolling, varying
from autotune.trace.probes import Probes
from autotune.trace.sites import TracedLoop

_LABELS = ("CASE_STMT", "DEFAULT_STMT", "LABEL_STMT")
_JUMPS = frozenset({"RETURN_STMT", "GOTO_STMT", "LABEL_STMT", "BREAK_STMT", "CONTINUE_STMT"})
_JOIN = " _tr_join(_tr);"


def registration(index: int, pointer: str, size: str, space: str | None) -> str:
    """Code that tells the accessors where an object lies."""
    generic = "" if space == "constant" else f" _tr_find_generic({index}, {pointer});"
    return f"_tr->base[{index}] = (size_t){pointer}; _tr->size[{index}] = {size};{generic}"


def variable_registration(variable: Node, index: int) -> str:
    return registration(index, f"&{variable.name}", f"sizeof({variable.name})", variable.type.space)


class StatementRewriter:
    def __init__(
        self, probes: Probes, origins: Origins, functions: list[Node], roots: Mapping[int | None, int]
    ) -> None:
        self._probes, self._kernel, self._roots = probes, probes.kernel, roots
        self._expressions = ExpressionRewriter(probes, origins, RunTimeValues(functions), self._in_expression)
        self._chains = Chains(functions)
        self._entry, self._last_barrier = False, 0

    def function(self, body: Node, key: str, *, entry: bool) -> str:
        """What lies between a function's braces."""
        self._probes.key, self._probes.region, self._entry = key, None, entry
        self._last_barrier = max((node.start for node in body.walk() if _may_synchronise(node)), default=body.end)
        enter, contents = self._probes.open_region(branch=True), self._contents(body.children)
        return f"{enter};\n{contents}\n_tr_late: {_JOIN * (self._last_barrier < body.end)};"

    def _block(self, block: Node) -> str:
        return self._contents(block.children) + _JOIN * any(map(_may_synchronise, block.walk()))

    def _contents(self, statements: list[Node]) -> str:
        pieces = []
        for statement in statements:
            pieces.append(self._statement(statement))
            if statement is not statements[-1] and _jumps_out(statement):
                pieces.append(self._probes.open_region(branch=True) + ";")
        return "\n".join(pieces)

    def _in_expression(self, block: Node) -> str:
        """As in ({ float t = x; t * t; }), whose last statement gives its value."""
        if _jumps_out(block):
            raise block.refusal("the tracer cannot follow a jump out of an expression")
        if not block.children or (last := block.children[-1]).kind.endswith("_STMT"):
            return self._statement(block)
        return f"{{ {self._contents(block.children[:-1])} {self._expressions.value(last)}; }}"

    def _statement(self, node: Node) -> str:
        if node.kind == "COMPOUND_STMT":
            return f"{{\n{self._block(node)}\n}}"
        if node.kind in LOOPS:
            return self._loop(node)
        if node.kind in ("IF_STMT", "SWITCH_STMT"):
            return self._choice(node)
        if node.kind in _LABELS:
            return self._labelled(node)
        if node.kind == "DECL_STMT":
            return self._declaration(node)
        if node.kind == "RETURN_STMT":
            return self._return(node)
        if node.kind == "ASM_STMT":
            return self._assembly(node)
        if node.kind in (*_JUMPS, "NULL_STMT"):
            return node.code + ";"
        if node.kind == "UNEXPOSED_STMT" and len(node.children) == 1:  # it has an attribute, such as fallthrough
            return self._statement(node.children[0])
        if node.kind.endswith("_STMT"):
            raise node.refusal("the tracer cannot follow this kind of statement")
        return self._expressions.discarded(node) + ";"

    def _in_own_region(self, node: Node, *, branch: bool, first: str = "") -> str:
        with self._probes.inner_region(branch=branch) as enter:
            return f"{{ {first}{enter}; {self._statement(node)} }}"

    def _assembly(self, node: Node) -> str:
        note_assembly(node, self._kernel)
        if any(self._expressions.place_of(operand) and not is_plain_input(node, operand) for operand in node.children):
            raise node.refusal("the tracer cannot follow assembly that has its result in memory")
        return splice(node, sorted(node.children, key=lambda operand: operand.start), self._expressions.value) + ";"

    def _choice(self, node: Node) -> str:
        condition, *arms = node.children
        head = f"{'if' if node.kind == 'IF_STMT' else 'switch'} ({self._expressions.value(condition)}) "
        return head + " else ".join(self._in_own_region(arm, branch=True) for arm in arms)

    def _labelled(self, node: Node) -> str:
        statement = node.children[-1]
        label = node.source.text[node.start : statement.start]
        if node.kind == "LABEL_STMT":
            label += f"{self._probes.key} += 1u << 16; "  # a goto can make a loop
        return f"{label}{self._probes.open_region(branch=True)}; {self._statement(statement)}"

    def _declaration(self, node: Node) -> str:
        """Array sizes, and the values of variables in constant memory, must stay constant expressions."""
        variables = node.of_kind("VAR_DECL")
        values = [value for variable in variables if not variable.type.space and (value := variable.initializer)]
        in_memory = [variable for variable in variables if variable.declared_at in self._roots]
        registrations = [variable_registration(variable, self._roots[variable.declared_at]) for variable in in_memory]
        return " ".join([splice(node, values, self._expressions.value), *registrations])

    def _return(self, node: Node) -> str:
        value = "".join(map(self._expressions.value, node.children))
        if not self._entry:
            return f"return {value};"
        return f"{value}; goto {'_tr_late' if node.start > self._last_barrier else '_tr_end'};"

    def _loop(self, loop: Node) -> str:
        expressions, probes = self._expressions, self._probes
        start, condition, step, body = loop_parts(loop)
        probes.current.holds_loop = True
        outer_key, key = probes.key, f"_tr_key_{loop.start}"
        opening = f"uint {key} = {probes.nested_key(loop)}; {self._statement(start) if start else ''}"
        probes.key, first_site = key, len(self._kernel.sites)
        with probes.in_loop(loop.start, varying(loop)):
            test, advance = (expressions.in_own_region(one, branch=False) if one else "" for one in (condition, step))
            body_region = len(self._kernel.regions)
            block = self._in_own_region(body, branch=False, first=f"++{key}; ")
        self._note_loop(loop, body_region)
        probes.key = outer_key
        if not step and self._polls_global_memory(first_site):
            self._kernel.waits.append(loop.location)
            iterations = f"{key} - {probes.nested_key(loop)}"
            block = f"{{ if (_tr_gives_up(_tr, {len(self._kernel.waits) - 1}, {iterations})) break; {block} }}"
        code = f"do {block} while ({test});" if loop.kind == "DO_STMT" else f"for (; {test}; {advance}) {block}"
        pragma = "#pragma unroll 1\n" * (len(self._kernel.sites) > first_site)  # copies of accessors build slowly
        return f"{{ {opening}\n{pragma}{code} }}"

    def _note_loop(self, loop: Node, body: int) -> None:
        entry, chain = self._probes.region, self._chains.of(loop)
        assert entry is not None
        self._kernel.regions[body].is_loop_body = True
        waits = any(node.kind == "CALL_EXPR" and node.name.endswith("barrier") for node in loop.walk())
        self._kernel.loops[loop.start] = TracedLoop(loop.location, entry, body, unrolling(loop), waits, *chain)

    def _polls_global_memory(self, first_site: int) -> bool:
        return any(site.space == "global" and site.volatile for site in self._kernel.sites[first_site:])


def _may_synchronise(node: Node) -> bool:
    return node.kind == "CALL_EXPR" and (node.is_defined or node.name.endswith(("barrier", "wait_group_events")))


def _jumps_out(statement: Node, jumps: frozenset[str] = _JUMPS) -> bool:
    """Whether the code after this statement may run more or less often than the code before it."""
    if statement.kind in LOOPS:
        jumps -= {"BREAK_STMT", "CONTINUE_STMT"}
    elif statement.kind == "SWITCH_STMT":
        jumps -= {"BREAK_STMT"}
    nested = (child for child in statement.children if child.kind.endswith("_STMT"))
    return statement.kind in jumps or any(_jumps_out(child, jumps) for child in nested)
