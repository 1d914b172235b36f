"""Follow values through assignments and calls.

Where a pointer comes from says when an access is stray, even into a neighbouring buffer. An index that no compiler can
know puts a private array in memory, since registers have no index.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from autotune.source.datatypes import AddressSpace
from autotune.source.syntax import POINTER_CONVERSIONS, Node, loop_parts, passed_arguments
from autotune.trace.loops import changed_in

UNTRACKED = -1  # private memory, or a string literal
_POSITION = re.compile(r"get_\w+_id")


def is_tracked(origins: Collection[int]) -> bool:
    return any(origin != UNTRACKED for origin in origins)


class Origins:
    """Follows every assignment and call, in any order. A pointer that it cannot follow may point into any object."""

    def __init__(self, functions: list[Node], roots: Mapping[int | None, int], spaces: Sequence[AddressSpace]) -> None:
        """`roots` gives the object behind each pointer argument and variable in memory, by declaration.

        `spaces` has each object's space. The kernel is the first function.
        """
        self._roots, self._spaces = roots, spaces
        self._variables: defaultdict[int | None, set[int]] = defaultdict(set)
        for position, parameter in enumerate(functions[0].of_kind("PARM_DECL")):
            is_pointer = parameter.declared_at in roots
            self._variables[parameter.declared_at] = {roots[parameter.declared_at] if is_pointer else position}
        flows = [flow for function in functions for node in function.walk() for flow in _flows(node, functions)]
        while any([self._spread(variable, value) for variable, value in flows]):  # noqa: C419  (no short circuit)
            pass

    def of_image(self, node: Node) -> set[int]:
        """The places among the kernel's arguments of those that it may be."""
        return self._variables[node.bare.declared_at]

    def of_pointer(self, node: Node) -> set[int]:
        """The objects that it may point into."""
        return self._of_pointer(node) or self._anywhere(_space_pointed_to(node))

    def of_place(self, node: Node) -> set[int]:
        """The objects that may hold this lvalue."""
        return self._of_place(node) or self._anywhere(node.type.space)

    def _anywhere(self, space: AddressSpace | None) -> set[int]:
        spaces = ("global", "local") if space == "generic" else (space,)
        objects = {index for index, own in enumerate(self._spaces) if own in spaces}
        return objects if objects and space != "generic" else objects | {UNTRACKED}

    def _of_pointer(self, node: Node) -> set[int]:
        node = node.bare
        if node.type.family == "array":
            return self._of_place(node)
        if node.type.family != "pointer":
            return set()  # a null
        space = _space_pointed_to(node)
        anywhere, sources = self._anywhere(space), self._sources(node)
        return anywhere if sources is None or not space else sources & (anywhere | _literals_in(space))

    def _sources(self, node: Node) -> set[int] | None:
        """None if they are unknown."""
        if node.kind == "DECL_REF_EXPR" and node.type.space is None:
            return self._variables[node.declared_at]
        if node.kind == "UNARY_OPERATOR" and node.operator == "&":
            return self._of_place(node.children[0])
        if node.constant:
            return set()
        if node.kind == "CALL_EXPR":
            return self._of_pointer(node.children[1]) if node.name in POINTER_CONVERSIONS else None
        operands = [child for child in node.children if child.type.family == "pointer"]
        if operands and node.operator != "*" and node.kind.endswith(("_OPERATOR", "CAST_EXPR")):
            return set().union(*map(self._of_pointer, operands))
        return None

    def _of_place(self, node: Node) -> set[int]:
        node = node.bare
        if node.kind in ("DECL_REF_EXPR", "STRING_LITERAL"):
            return {self._roots.get(node.declared_at, UNTRACKED) if node.type.space else UNTRACKED}
        if not node.type.space:
            return {UNTRACKED}
        if pointers := [child for child in node.children if child.type.family == "pointer"]:
            return self._of_pointer(pointers[0])
        return self._of_place(node.children[0]) if node.children else self._anywhere(node.type.space)

    def _spread(self, variable: int | None, value: Node) -> bool:
        """A variable that is its own value has had its address taken, and may be set to anything through that."""
        if value.type.family == "image":
            origins = self.of_image(value)
        elif value.kind == "DECL_REF_EXPR" and value.declared_at == variable:
            origins = self._anywhere(_space_pointed_to(value))
        else:
            origins = self._of_pointer(value)
        new = origins - self._variables[variable]
        self._variables[variable] |= new
        return bool(new)


def _space_pointed_to(pointer: Node) -> AddressSpace | None:
    return (pointer.type.target or pointer.type).space


def _literals_in(space: AddressSpace) -> set[int]:
    return {UNTRACKED} if space == "constant" else set()


def _flows(node: Node, functions: list[Node]) -> Iterator[tuple[int | None, Node]]:
    """The pointer variables and images that this node sets, each with its value."""
    if node.kind == "VAR_DECL" and node.type.family == "pointer" and node.initializer:
        yield node.declared_at, node.initializer
    elif node.kind == "CALL_EXPR":
        passed = passed_arguments(node, functions)
        yield from ((name, value) for name, value in passed if value.type.family in ("pointer", "image"))
    elif node.kind in ("BINARY_OPERATOR", "UNARY_OPERATOR") and node.operator in ("=", "&"):
        target = node.children[0].bare
        if target.kind == "DECL_REF_EXPR" and target.type.family == "pointer":
            yield target.declared_at, node.children[1] if node.operator == "=" else target


class RunTimeValues:
    """What depends on the kernel's arguments or the work-item's position, through assignments and calls.

    A loop may be unrolled, so a counter that starts, steps and stops by constants is not such a value.
    """

    def __init__(self, functions: list[Node]) -> None:
        """The kernel comes first."""
        self._variables = {parameter.declared_at for parameter in functions[0].of_kind("PARM_DECL")}
        flows = [flow for function in functions for node in function.walk() for flow in _value_flows(node, functions)]
        while new := {name for name, value in flows if name not in self._variables and self.holds_one(value)}:
            self._variables |= new

    def index_private_array(self, node: Node) -> bool:
        """Whether the node, which is no access to other memory, is such an access. `a[i][j]` is one, not two."""
        if node.kind != "ARRAY_SUBSCRIPT_EXPR" or node.type.family == "array":
            return False
        while node.kind == "ARRAY_SUBSCRIPT_EXPR" and node.children[0].bare.type.family == "array":
            if self.holds_one(node.children[1]):
                return True
            node = node.children[0].bare
        return False

    def holds_one(self, node: Node) -> bool:
        if node.kind == "DECL_REF_EXPR":
            return node.declared_at in self._variables
        if node.kind == "CONDITIONAL_OPERATOR" and node.children[0].constant:  # as in `PARAMETER ? i : 0`
            condition, if_true, if_false = node.children
            if (literal := condition.bare.code).isdigit():
                return self.holds_one(if_true if int(literal) else if_false)
            return self.holds_one(if_true) and self.holds_one(if_false)
        is_position = node.kind == "CALL_EXPR" and not node.is_defined and _POSITION.fullmatch(node.name)
        return bool(is_position) or any(map(self.holds_one, node.children))


def _value_flows(node: Node, functions: list[Node]) -> Iterator[tuple[int | None, Node]]:
    """The variables that this node sets, each with what its value depends on."""
    if node.kind == "VAR_DECL" and node.initializer:
        yield node.declared_at, node.initializer
    elif node.kind == "CALL_EXPR":
        yield from passed_arguments(node, functions)
    elif node.kind == "FOR_STMT":
        _, condition, step, _ = loop_parts(node)
        yield from ((counter, condition) for counter in changed_in(step)) if condition and step else ()
    elif node.assigns and (target := node.children[0].bare).kind == "DECL_REF_EXPR":
        yield target.declared_at, node.children[-1]
