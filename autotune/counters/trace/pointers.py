"""Which memory objects a pointer may come from, so that a stray access into a neighbour is still stray."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from autotune.counters.trace.syntax import Node, passed_arguments

ANYWHERE = -1


class Origins:
    """Follows every assignment and call, in any order. A pointer that it cannot follow may point ANYWHERE."""

    def __init__(self, functions: list[Node], roots: Mapping[int | None, int]) -> None:
        """`roots` gives the object behind each pointer argument and variable in memory, by declaration."""
        self._variables: defaultdict[int | None, set[int]] = defaultdict(set)
        self._variables.update({declaration: {index} for declaration, index in roots.items()})
        flows = [flow for function in functions for node in function.walk() for flow in _flows(node, functions)]
        while any([self._spread(variable, value) for variable, value in flows]):  # noqa: C419  (no short circuit)
            pass

    def of_pointer(self, node: Node) -> set[int]:
        node = node.bare
        if node.type.family == "array":
            return self.of_place(node)
        if node.kind == "DECL_REF_EXPR" and node.type.space is None:
            return self._variables[node.declared_at]
        if node.kind == "UNARY_OPERATOR" and node.operator == "&":
            return self.of_place(node.children[0])
        if node.constant:
            return set()
        operands = [child for child in node.children if child.type.family == "pointer"]
        if operands and node.operator != "*" and node.kind.endswith(("_OPERATOR", "CAST_EXPR")):
            return set().union(*map(self.of_pointer, operands))
        return {ANYWHERE}

    def of_place(self, node: Node) -> set[int]:
        """The objects that may hold this lvalue."""
        node = node.bare
        if node.kind == "DECL_REF_EXPR" and node.type.space:
            return self._variables[node.declared_at]
        if pointers := [child for child in node.children if child.type.family == "pointer"]:
            return self.of_pointer(pointers[0])
        return self.of_place(node.children[0]) if node.children else {ANYWHERE}

    def _spread(self, variable: int | None, value: Node | None) -> bool:
        new = (self.of_pointer(value) if value else {ANYWHERE}) - self._variables[variable]
        self._variables[variable] |= new
        return bool(new)


def _flows(node: Node, functions: list[Node]) -> Iterator[tuple[int | None, Node | None]]:
    """The pointer variables that this node sets, each with its value or None if that is unknown."""
    if node.kind == "VAR_DECL" and node.type.family == "pointer" and node.initializer:
        yield node.declared_at, node.initializer
    elif node.kind == "CALL_EXPR":
        yield from (
            (name, value) for name, value in passed_arguments(node, functions) if value.type.family == "pointer"
        )
    elif node.kind in ("BINARY_OPERATOR", "UNARY_OPERATOR") and node.operator in ("=", "&"):
        target = node.children[0].bare
        if target.kind == "DECL_REF_EXPR" and target.type.family == "pointer":
            yield target.declared_at, node.children[1] if node.operator == "=" else None
