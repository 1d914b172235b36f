"""A kernel's parameters as symbols, and the part that each whole number plays."""

import keyword
from collections.abc import Collection, Iterable
from typing import Literal

from autotune.source.datatypes import DataType
from autotune.source.footprint import GROUP_IDS, Footprint, Memory, names_in, origins, variables_behind
from autotune.source.kernels import KernelDefinition
from autotune.source.polynomials import Polynomial, of
from autotune.source.values import Address, Symbolic
from autotune.space.evaluation import FUNCTIONS
from autotune.space.starter.names import names_few
from autotune.space.writing import unused_name

Role = Literal["plane", "extent", "short", "few", "offset", "other"]
USUAL: dict[Role, int] = {"plane": 1024**2, "extent": 1024, "short": 16, "few": 3, "offset": 0, "other": 1}


class Scalars:
    """Each single number that is passed by value is a size of the space, such as `n` or `settings_gain`."""

    def __init__(self, kernel: KernelDefinition, macros: Collection[str]) -> None:
        self.types: dict[str, DataType] = {}
        self.of_parameter: dict[str, list[str]] = {}
        self._values: dict[str, Symbolic] = {}
        self._taken = {*keyword.kwlist, *FUNCTIONS, "device", *macros}
        self._taken |= {parameter.name for parameter in kernel.parameters if not _is_value(parameter.type)}
        for parameter in (parameter for parameter in kernel.parameters if _is_value(parameter.type)):
            known = len(self.types)
            self._values[parameter.name] = self._symbols(parameter.name, parameter.type)
            self.of_parameter[parameter.name] = list(self.types)[known:]

    @property
    def whole(self) -> list[str]:
        return [name for name, datatype in self.types.items() if datatype.family == "integer"]

    def new_name(self, wanted: str) -> str:
        self._taken.add(name := unused_name(wanted, self._taken))
        return name

    def arguments(self, kernel: KernelDefinition, widths: dict[str, Polynomial]) -> dict[str, Symbolic]:
        spaces = {p.name: p.type.target.space if p.type.target else "global" for p in kernel.parameters}
        pointers = {n: Address(Memory(n, space, True), width=widths.get(n, of(1))) for n, space in spaces.items()}
        return {**pointers, **self._values}

    def _symbols(self, name: str, datatype: DataType) -> Symbolic:
        if datatype.fields:
            return {field.name: self._symbols(f"{name}_{field.name}", field.type) for field in datatype.fields}
        if datatype.element or datatype.lanes > 1:
            part, count = datatype.element or datatype.lane, datatype.length or datatype.lanes
            return {str(at): self._symbols(f"{name}_{at}", part) for at in range(count)}
        self.types[name := self.new_name(name)] = datatype
        return of(name) if datatype.family == "integer" else {}


def _is_value(datatype: DataType) -> bool:
    return datatype.is_number or datatype.family == "struct"


def roles(footprint: Footprint, names: Iterable[str]) -> dict[str, Role]:
    offsets, guards = footprint.offsets, footprint.guards
    divisors = [v.operands[1] for v in variables_behind([*offsets, *guards]) if v.kind in ("/", "%")]
    factors = [term for value in origins(offsets) for term in value if term.variables or len(term.names) > 1]
    uses: list[tuple[Role, set[str]]] = [
        ("short", names_in(subscript.length for subscript in footprint.subscripts)),
        ("extent", _limits(footprint)),
        ("plane", _plane_lengths(footprint)),
        ("extent", _row_lengths(origins(offsets))),
        ("short", names_in(divisors)),
        ("other", names_in([*factors, *guards])),
        ("offset", names_in(offset.positive for offset in offsets)),
    ]
    found: dict[str, Role] = {name: next((role for role, users in uses if name in users), "other") for name in names}
    return {name: "few" if role in ("extent", "short") and names_few(name) else role for name, role in found.items()}


def _limits(footprint: Footprint) -> set[str]:
    """What a position, a loop's counter or another scalar has to stay below."""
    guards = {*footprint.guards, *footprint.trip_limits}
    limits = []
    for guard in (guard for guard in guards if -guard not in guards):
        below = (-guard).positive
        if below.names or any(variable.kind not in ("load", "unknown") for variable in below.variables):
            clamps = (operand for v in guard.positive.variables if v.kind == "min" for operand in v.operands)
            limits += [value.fixed.positive.over_and_under[0] for value in (guard, *clamps)]
    for limit in footprint.trip_limits:  # such as ceil((float)n / 64)
        limits += origins(of(variable) for variable in limit.positive.variables if variable.kind == "unknown")
    for variable in variables_behind(footprint.offsets):
        limits += [
            operand.positive for operand in variable.operands if variable.kind == "min" and not operand.variables
        ]
    return names_in(limits)


def _plane_lengths(footprint: Footprint) -> set[str]:
    """In `y[z * plane + row * width + column]`, planes would overlap unless each holds all its rows."""
    found = set[str]()
    for touch in footprint.writes:
        *inner, outer = (touch.offset.coefficient(group).names for group in GROUP_IDS)
        found |= outer if all(inner) and outer and not any(outer & names for names in inner) else set()
    return found


def _row_lengths(offsets: Iterable[Polynomial]) -> set[str]:
    """What multiplies some of an index's variables. One that multiplies all of them is only a step."""
    found = set[str]()
    for offset in offsets:
        strides = [offset.coefficient(variable).names for variable in offset.variables if variable.kind != "load"]
        found |= frozenset[str]().union(*strides) - frozenset.intersection(*strides) if strides else set()
    return found
