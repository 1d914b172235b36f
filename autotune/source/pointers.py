"""Follow a pointer to everything that is read or written through it. What cannot be followed may do both."""

import re
from collections import defaultdict
from collections.abc import Iterator

from autotune.source.syntax import POINTER_CONVERSIONS, Node

READS, WRITES, BOTH = frozenset({"read"}), frozenset({"write"}), frozenset({"read", "write"})
_RETURNED = "returned"
# What a built-in does through its first argument, and through any later one.
_BUILT_INS = {
    r"vloada?(_half)?\d*|printf|atomic_load(_explicit)?|intel_sub_group_block_read\w*": (READS, READS),
    r"vstorea?(_half)?\d*(_rt[ezpn])?|fract|frexp|lgamma_r|modf|remquo|sincos": (WRITES, WRITES),
    r"atomic_(init|store(_explicit)?)|intel_sub_group_block_write\w*": (WRITES, WRITES),
    r"async_work_group(_strided)?_copy": (WRITES, READS),
    r"prefetch|get_fence": (frozenset[str](), frozenset[str]()),
}
_TESTS = ("==", "!=", "<", ">", "<=", ">=", "&&", "||", "!")
_DISCARDING = (
    "COMPOUND_STMT",
    "IF_STMT",
    "FOR_STMT",
    "WHILE_STMT",
    "DO_STMT",
    "CASE_STMT",
    "DEFAULT_STMT",
    "LABEL_STMT",
)

_Step = Node | str  # another expression that holds the pointer, or something done through it


def built_in_access(function: str, position: int) -> frozenset[str]:
    known = (kinds for pattern, kinds in _BUILT_INS.items() if re.fullmatch(pattern, function))
    return next(known, (BOTH, BOTH))[position > 0]


class PointerFlow:
    """The order of statements is ignored: a variable that ever holds the pointer always may."""

    def __init__(self, functions: list[Node]) -> None:
        self._functions = functions
        self._parents = {child: node for function in functions for node in function.walk() for child in node.children}
        self._variables = {node.declared_at: node for node in self._parents if node.kind in ("VAR_DECL", "PARM_DECL")}
        self._uses: dict[int | None, list[Node]] = defaultdict(list)
        for node in self._parents:
            if node.kind == "DECL_REF_EXPR":
                self._uses[node.declared_at].append(node)
        self._known: dict[Node, frozenset[str]] = {}

    def accesses(self, parameter: Node) -> frozenset[str]:
        """For a helper's parameter, this also says whether the helper returns it."""
        if parameter not in self._known:
            self._known[parameter] = BOTH | {_RETURNED}  # for a function that calls itself
            self._known[parameter] = self._follow(parameter)
        return self._known[parameter]

    def _follow(self, parameter: Node) -> frozenset[str]:
        seen = set[_Step]()
        pending: list[_Step] = [parameter]
        while pending:
            if (step := pending.pop()) not in seen:
                seen.add(step)
                pending += self._after(step) if isinstance(step, Node) else ()
        # Its distance from another pointer could lead from that one back to it.
        users = (self._parents[step] for step in seen if isinstance(step, Node))
        escapes = any(_is_distance(user) and not seen.issuperset(user.children) for user in users)
        return frozenset(step for step in seen if isinstance(step, str)) | (BOTH if escapes else set())

    def _after(self, pointer: Node) -> Iterator[_Step]:
        user = self._parents[pointer]
        if pointer.kind in ("VAR_DECL", "PARM_DECL"):
            yield from self._uses[pointer.declared_at]
        elif _dereferences(user):
            yield from self._through(user)
        elif user.kind == "CALL_EXPR":
            yield from self._passed(user, user.children.index(pointer) - 1)
        elif user.kind == "RETURN_STMT":
            yield _RETURNED
        elif user.kind == "BINARY_OPERATOR" and user.operator == "=":
            yield from self._assigned(user) if pointer is user.children[1] else ()
        elif not self._drops(user, pointer):
            yield from [user] if _carries(user) else BOTH

    def _drops(self, user: Node, pointer: Node) -> bool:
        """Whether it only tests or discards the pointer."""
        if user.kind in _DISCARDING:
            return self._parents[user].kind != "StmtExpr"
        if user.kind == "CONDITIONAL_OPERATOR" or (user.kind, user.operator) == ("BINARY_OPERATOR", ","):
            return pointer is user.children[0]
        if user.kind in ("BINARY_OPERATOR", "UNARY_OPERATOR"):
            return user.operator in _TESTS or _is_distance(user)
        return user.type.name == "bool" or (user.kind == "CSTYLE_CAST_EXPR" and user.type.family == "other")

    def _assigned(self, assignment: Node) -> Iterator[_Step]:
        target = assignment.children[0].bare
        if target.kind == "DECL_REF_EXPR" and target.declared_at in self._variables:
            yield from (assignment, self._variables[target.declared_at])
        else:
            yield from BOTH

    def _passed(self, call: Node, position: int) -> Iterator[_Step]:
        overloads = [function.of_kind("PARM_DECL") for function in self._functions if function.name == call.name]
        for parameters in overloads:
            kinds = self.accesses(parameters[position]) if position < len(parameters) else BOTH
            yield from (call if kind == _RETURNED else kind for kind in kinds)
        if not overloads:
            yield from [call] if call.name in POINTER_CONVERSIONS else built_in_access(call.name, position)

    def _through(self, place: Node) -> Iterator[_Step]:
        """What is done with an element, or with one of its fields or lanes."""
        user = self._parents[place]
        while place.type.family != "array" and _selects_from(user, place):
            place, user = user, self._parents[user]
        if place.type.family == "array":
            yield place
        elif user.kind == "UNARY_OPERATOR" and user.operator == "&":
            yield user
        elif user.kind == "BINARY_OPERATOR" and user.operator == "=" and place is user.children[0]:
            yield from WRITES
        else:
            yield from READS if user.bare is not user else BOTH  # a load is an implicit cast


def _dereferences(user: Node) -> bool:
    is_star = user.kind == "UNARY_OPERATOR" and user.operator == "*"
    return is_star or user.is_swizzle or user.kind in ("ARRAY_SUBSCRIPT_EXPR", "MEMBER_REF_EXPR")


def _selects_from(user: Node, place: Node) -> bool:
    is_part = user.is_swizzle or user.kind in ("PAREN_EXPR", "MEMBER_REF_EXPR", "ARRAY_SUBSCRIPT_EXPR")
    return is_part and place is user.children[0]


def _is_distance(node: Node) -> bool:
    return node.kind == "BINARY_OPERATOR" and node.operator == "-" and node.type.is_number


def _carries(user: Node) -> bool:
    """Whether its value is the pointer, perhaps moved or under another type."""
    if user.kind == "UNARY_OPERATOR":
        return user.operator in ("++", "--")
    if user.kind == "VAR_DECL":
        return user.type.family == "pointer"
    kinds = ("CSTYLE_CAST_EXPR", "BINARY_OPERATOR", "COMPOUND_ASSIGNMENT_OPERATOR", "CONDITIONAL_OPERATOR")
    return user.type.family in ("pointer", "array") and (user.kind in kinds or user.bare is not user)
