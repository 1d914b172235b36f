"""Which memory objects each register may point into. It follows every path at once, so it may name too many."""

import re
from collections import defaultdict
from collections.abc import Mapping

from autotune.source.cuda.ptx import NAME, Instruction, PtxFunction

UNKNOWN = -1  # for a value that was loaded or passed, and so may point anywhere
_KEEP_A_POINTER = ("mov", "add", "sub", "cvta", "cvt", "selp", "and", "or", "xor", "mad", "min", "max")


class PointerOrigins:
    def __init__(self, function: PtxFunction, roots: Mapping[str, int]) -> None:
        """`roots` numbers the variables, and the parameters that are pointers."""
        self._origins = defaultdict[str, set[int]](set, {name: {number} for name, number in roots.items()})
        users: dict[str, list[str]] = defaultdict(list)
        for instruction in function.instructions:
            for target in results(instruction):
                sources = self._sources(instruction, function)
                self._origins[target] |= {UNKNOWN} if sources is None else set()
                for source in sources or ():
                    users[source].append(target)
        pending = [name for name, origins in self._origins.items() if origins]
        while pending:
            for user in users[source := pending.pop()]:
                if not self._origins[source] <= self._origins[user]:
                    self._origins[user] |= self._origins[source]
                    pending.append(user)

    def _sources(self, instruction: Instruction, function: PtxFunction) -> list[str] | None:
        name, operands = instruction.name, instruction.operands
        if (
            name == "ld"
            and "param" in instruction.opcode[1]
            and (names := re.findall(NAME, operands[1]))[0] in function.parameters
            and function.is_kernel
        ):
            return names[:1] if names[0] in self._origins else None if _is_wide(instruction) else []
        if name in ("ld", "ldu", "atom", "shfl"):
            return None if _is_wide(instruction) or "param" in instruction.opcode[1] else []
        kept = {"mad": operands[3:], "sub": operands[1:2]}.get(name, operands[1:]) if name in _KEEP_A_POINTER else ()
        return [word for operand in kept for word in re.findall(NAME, operand)]

    def of(self, name: str) -> set[int]:
        return self._origins[name]


def results(instruction: Instruction) -> list[str]:
    """The registers that it sets."""
    first = "".join(instruction.operands[:1])
    sets_none = instruction.name in ("bra", "call", "bar", "barrier") and "red" not in instruction.opcode
    return [] if sets_none or first.startswith("[") else re.findall(NAME, first)


def _is_wide(instruction: Instruction) -> bool:
    return instruction.opcode[-1] in ("u64", "b64", "s64")
