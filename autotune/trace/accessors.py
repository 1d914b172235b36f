"""Generate the OpenCL C function that checks, logs and then makes one kind of memory access."""

from dataclasses import dataclass

from autotune.source.datatypes import DataType
from autotune.trace.sites import AccessShape


@dataclass(frozen=True)
class Accessor:
    """Sites that would get the same function share it. Its parameters are named a0, a1 and so on."""

    result: DataType
    parameters: tuple[str, ...]  # their types
    address: str
    action: str  # the access itself, as an expression
    shape: AccessShape
    objects: tuple[int, ...]
    value_type: str = ""  # for a store whose values are logged
    old_value: str = ""
    change: str = ""  # turns the variable `now` from the old value into the new
    lane_type: DataType | None = None  # in memory, for a load of a whole vector
    marks: tuple[bool, ...] = ()  # whether each access that it makes to a buffer writes

    def definition(self, name: str) -> str:
        parameters = ", ".join(f"{spelling} a{index}" for index, spelling in enumerate(self.parameters))
        head = f"_TR_FUNCTION {self.result.name} {name}(_tr_state *t, uint site, uint region, {parameters}) {{"
        action = f"{self.action};" if self.result.name == "void" else f"return {self.action};"
        return (
            "\n    ".join([head, *self._locate(), *self._log(), self._skip_if_stray(), *self._mark(), action]) + "\n}\n"
        )

    def _locate(self) -> list[str]:
        first, last = self.shape.parts[0], self.shape.parts[-1]
        place = self._place("address", first.offset, last.offset + last.bytes)
        return [f"ulong address = (size_t)({self.address});", f"ulong place = {place};"]

    def _place(self, address: str, first: int, end: int) -> str:
        place = "_TR_STRAY"
        for index in self.objects:
            place = f"_tr_place(t, {index}, {address}, {first}, {end}, {place})"
        return place

    def _log(self) -> list[str]:
        return [
            "uint run = t->runs[region] - 1;",
            "++t->time;",
            "if (_tr_has_room(t, site, run)) {",
            f"    __global ulong *record = _tr_record(t, site, run, {self.shape.record_words});",
            "    record[0] = place; record[1] = t->time;",
            *(self._log_values() if self.shape.value_words else []),
            "}",
        ]

    def _mark(self) -> list[str]:
        first = self.shape.parts[0].offset
        return [
            f"_tr_mark(t, {index}, {writes:d}, place, {part.offset - first}, {part.bytes});"
            for index in self.objects
            for writes in self.marks
            for part in self.shape.parts
        ]

    def _log_values(self) -> list[str]:
        """The new value is worked out privately: read back from memory, it could be a rival's."""
        words = self.shape.value_words
        copies = [
            f"record[{2 + i}] = old.words[{i}]; record[{2 + words + i}] = fresh.words[{i}];" for i in range(words)
        ]
        return [
            "    if (place != _TR_STRAY) {",
            f"        union {{ ulong words[{words}]; {self.value_type} value; }} old = {{{{0}}}}, fresh = {{{{0}}}};",
            f"        {self.value_type} now = {self.old_value};",
            f"        old.value = now; {self.change}; fresh.value = now;",
            "        " + " ".join(copies),
            "    }",
        ]

    def _skip_if_stray(self) -> str:
        """A stray access is not made, and reads as zero."""
        zero = "{0}" if self.result.family == "struct" else f"({self.result.name})(0)"
        leave = "return;" if self.result.name == "void" else f"{self.result.name} zero = {zero}; return zero;"
        leave = self._load_lanes_inside(self.lane_type) if self.lane_type else leave
        return f"if (place == _TR_STRAY) {{ _tr_stray(t, site, {self.objects[0]}, address); {leave} }}"

    def _load_lanes_inside(self, lane: DataType) -> str:
        """A vector may hang over the end of a buffer, with only the lanes inside it used."""
        lanes, source = self.result.lanes, f"(({lane.pointer})({self.address}))"
        inside = f"{self._place(f'address + i * {lane.bytes}', 0, lane.bytes)} != _TR_STRAY"
        loop = f"for (int i = 0; i < {lanes}; ++i) lanes[i] = {inside} ? {source}[i] : 0;"
        return f"{lane.name} lanes[{lanes}]; {loop} return vload{lanes}(0, lanes);"
