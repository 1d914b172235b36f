"""Accesses to private arrays at an index that no compiler can know. Registers have no index, so these go to memory."""

from collections.abc import Iterator

from autotune.counters.trace.syntax import Node, passed_arguments

_POSITIONS = ("get_global_id", "get_local_id", "get_group_id")


class RunTimeValues:
    """What depends on the kernel's arguments or the work-item's position, through assignments and calls.

    A loop may be unrolled, so a counter that starts and steps by constants is not such a value.
    """

    def __init__(self, functions: list[Node]) -> None:
        """The kernel comes first."""
        self._variables = {parameter.declared_at for parameter in functions[0].of_kind("PARM_DECL")}
        flows = [flow for function in functions for node in function.walk() for flow in _flows(node, functions)]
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


def _flows(node: Node, functions: list[Node]) -> Iterator[tuple[int | None, Node]]:
    """The variables that this node sets, each with what its value depends on."""
    if node.kind == "VAR_DECL" and node.initializer:
        yield node.declared_at, node.initializer
    elif node.kind == "CALL_EXPR":
        yield from passed_arguments(node, functions)
    elif _assigns(node) and (target := node.children[0].bare).kind == "DECL_REF_EXPR":
        yield target.declared_at, node.children[1]


def _assigns(node: Node) -> bool:
    return node.kind == "COMPOUND_ASSIGNMENT_OPERATOR" or (node.kind == "BINARY_OPERATOR" and node.operator == "=")
