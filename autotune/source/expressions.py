"""Work out a kernel's expressions on symbols, noting each access to memory."""

import functools
import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from autotune.source.datatypes import DataType
from autotune.source.footprint import GROUP_IDS, LOCAL_IDS, Footprint, Memory, Subscript, Touch
from autotune.source.pointers import BOTH, built_in_access
from autotune.source.polynomials import ONE, ZERO, Guards, Polynomial, Variable, of
from autotune.source.syntax import Node
from autotune.source.values import Address, Arithmetic, Symbolic, compared, either, implied, mixed, number, truth

_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_LANES = dict(zip("xyzw", "0123", strict=True))


@dataclass(frozen=True)
class Setting:
    """What a kernel is run with."""

    arguments: Mapping[str, Symbolic]
    macros: Collection[str]  # that stay names
    values: Mapping[str, int]  # typical ones, for every name
    local: Sequence[Polynomial]  # for three dimensions
    groups: Sequence[Polynomial]


class Expressions:
    def __init__(self, setting: Setting, call: Callable[[Node, list[Symbolic]], Symbolic | None]) -> None:
        """`call` runs a function of the source's own, and gives None for a built-in."""
        self.footprint = Footprint()
        self.variables: dict[int | None, Symbolic] = {}
        self.guards: Guards = ()
        self.loops: tuple[Variable, ...] = ()
        self.arithmetic = Arithmetic(setting.values, self.footprint.quotients)
        self._setting, self._call = setting, call

    def value(self, node: Node) -> Symbolic:
        node = node.bare
        if _is_in_memory(node):
            return self._load(self._place(node), node.type)
        if _is_member(node):
            whole = self.value(node.children[0])
            return whole.get(_member(node), mixed(whole)) if isinstance(whole, dict) else mixed(whole)
        match node.kind:
            case "CXX_BOOL_LITERAL_EXPR":
                return of(int(node.code == "true"))
            case "INTEGER_LITERAL":
                return self._literal(node)
            case "DECL_REF_EXPR":
                return self.variables.get(node.declared_at, mixed())
            case "CSTYLE_CAST_EXPR" | "COMPOUND_LITERAL_EXPR" if node.children:
                value = self.value(node.children[-1])
                return replace(value, width=ONE) if isinstance(value, Address) else value
            case "UNARY_OPERATOR":
                return self._unary(node)
            case "BINARY_OPERATOR" | "COMPOUND_ASSIGNMENT_OPERATOR":
                return self._binary(node)
            case "CONDITIONAL_OPERATOR":
                condition = self.value(node.children[0])
                return either([self._under(condition, at == 1, node.children[at]) for at in (1, 2)])
            case "CALL_EXPR":
                arguments = list(map(self.value, node.children[1:]))
                return self._built_in(node, arguments) if (own := self._call(node, arguments)) is None else own
            case "INIT_LIST_EXPR":
                names = [field.name for field in node.type.fields] or map(str, range(len(node.children)))
                return dict(zip(names, map(self.value, node.children), strict=False))
        return mixed(*map(self.value, node.children))

    def moved(self, address: Address, count: Polynomial, target: DataType | None) -> Address:
        if address.element_bytes:
            return address
        return replace(address, offset=address.offset + count * _bytes(target) * address.width, lengths=())

    def _literal(self, node: Node) -> Polynomial:
        [word, *_] = node.words(self._setting.macros) or [""]
        if word in self._setting.macros:
            return of(word)
        digits = re.match(r"(0[xX][\da-fA-F]+)|0([0-7]+)|\d+", node.code)
        return of(int(digits[0], 16 if digits[1] else 8 if digits[2] else 10)) if digits else mixed()

    def _under(self, condition: Symbolic, outcome: bool, node: Node) -> tuple[Symbolic, Guards]:
        outer, self.guards = self.guards, (*self.guards, *implied(condition, outcome))
        case = self.value(node), self.guards
        self.guards = outer
        return case

    def _unary(self, node: Node) -> Symbolic:
        [operand] = node.children
        if node.operator == "&":
            return self._place(operand.bare) if _is_in_memory(operand.bare) else self._escaped(operand.bare)
        if node.operator in ("++", "--"):
            before, after = self._assign(operand.bare, node.operator[0], ONE)
            return before if operand.start == node.start else after
        value = number(self.value(operand))
        if node.operator == "!":
            return truth(implied(value, False), implied(value, True), value)
        return -value if node.operator == "-" else value if node.operator == "+" else mixed(value)

    def _binary(self, node: Node) -> Symbolic:
        (first, second), operator = node.children, node.operator
        if operator.endswith("=") and operator not in _COMPARISONS:
            return self._assign(first.bare, operator[:-1], self.value(second))[1]
        left = self.value(first)
        if operator in ("&&", "||"):
            return self._logical(left, second, goes_on=operator == "&&")
        right = self.value(second)
        if operator in _COMPARISONS:
            is_whole = first.type.family == "integer"
            return compared(operator, number(left), number(right)) if is_whole else truth((), (), mixed(left, right))
        return right if operator == "," else self._combined(operator, left, right, node.type)

    def _logical(self, left: Symbolic, second: Node, goes_on: bool) -> Symbolic:
        """`goes_on` is the outcome of the left side at which the right one is worked out."""
        right, needed = self._under(left, goes_on, second)[0], implied(left, goes_on)
        is_switch = all(not guard.variables and guard.names <= {*self._setting.macros} for guard in needed)
        if needed and is_switch and all(guard.value(self._setting.values) >= 0 for guard in needed):
            return right  # as in `!CHECKED || i < n`
        known = (*needed, *implied(right, goes_on))
        return truth(known if goes_on else (), () if goes_on else known, number(left), number(right))

    def _combined(self, operator: str, left: Symbolic, right: Symbolic, result: DataType) -> Symbolic:
        address, count = (right, left) if isinstance(right, Address) else (left, right)
        if isinstance(address, Address) and result.target:
            return self.moved(address, number(count) * (-1 if operator == "-" else 1), result.target)
        if result.family != "integer":
            return mixed(left, right)
        return self.arithmetic.result(operator, number(left), number(right), self.guards)

    def _assign(self, target: Node, operator: str, given: Symbolic) -> tuple[Symbolic, Symbolic]:
        """Returns the values before and after."""
        place = self._place(target) if _is_in_memory(target) else None
        before = (self._load(place, target.type) if place else self.value(target)) if operator else given
        after = self._combined(operator, before, given, target.type) if operator else given
        if place:
            self._touch(place, _bytes(target.type), "write", after)
        elif _is_member(target):
            whole = self.value(holder := target.children[0].bare)
            self._assign(holder, "", {**(whole if isinstance(whole, dict) else {"": whole}), _member(target): after})
        elif target.kind == "DECL_REF_EXPR":
            self.variables[target.declared_at] = after
        return before, after

    def _escaped(self, variable: Node) -> Address:
        memory = Memory(variable.name, variable.type.space)
        memory.contents.operands.append(number(self.value(variable)))
        memory.contents.guards.append(self.guards)
        self._assign(variable, "", of(memory.contents))
        return Address(memory)

    def _place(self, node: Node) -> Address:
        if node.kind == "DECL_REF_EXPR":  # a __local scalar
            return _address(self.variables.get(node.declared_at, ZERO))
        holder = node.children[0]
        is_pointer = holder.type.family in ("pointer", "array")
        base = (
            _address(self.value(holder)) if is_pointer or not _is_in_memory(holder.bare) else self._place(holder.bare)
        )
        if node.kind == "UNARY_OPERATOR":
            return base
        if _is_member(node) or not is_pointer:
            whole = base.element_bytes or _bytes(holder.type.target or holder.type)
            return replace(base, element_bytes=whole, lengths=(of(node.type.length),) if node.type.length else ())
        position = number(self.value(node.children[1]))
        if base.lengths:
            self.footprint.subscripts.append(Subscript(base.memory, position, base.lengths[0], self.guards))
        return replace(self.moved(base, position, node.type), lengths=base.lengths[1:])

    def _load(self, place: Address, datatype: DataType) -> Symbolic:
        if datatype.family == "array":
            return place
        variable = Variable("load", [of(place.memory.contents)])
        self.footprint.loads[variable] = self._touch(place, _bytes(datatype), "read")
        return of(variable) if datatype.family != "float" else mixed(of(variable))

    def _touch(self, place: Address, size: Polynomial, kind: str, stored: Symbolic | None = None) -> Touch:
        memory, size = place.memory, (place.element_bytes or size) * place.width
        value = None if stored is None else number(stored)
        self.footprint.touches.append(touch := Touch(memory, place.offset, size, kind, self.guards, self.loops, value))
        if value is not None:
            memory.contents.operands.append(value)
            memory.contents.guards.append(self.guards)
        return touch

    def _built_in(self, call: Node, arguments: list[Symbolic]) -> Symbolic:
        if "image" in call.name and arguments and isinstance(image := arguments[0], Address):
            return self._image_call(call, image.memory, arguments[1:])
        if any(isinstance(argument, Address) for argument in arguments):
            return self._through_pointers(call, arguments)
        numbers = list(map(number, arguments))
        if call.type.family != "integer" or call.type.lanes > 1:
            return mixed(*numbers)
        apply = functools.partial(self.arithmetic.result, guards=self.guards)
        match call.name, numbers:
            case name, [axis] if name.startswith("get_") and not axis.atoms and 0 <= axis.value({}) < 3:
                return self._position(name, int(axis.value({})))
            case "get_global_linear_id" | "get_local_linear_id", []:
                return self._position(call.name.replace("_linear", ""), 0)
            case "min" | "max", [a, b]:
                return apply(call.name, a, b)
            case "clamp", [a, low, high]:
                return apply("min", apply("max", a, low), high)
            case "mul24" | "mad24", [a, b, *rest]:
                return sum(rest, apply("*", a, b))
            case "abs", [a]:
                return apply("max", a, -a)
        return numbers[0] if numbers and call.name.startswith("convert_") else mixed(*numbers)

    def _position(self, function: str, axis: int) -> Polynomial:
        local, groups = self._setting.local[axis], self._setting.groups[axis]
        return {
            "get_global_id": local * of(GROUP_IDS[axis]) + of(LOCAL_IDS[axis]),
            "get_local_id": of(LOCAL_IDS[axis]),
            "get_group_id": of(GROUP_IDS[axis]),
            "get_global_size": local * groups,
            "get_num_groups": groups,
            "get_global_offset": ZERO,
        }.get(function, local)

    def _image_call(self, call: Node, image: Memory, arguments: list[Symbolic]) -> Symbolic:
        if not call.name.startswith(("read_", "write_")):
            return mixed()
        self.footprint.image_calls[image.name] = call.name
        if call.name.startswith("read_"):
            return self._load(Address(image, number(arguments[-1])), call.type)
        self._touch(Address(image, number(arguments[0])), ONE, "write", arguments[-1])
        return ZERO

    def _through_pointers(self, call: Node, arguments: list[Symbolic]) -> Symbolic:
        """Such as vloadN, atomics and copies."""
        start, count = _span(call.name, list(map(number, arguments)))
        given = [argument for argument in arguments if not isinstance(argument, Address)]
        result = mixed(*(given[:-1] if call.name.startswith("vstore") else given if "atom" in call.name else ()))
        pointers = [(at, argument) for at, argument in enumerate(arguments) if isinstance(argument, Address)]
        for at, address in reversed(pointers):  # a copy's source comes last
            target, kinds = call.children[at + 1].type.target, built_in_access(call.name, at)
            place, size = self.moved(address, start, target), _bytes(target) * count
            if "read" in kinds:
                self.footprint.loads[loaded := Variable("load", [of(place.memory.contents)])] = self._touch(
                    place, size, "read"
                )
                result = mixed(result, of(loaded))
            if "write" in kinds:
                self._touch(place, size, "atomic" if kinds == BOTH else "write", result)
        return result


def _span(function: str, arguments: list[Polynomial]) -> tuple[Polynomial, Polynomial]:
    """The first element that a built-in touches through a pointer, and how many."""
    if vector := re.match(r"v(?:load|store)\D*(\d*)", function):
        lanes = of(int(vector[1] or 1))
        return arguments[-2] * lanes, lanes
    return ZERO, math.prod(arguments[2:-1], start=ONE) if function.startswith("async_") else ONE


def _is_member(node: Node) -> bool:
    return bool(node.children) and (node.kind == "MEMBER_REF_EXPR" or node.is_swizzle)


def _member(node: Node) -> str:
    name = node.operator.lstrip(".->")
    return _LANES.get(name, name.removeprefix("s")) if node.is_swizzle else name


def _is_in_memory(node: Node) -> bool:
    if _is_member(node):
        return node.operator.startswith("->") or _is_in_memory(node.children[0].bare)
    if node.kind == "DECL_REF_EXPR":
        return node.type.space == "local" and node.type.family != "array"
    return node.kind == "ARRAY_SUBSCRIPT_EXPR" or (node.kind == "UNARY_OPERATOR" and node.operator == "*")


def _address(value: Symbolic) -> Address:
    return value if isinstance(value, Address) else Address(Memory("", None))


def _bytes(datatype: DataType | None) -> Polynomial:
    if datatype and datatype.element:
        return _bytes(datatype.element) * (datatype.length or 1)
    return of(max(datatype.bytes, 1) if datatype else 1)
