"""One copied launch in the words of a space file."""

import keyword
from dataclasses import dataclass

import numpy as np

from autotune.capture import UncapturableError
from autotune.capture.buffers import MemoryRegion, regions
from autotune.capture.log import LoggedArgument, Snapshot
from autotune.capture.signature import Parameter, Signature
from autotune.rewritten import PARAMETERS_OF
from autotune.space.elements import Array, Element, element_named
from autotune.space.images import ADDRESSING, FILTERS, FIRST_ADDRESSING, FIRST_FILTER, Sampler
from autotune.space.writing import StructTables, unused_name

_MOST_NAMED_VALUES = 256  # of one struct; more are written as bytes
_TAKEN = (*keyword.kwlist, "null", "random", "device", *(name for names in PARAMETERS_OF.values() for name in names))


@dataclass(frozen=True)
class LaunchBuffer:
    region: MemoryRegion
    element: Element
    accesses: frozenset[str]  # "read" and "write", by the source and by what changed

    def lanes(self, after: bool) -> Array:
        return self.region.lanes(self.element, after)


class Launch:
    """Every number in it has a name, so that another launch of the same `form` differs only in `numbers`."""

    def __init__(self, snapshot: Snapshot, signature: Signature, structs: StructTables, macros: list[str]) -> None:
        self.snapshot, self._structs = snapshot, structs
        self._taken = {*_TAKEN, *macros}
        names = [self._name(parameter.name) for parameter in signature.parameters]
        self.numbers: dict[str, int | float] = {}
        self.scalars: list[str] = []  # the names of those numbers that the kernel is passed
        passed = list(zip(names, signature.parameters, snapshot.arguments, strict=True))
        self.buffers = dict(self._buffer(region, passed) for region in regions(snapshot))
        self.arguments, self.scalars_of = list[str](), list[list[str]]()  # the second has each argument's names
        for one in passed:
            known = len(self.scalars)
            self.arguments.append(self._argument(*one))
            self.scalars_of.append(self.scalars[known:])
        self.shapes = {name: self._shape(name, buffer) for name, buffer in self.buffers.items()}
        self.global_size, self.offset = (
            self._axes("global", snapshot.global_size),
            self._axes("offset", snapshot.offset),
        )
        self.local_size = self._axes("local", snapshot.local)

    @property
    def form(self) -> object:
        buffers = [(name, buffer.element, buffer.region.image) for name, buffer in self.buffers.items()]
        return self.arguments, buffers, list(self.numbers), self.snapshot.device

    def _name(self, wanted: str) -> str:
        self._taken.add(
            name := unused_name(wanted if wanted.isidentifier() and wanted.isascii() else "value", self._taken)
        )
        return name

    def _number(self, wanted: str, value: int | float) -> str:
        self.numbers[name := self._name(wanted)] = value
        return name

    def _axes(self, kind: str, values: list[int]) -> list[str]:
        return [self._number(f"{kind}_{axis}", value) for axis, value in zip("xyz", values, strict=False)]

    def _shape(self, name: str, buffer: LaunchBuffer) -> list[str]:
        shape = buffer.region.shape(buffer.element)
        axes = ["depth", "height", "width"][-len(shape) :] if buffer.region.image else ["length"]
        return [self._number(f"{name}_{axis}", extent) for axis, extent in zip(axes, shape, strict=True)]

    def _buffer(
        self, region: MemoryRegion, passed: list[tuple[str, Parameter, LoggedArgument]]
    ) -> tuple[str, LaunchBuffer]:
        """It has the name of its first parameter. Of several types, floats are the one that has a tolerance."""
        users = [(name, parameter) for name, parameter, argument in passed if argument.memory in region.members]
        held = [self._structs.element(p.type.target, f"{name}_element") for name, p in users if p.type.target]
        known = sorted(filter(None, held), key=lambda element: (element.dtype.kind != "f", element.bytes == 1))
        element = element_named(region.image.pixel) if region.image else next(iter(known), Element("uint8"))
        accesses = frozenset(["write"] * region.changes).union(*(parameter.accesses for _, parameter in users))
        return users[0][0], LaunchBuffer(region, element, accesses)

    def _argument(self, name: str, parameter: Parameter, given: LoggedArgument) -> str:
        target, data = parameter.type.target, bytes.fromhex(given.value or "")
        if given.memory is not None and parameter.type.family in ("pointer", "image"):
            return self._buffer_argument(name, given.memory)
        if given.sampler and parameter.type.family == "sampler":
            normalized, addressing, filtering = given.sampler
            return str(
                Sampler(ADDRESSING[addressing - FIRST_ADDRESSING], FILTERS[filtering - FIRST_FILTER], bool(normalized))
            )
        if target and target.space == "local":
            return f"local({self._number(f'{name}_bytes', given.size)})"
        if target and given.size and not any(data):
            return "null"
        if data and (parameter.type.is_number or parameter.type.family == "struct"):
            return self._scalar(name, self._structs.element(parameter.type, f"{name}_value"), data)
        kinds = "a pipe, a device queue, shared virtual memory or an object of another API"
        raise UncapturableError(f"its argument {parameter.name} is {kinds}, which a space cannot hold")

    def _buffer_argument(self, name: str, memory: int) -> str:
        owner, buffer = next(pair for pair in self.buffers.items() if memory in pair[1].region.members)
        if not (span := buffer.region.span(memory)):
            return owner
        size = buffer.element.bytes
        if span[0] % size:
            raise UncapturableError(f"its sub-buffer {name} starts within an element of {owner}")
        start, stop = self._number(f"{name}_start", span[0] // size), self._number(f"{name}_stop", -(-span[1] // size))
        return f"{owner}[{start}:{stop}]"

    def _scalar(self, name: str, element: Element | None, data: bytes) -> str:
        values = _values(element, data) if element and element.bytes == len(data) else {}
        if not 0 < len(values) <= _MOST_NAMED_VALUES or not all(map(_can_be_written, values.values())):
            return f"bytes({data.hex()})"
        if list(values) == [""]:
            self.numbers[name], names = values[""], [name]
        else:
            names = [self._number(f"{name}_{field}", value) for field, value in values.items()]
        self.scalars += names
        return f"{element}({', '.join(names)})"


def _values(element: Element, data: bytes) -> dict[str, int | float]:
    """By field or lane."""
    if element.struct:
        return {
            path: _shortest(np.frombuffer(data, held.dtype, 1, at)[0]) for path, at, held in element.struct.values()
        }
    lanes = np.frombuffer(data, element.dtype, element.lanes)
    return {str(at) if element.lanes > 1 else "": _shortest(value) for at, value in enumerate(lanes)}


def _shortest(value: np.generic) -> int | float:
    """0.1 rather than 0.10000000149, where both are the same float."""
    if not isinstance(value, np.floating):
        return int(value.item())
    short = float(str(value))
    return short if abs(short) <= float(np.finfo(value.dtype).max) and type(value)(short) == value else float(value)


def _can_be_written(value: int | float) -> bool:
    return bool(np.isfinite(value)) if isinstance(value, float) else abs(value) < 2**63
