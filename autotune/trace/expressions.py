"""Rewrite expressions: count their arithmetic, and send their memory accesses through accessors."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace

from autotune.source.datatypes import DataType
from autotune.source.syntax import Node
from autotune.trace.accessors import Accessor
from autotune.trace.dataflow import ANYWHERE, Origins, RunTimeValues
from autotune.trace.operations import BuiltinAccess, Place, builtin_access, builtin_counts, operator_counts, place_of
from autotune.trace.sites import KernelMap, Operation, Region, Site

KERNEL_KEY = "0u"
_GRID_FUNCTIONS = ("get_group_id", "get_num_groups", "get_global_id", "get_global_size")
_BARRIERS = ("barrier", "work_group_barrier")
_KEY_MIXER = "0x9E3779B1u"  # odd and large, so that different nests of iterations get different keys


def splice(node: Node, children: Iterable[Node], rewrite: Callable[[Node], str]) -> str:
    """The node's code with those children rewritten."""
    text, position, pieces = node.source.text, node.start, []
    for child in children:
        if position <= child.start < child.end <= node.end:
            pieces += [text[position : child.start], rewrite(child)]
            position = child.end
    return "".join([*pieces, text[position : node.end]])


def _short_circuits(node: Node) -> bool:
    """On vectors, these operators evaluate every operand."""
    condition = node.children[0] if node.operator == "?" else node
    return node.operator in ("?", "&&", "||") and condition.type.lanes == 1


def _lane_type(operation: Operation, result: DataType, target: DataType) -> DataType | None:
    """Halves cannot be read one by one on every device."""
    return target.lane if operation == "load" and result.lanes > 1 and not target.name.startswith("half") else None


class ExpressionRewriter:
    def __init__(self, kernel: KernelMap, origins: Origins, run_time: RunTimeValues, helpers: Collection[str]) -> None:
        self._kernel, self._origins, self._run_time, self._helpers = kernel, origins, run_time, helpers
        self.accessors: dict[Accessor, str] = {}
        self.region: int | None = None
        self.key = KERNEL_KEY  # C code for a number that identifies the calls and loop iterations in progress
        self._unused: Node | None = None

    def open_region(self, *, branch: bool) -> str:
        """Start a region, and give the expression that counts a run of it."""
        self._kernel.regions.append(Region(self.region, repeats=self.key != KERNEL_KEY, branch=branch))
        self.region = len(self._kernel.regions) - 1
        return f"_TR_ENTER_{self.region}({self.key})"

    def nested_key(self, node: Node) -> str:
        return f"({self.key} * {_KEY_MIXER} + {node.start}u)"

    def in_own_region(self, node: Node, *, branch: bool) -> str:
        if node.constant:
            return node.code
        outer = self.region
        code = f"({self.open_region(branch=branch)}, {self.value(node)})"
        self.region = outer
        return code

    def discarded(self, node: Node) -> str:
        self._unused = node.bare
        return self.value(node)

    def value(self, node: Node) -> str:
        if node.constant:
            return node.code
        if place := place_of(node):
            return self._access(node, place, "load", "{}")
        if self._run_time.index_private_array(node):
            self._count(node, {"indexed_private_accesses": 1})
        if node.kind == "CALL_EXPR":
            return self._call(node)
        if node.kind.endswith("_OPERATOR"):
            return self._operator(node)
        if node.type.family == "array":
            return self._address(node)
        if node.kind == "StmtExpr":
            raise node.refusal("the tracer cannot follow statements inside an expression")
        return splice(node, node.children, self.value)

    def _address(self, node: Node) -> str:
        """Rewrite what it takes to find an lvalue, without reading the lvalue itself."""
        if node.kind == "CALL_EXPR":  # as in f(x).array
            return self._call(node)
        is_member = node.kind == "MEMBER_REF_EXPR" and node.operator.startswith(".")
        return splice(node, node.children, self._address if is_member or node.kind == "PAREN_EXPR" else self.value)

    def _operator(self, node: Node) -> str:
        first, operator = node.children[0], node.operator
        if node.kind != "CONDITIONAL_OPERATOR":
            self._count(node, operator_counts(node))
        if node.kind == "UNARY_OPERATOR" and operator == "&":
            return splice(node, [first], self._address)
        if (operator in ("=", "++", "--") or node.kind == "COMPOUND_ASSIGNMENT_OPERATOR") and (
            place := place_of(first)
        ):
            return self._assignment(node, place)
        if _short_circuits(node):
            return splice(
                node, node.children, lambda c: self.value(c) if c is first else self.in_own_region(c, branch=True)
            )
        return splice(node, node.children, self.value)

    def _assignment(self, node: Node, place: Place) -> str:
        target, *operands = node.children
        if operands:
            template = f"{{}} {node.operator} a1"
        else:
            template = "{}" + node.operator if target.start == node.start else node.operator + "{}"
        return self._access(target, place, "store" if node.operator == "=" else "update", template, *operands)

    def _access(self, node: Node, place: Place, operation: Operation, template: str, *operands: Node) -> str:
        """`template` is the access as C, with {} for the lvalue."""
        origins = self._origins.of_pointer if place.indirect else self._origins.of_place
        accessor = Accessor(
            result=node.type,
            parameters=(place.type.pointer, *(operand.type.name for operand in operands)),
            address="a0",
            action=template.format(f"(*a0){place.selector}"),
            shape=place.shape(operation),
            objects=self._objects(node, origins(place.whole), place.type),
            value_type=place.type.name,
            old_value="*a0",
            change=template.format(f"now{place.selector}"),
            lane_type=None if place.selector else _lane_type(operation, node.type, place.type),
        )
        pointer = self.value(place.whole) if place.indirect else f"&({self._address(place.whole)})"
        return self._site(node, operation, place.type, accessor, [pointer, *map(self.value, operands)])

    def _call(self, call: Node) -> str:
        arguments = [self.value(argument) for argument in call.children[1:]]
        if call.name in self._helpers:
            return f"{call.name}({', '.join(['_tr', self.nested_key(call), *arguments])})"
        self._kernel.builtins.add(call.name)
        self._count(call, builtin_counts(call))
        if access := builtin_access(call):
            return self._builtin_access(call, access, arguments)
        if call.name in _GRID_FUNCTIONS:
            return f"_tr_{call.name}(_tr, {arguments[0]})"
        if call.name in _BARRIERS:
            self._count(call, {"barriers": 1})
            return f"(_tr->time += 1UL << 32, {call.name}({arguments[0]}))"
        return f"{call.name}({', '.join(arguments)})"

    def _builtin_access(self, call: Node, access: BuiltinAccess, arguments: list[str]) -> str:
        target = access.pointer.type.target
        assert target
        accessor = Accessor(
            result=call.type,
            parameters=tuple(argument.type.name for argument in call.children[1:]),
            address=access.address,
            action=f"{call.name}({', '.join(f'a{index}' for index in range(len(arguments)))})",
            shape=access.shape,
            objects=self._objects(call, self._origins.of_pointer(access.pointer), target),
            lane_type=_lane_type(access.operation, call.type, target),
        )
        if access.old_value:
            accessor = replace(
                accessor, value_type=accessor.parameters[0], old_value=access.old_value, change="now = a0"
            )
        self._kernel.reads_atomics |= access.operation == "atomic" and call is not self._unused
        return self._site(call, access.operation, target, accessor, arguments)

    def _objects(self, node: Node, origins: set[int], target: DataType) -> tuple[int, ...]:
        in_space = [index for index, candidate in enumerate(self._kernel.objects) if candidate.space == target.space]
        if not in_space:
            raise node.refusal(f"the tracer cannot tell what {node.code} points into")
        known = [index for index in in_space if index in origins]
        return tuple(in_space if ANYWHERE in origins or not known else known)

    def _site(
        self, node: Node, operation: Operation, target: DataType, accessor: Accessor, arguments: list[str]
    ) -> str:
        assert target.space and self.region is not None
        number, code = len(self._kernel.sites), " ".join(node.code.split())
        self._kernel.regions[self.region].sites.append(number)
        self._kernel.sites.append(
            Site(
                node.location,
                code,
                target.space,
                operation,
                accessor.shape,
                accessor.objects,
                self.region,
                target.volatile,
            )
        )
        if target.space != "local":
            accessor = replace(accessor, marks={"load": (False,), "store": (True,)}.get(operation, (False, True)))
        name = self.accessors.setdefault(accessor, f"_tr_access_{len(self.accessors)}")
        return f"{name}(_tr, {number}, {self.region}, {', '.join(arguments)})"

    def _count(self, node: Node, counts: Mapping[str, int]) -> None:
        assert self.region is not None
        location = node.source.location(node.children[0].end - 1)  # of the operator, in a statement of many lines
        self._kernel.regions[self.region].tally.update({(location, name): n for name, n in counts.items() if n})
