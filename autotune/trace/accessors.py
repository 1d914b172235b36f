"""Generate the OpenCL C function that checks, logs and then makes one kind of memory access.

Its own names start with an underscore, so that they hide none of the kernel's types.
"""

from collections.abc import Iterable, Sized
from dataclasses import dataclass

from autotune.source.datatypes import DataType
from autotune.trace.sites import AccessShape, Operation


def argument_names(parameters: Sized) -> list[str]:
    return [f"a{index}" for index in range(len(parameters))]


def parameter_list(types: Iterable[str]) -> str:
    return ", ".join(f"{spelling} a{index}" for index, spelling in enumerate(types))


@dataclass(frozen=True)
class Accessor:
    """Sites that would get the same function share it. Its parameters are named a0, a1 and so on."""

    operation: Operation
    result: DataType
    target: DataType  # what is in memory
    operands: tuple[str, ...]  # the types of the parameters other than the pointer
    action: str  # the access itself, as an expression
    shape: AccessShape
    pointer: int = 0  # which parameter it is
    address: str = "a0"
    objects: tuple[int, ...] = ()
    value_type: str = ""  # for a store whose values are logged
    old_value: str = ""
    change: str = ""  # turns the variable `_now` from the old value into the new
    loads_lanes: bool = False  # those of a whole vector, which can also be read one by one

    @property
    def parameters(self) -> tuple[str, ...]:
        return (*self.operands[: self.pointer], self.target.pointer, *self.operands[self.pointer :])

    def returning(self, value: str) -> str:
        return f"{value}; return;" if self.result.name == "void" else f"return {value};"

    def definition(self, name: str) -> str:
        """The work is in a function that takes only values, and so need not be inlined with the state."""
        bounds = "".join(f"ulong _base{index}, ulong _size{index}, " for index in self.objects)
        own = parameter_list(self.parameters)
        head = (
            f"_TR_ACCESSOR {self.result.name} {name}_body(_TR_LOG_PARAMETERS, uint _site, uint _run, {bounds}{own}) {{"
        )
        lines = [*self._locate(), *self._log(), self._skip_if_stray(), *self._mark(), self.returning(self.action)]
        return "\n    ".join([head, "_TR_LOG_STATE;", *lines]) + "\n}\n" + self._caller(name)

    def _caller(self, name: str) -> str:
        bounds = [f"_tr->base[{index}], _tr->size[{index}]" for index in self.objects]
        arguments = ["_TR_LOG_ARGUMENTS, _site, _tr->runs[_region] - 1", *bounds, *argument_names(self.parameters)]
        parameters = f"_tr_state *_tr, uint _site, uint _region, {parameter_list(self.parameters)}"
        call = self.returning(f"{name}_body({', '.join(arguments)})")
        return f"_TR_FUNCTION {self.result.name} {name}({parameters}) {{ {call} }}\n"

    def _locate(self) -> list[str]:
        first, last = self.shape.parts[0], self.shape.parts[-1]
        place = self._place("_address", first.offset, last.offset + last.bytes)
        return [f"ulong _address = (size_t)({self.address});", f"ulong _place = {place};"]

    def _place(self, address: str, first: int, end: int) -> str:
        place = "_TR_STRAY"
        for index in self.objects:
            place = f"_tr_place({index}, {address} - _base{index}, _size{index}, {first}, {end}, {place})"
        return place

    def _log(self) -> list[str]:
        return [
            "if (_tr_has_room(_tr, _site, _run)) {",
            f"    __global ulong *_record = _tr_record(_tr, _site, _run, {self.shape.record_words});",
            "    _record[0] = _place; _record[1] = _time;",
            *(self._log_values() if self.shape.value_words else []),
            "}",
        ]

    def _mark(self) -> list[str]:
        first = self.shape.parts[0].offset
        return [
            f"_tr_mark(_tr, {index}, {writes:d}, _place, {part.offset - first}, {part.bytes});"
            for index in self.objects
            if self.target.space != "local"
            for writes in {"load": (False,), "store": (True,)}.get(self.operation, (False, True))
            for part in self.shape.parts
        ]

    def _log_values(self) -> list[str]:
        """The new value is worked out privately: read back from memory, it could be a rival's."""
        words = self.shape.value_words
        copies = [
            f"_record[{2 + i}] = _old.words[{i}]; _record[{2 + words + i}] = _new.words[{i}];" for i in range(words)
        ]
        return [
            "    if (_place != _TR_STRAY) {",
            f"        union {{ ulong words[{words}]; {self.value_type} value; }} _old = {{{{0}}}}, _new = {{{{0}}}};",
            f"        {self.value_type} _now = {self.old_value};",
            f"        _old.value = _now; {self.change}; _new.value = _now;",
            "        " + " ".join(copies),
            "    }",
        ]

    def _skip_if_stray(self) -> str:
        """A stray access is not made and reads as zero. But a load just beside a buffer is made."""
        zero = "{0}" if self.result.family == "struct" else f"({self.result.name})(0)"
        leave = "return;" if self.result.name == "void" else f"{self.result.name} _zero = {zero}; return _zero;"
        leave = self._load_lanes_inside() if self.loads_lanes else leave
        if self.operation == "load" and self.target.space != "local":
            end = sum(self.shape.parts[-1])
            beside = [f"_tr_in_margin(_tr, {at}, _address - _base{at}, _size{at}, {end})" for at in self.objects]
            leave = f"if (!({' || '.join(beside)})) {{ {leave} }}"
        return f"if (_place == _TR_STRAY) {{ _tr_stray(_tr, _site, _address - _base{self.objects[0]}); {leave} }}"

    def _load_lanes_inside(self) -> str:
        """A vector may hang over the end of a buffer, with only the lanes inside it used."""
        lane, lanes = self.target.lane, self.result.lanes
        inside = f"{self._place(f'_address + _i * {lane.bytes}', 0, lane.bytes)} != _TR_STRAY"
        value = f"{inside} ? (({lane.pointer})({self.address}))[_i] : 0"
        loop = f"for (int _i = 0; _i < {lanes}; ++_i) _lanes[_i] = {value};"
        return f"{lane.name} _lanes[{lanes}]; {loop} return vload{lanes}(0, _lanes);"
