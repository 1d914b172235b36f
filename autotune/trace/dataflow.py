"""Follow values through assignments and calls.

Where a pointer comes from says when an access is stray, even into a neighbouring buffer. An index that no compiler can
know puts a private array in memory, since registers have no index.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from autotune.source.syntax import Node, passed_arguments

ANYWHERE = -1
_POSITIONS = ("get_global_id", "get_local_id", "get_group_id")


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


class RunTimeValues:
    """What depends on the kernel's arguments or the work-item's position, through assignments and calls.

    A loop may be unrolled, so a counter that starts and steps by constants is not such a value.
    """

    def __init__(self, functions: list[Node]) -> None:
        """The kernel comes first."""
        self._variables = {parameter.declared_at for parameter in functions[0].of_kind("PARM_DECL")}
        flows = [flow for function in functions for node in function.walk() for flow in _value_flows(node, functions)]
        while new := {name for name, value in flows if name not in self._variables and self._holds_one(value)}:
            self._variables |= new

    def index_private_array(self, node: Node) -> bool:
        """Whether the node is such an access. `a[i][j]` is one, not two."""
        if node.kind != "ARRAY_SUBSCRIPT_EXPR" or node.type.space or node.type.family == "array":
            return False
        while node.kind == "ARRAY_SUBSCRIPT_EXPR" and node.children[0].bare.type.family == "array":
            if self._holds_one(node.children[1]):
                return True
            node = node.children[0].bare
        return False

    def _holds_one(self, node: Node) -> bool:
        if node.kind == "DECL_REF_EXPR":
            return node.declared_at in self._variables
        if node.kind == "CONDITIONAL_OPERATOR" and node.children[0].constant:  # as in `PARAMETER ? i : 0`
            condition, if_true, if_false = node.children
            if (literal := condition.bare.code).isdigit():
                return self._holds_one(if_true if int(literal) else if_false)
            return self._holds_one(if_true) and self._holds_one(if_false)
        return (node.kind == "CALL_EXPR" and node.name in _POSITIONS) or any(map(self._holds_one, node.children))


def _value_flows(node: Node, functions: list[Node]) -> Iterator[tuple[int | None, Node]]:
    """The variables that this node sets, each with what its value depends on."""
    if node.kind == "VAR_DECL" and node.initializer:
        yield node.declared_at, node.initializer
    elif node.kind == "CALL_EXPR":
        yield from passed_arguments(node, functions)
    elif _assigns(node) and (target := node.children[0].bare).kind == "DECL_REF_EXPR":
        yield target.declared_at, node.children[1]


def _assigns(node: Node) -> bool:
    return node.kind == "COMPOUND_ASSIGNMENT_OPERATOR" or (node.kind == "BINARY_OPERATOR" and node.operator == "=")
