"""One PTX instruction's access to memory, and the code that asks the tracer about it first."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from autotune.source.cuda.ptx import NAME, Instruction
from autotune.source.datatypes import AddressSpace
from autotune.trace.sites import Operation

SPACES: dict[str, AddressSpace] = {"global": "global", "shared": "local", "const": "constant"}
REGISTERS = ".reg .b64 %_tr_address, %_tr_result; .reg .b32 %_tr_narrow; .reg .pred %_tr_here, %_tr_go;"
_OPERATIONS: dict[str, Operation] = {"ld": "load", "ldu": "load", "st": "store", "atom": "atomic", "red": "atomic"}
_ADDRESS = re.compile(rf"\[\s*({NAME})?\s*\+?\s*(-?\s*\w+)?\s*\]")


@dataclass(frozen=True)
class PtxAccess:
    instruction: Instruction
    operation: Operation
    space: str | None  # as PTX names it; None for a generic address
    base: str  # a register or a variable
    offset: int
    lanes: int
    lane_bytes: int

    @classmethod
    def of(cls, instruction: Instruction) -> "PtxAccess | None":
        words = [word.partition("::")[0] for word in instruction.opcode]
        address = next(filter(None, map(_ADDRESS.fullmatch, instruction.operands)), None)
        if instruction.name not in _OPERATIONS or "param" in words or not address:
            return None
        space = next((word for word in words if word in (*SPACES, "local")), None)
        lanes = next((int(word[1]) for word in words if re.fullmatch(r"v\d", word)), 1)
        bits = next(filter(None, (re.fullmatch(r"b?[bsuf](\d+)(x2)?", word) for word in reversed(words))))
        offset, lane_bytes = int((address[2] or "0").replace(" ", ""), 0), int(bits[1]) // (4 if bits[2] else 8)
        return cls(instruction, _OPERATIONS[instruction.name], space, address[1] or "0", offset, lanes, lane_bytes)

    @property
    def bytes(self) -> int:
        return self.lanes * self.lane_bytes

    @property
    def is_volatile(self) -> bool:
        return bool({"volatile", "relaxed", "acquire", "release", "cv"} & {*self.instruction.opcode})

    @property
    def has_value(self) -> bool:
        """Whether what it stores can be logged."""
        return self.operation == "store" and self.lane_bytes <= 8

    def generic_address(self, is_narrow: bool) -> Iterator[str]:
        """Into %_tr_address. An address in shared memory may have 32 bits, which wrap around."""
        if is_narrow:
            yield f"add.s32 %_tr_narrow, {self.base}, {self.offset}; cvt.u64.u32 %_tr_address, %_tr_narrow;"
        else:
            yield f"mov.u64 %_tr_address, {self.base}; add.s64 %_tr_address, %_tr_address, {self.offset};"
        if self.space:
            yield f"cvta.{self.space}.u64 %_tr_address, %_tr_address;"

    def logged_value(self) -> Iterator[str]:
        """To where the tracer has said, if it has."""
        values, datatype = self.instruction.operands[1].strip("{}").split(","), self.instruction.opcode[-1]
        yield "setp.gt.u64 %_tr_here, %_tr_result, 1;"
        for lane, value in enumerate(values):
            yield f"@%_tr_here st.{datatype} [%_tr_result+{lane * self.lane_bytes}], {value};"


def call(function: str, *arguments: object, guard: str = "", returns: bool = False) -> str:
    """Of one in runtime.cu. Its result goes to %_tr_result."""
    names = [f"_tr_argument{at}" for at in range(len(arguments))]
    passed = " ".join(f".param .b64 {n}; st.param.b64 [{n}], {a};" for n, a in zip(names, arguments, strict=True))
    if not returns:
        return f"{{ {passed} {guard} call {function}, ({', '.join(names)}); }}"
    result = "ld.param.b64 %_tr_result, [_tr_returned];"
    return f"{{ {passed} .param .b64 _tr_returned; call (_tr_returned), {function}, ({', '.join(names)}); {result} }}"
