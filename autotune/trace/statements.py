"""Rewrite statements: cut them into regions, and number the iterations of loops."""

from collections.abc import Mapping

from autotune.source.syntax import Node
from autotune.trace.expressions import ExpressionRewriter, splice
from autotune.trace.sites import KernelMap

_LOOPS = ("FOR_STMT", "WHILE_STMT", "DO_STMT")
_LABELS = ("CASE_STMT", "DEFAULT_STMT", "LABEL_STMT")
_JUMPS = frozenset({"RETURN_STMT", "GOTO_STMT", "LABEL_STMT", "BREAK_STMT", "CONTINUE_STMT"})


def registration(variable: Node, index: int) -> str:
    return f"_tr->base[{index}] = (size_t)&{variable.name}; _tr->size[{index}] = sizeof({variable.name});"


class StatementRewriter:
    """Rewrites one function's body."""

    def __init__(
        self, kernel: KernelMap, expressions: ExpressionRewriter, roots: Mapping[int | None, int], entry: bool
    ) -> None:
        self._kernel, self._expressions, self._roots, self._entry = kernel, expressions, roots, entry

    def contents(self, block: Node) -> str:
        """What lies between a block's braces."""
        pieces = []
        for statement in block.children:
            pieces.append(self._statement(statement))
            if statement is not block.children[-1] and _jumps_out(statement):
                pieces.append(self._expressions.open_region(branch=True) + ";")
        return "\n".join(pieces)

    def _statement(self, node: Node) -> str:
        if node.kind == "COMPOUND_STMT":
            return f"{{\n{self.contents(node)}\n}}"
        if node.kind in _LOOPS:
            return self._loop(node)
        if node.kind in ("IF_STMT", "SWITCH_STMT"):
            return self._choice(node)
        if node.kind in _LABELS:
            return self._labelled(node)
        if node.kind == "DECL_STMT":
            return self._declaration(node)
        if node.kind == "RETURN_STMT":
            return self._return(node)
        if node.kind in (*_JUMPS, "NULL_STMT", "ASM_STMT"):
            return node.code + ";"
        if node.kind.endswith("_STMT"):
            raise node.refusal("the tracer cannot follow this kind of statement")
        return self._expressions.discarded(node) + ";"

    def _in_own_region(self, node: Node, *, branch: bool, first: str = "") -> str:
        outer = self._expressions.region
        code = f"{{ {first}{self._expressions.open_region(branch=branch)}; {self._statement(node)} }}"
        self._expressions.region = outer
        return code

    def _choice(self, node: Node) -> str:
        condition, *arms = node.children
        head = f"{'if' if node.kind == 'IF_STMT' else 'switch'} ({self._expressions.value(condition)}) "
        return head + " else ".join(self._in_own_region(arm, branch=True) for arm in arms)

    def _labelled(self, node: Node) -> str:
        statement = node.children[-1]
        label = node.source.text[node.start : statement.start]
        if node.kind == "LABEL_STMT":
            label += f"{self._expressions.key} += 1u << 16; "  # a goto can make a loop
        return f"{label}{self._expressions.open_region(branch=True)}; {self._statement(statement)}"

    def _declaration(self, node: Node) -> str:
        """Array sizes, and the values of variables in constant memory, must stay constant expressions."""
        variables = node.of_kind("VAR_DECL")
        values = [value for variable in variables if not variable.type.space and (value := variable.initializer)]
        in_memory = [variable for variable in variables if variable.type.space]
        registrations = [registration(variable, self._roots[variable.declared_at]) for variable in in_memory]
        return " ".join([splice(node, values, self._expressions.value), *registrations])

    def _return(self, node: Node) -> str:
        value = "".join(map(self._expressions.value, node.children))
        return f"{value}; goto _tr_end;" if self._entry else f"return {value};"

    def _loop(self, loop: Node) -> str:
        expressions = self._expressions
        start, condition, step, body = _loop_parts(loop)
        if expressions.region is not None:
            self._kernel.regions[expressions.region].holds_loop = True
        outer_key, key = expressions.key, f"_tr_key_{loop.start}"
        opening = f"uint {key} = {expressions.nested_key(loop)}; {self._statement(start) if start else ''}"
        expressions.key, first_site = key, len(self._kernel.sites)
        test, advance = (expressions.in_own_region(part, branch=False) if part else "" for part in (condition, step))
        block = self._in_own_region(body, branch=False, first=f"++{key}; ")
        expressions.key = outer_key
        if not step and self._polls_global_memory(first_site):
            self._kernel.waits.append(loop.location)
            iterations = f"{key} - {expressions.nested_key(loop)}"
            block = f"{{ if (_tr_gives_up(_tr, {len(self._kernel.waits) - 1}, {iterations})) break; {block} }}"
        code = f"do {block} while ({test});" if loop.kind == "DO_STMT" else f"for (; {test}; {advance}) {block}"
        pragma = (
            "#pragma unroll 1\n" if len(self._kernel.sites) > first_site else ""
        )  # copies of accessors build slowly
        return f"{{ {opening}\n{pragma}{code} }}"

    def _polls_global_memory(self, first_site: int) -> bool:
        return any(site.space == "global" and site.volatile for site in self._kernel.sites[first_site:])


def _loop_parts(loop: Node) -> tuple[Node | None, Node | None, Node | None, Node]:
    """The start, condition, step and body. libclang leaves out the missing parts, so semicolons tell which remain."""
    if loop.kind == "DO_STMT":
        return None, loop.children[1], None, loop.children[0]
    *header, body = loop.children
    if loop.kind == "WHILE_STMT":
        return None, header[0], None, body
    parts = {loop.source.text.count(";", loop.start, part.start): part for part in header}
    return parts.get(0), parts.get(1), parts.get(2), body


def _jumps_out(statement: Node, jumps: frozenset[str] = _JUMPS) -> bool:
    """Whether the code after this statement may run more or less often than the code before it."""
    if statement.kind in _LOOPS:
        jumps -= {"BREAK_STMT", "CONTINUE_STMT"}
    elif statement.kind == "SWITCH_STMT":
        jumps -= {"BREAK_STMT"}
    nested = (child for child in statement.children if child.kind.endswith("_STMT"))
    return statement.kind in jumps or any(_jumps_out(child, jumps) for child in nested)
