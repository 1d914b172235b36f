"""A PTX function's control flow and registers."""

import itertools
import re
from collections.abc import Iterator, Sequence

from autotune.source import Location
from autotune.source.cuda.ptx import Instruction, PtxFunction
from autotune.trace.ptx.accesses import PtxAccess
from autotune.trace.ptx.origins import PointerOrigins, results


class FunctionBody:
    def __init__(
        self, function: PtxFunction, placed: Sequence[tuple[Instruction, Location, str]], origins: PointerOrigins
    ) -> None:
        self.function, self.placed, self.origins = function, placed, origins
        self._instructions = [instruction for instruction, _, _ in placed]
        labels = {one.label: at for at, one in enumerate(self._instructions) if one.label}
        branches = (
            (at, labels.get(one.operands[0], at)) for at, one in enumerate(self._instructions) if one.name == "bra"
        )
        self._turns = {at: target for at, target in branches if target < at}
        narrow = re.findall(r"\.reg\s+\.[bsu]32\s+([^;]*);", function.body)
        self._narrow = {name.strip().partition("<")[0] for names in narrow for name in names.split(",")}

    def blocks(self) -> Iterator[range]:
        starts = {0, len(self._instructions)}
        for at, one in enumerate(self._instructions):
            starts |= {at} if one.label else {at + 1} if one.name in ("bra", "ret", "exit") else set()
        return itertools.starmap(range, itertools.pairwise(sorted(starts)))

    def repeats(self, position: int) -> bool:
        return not self.function.is_kernel or any(start <= position <= end for end, start in self._turns.items())

    def turns_to(self, position: int) -> int | None:
        """Where the loop starts that this instruction closes."""
        return self._turns.get(position)

    def is_narrow(self, register: str) -> bool:
        return register in self._narrow or register.rstrip("0123456789") in self._narrow

    def is_used(self, instruction: Instruction) -> bool:
        return any(len(re.findall(rf"{re.escape(name)}\b", self.function.body)) > 1 for name in results(instruction))

    def has_neighbour(self, access: PtxAccess, block: range) -> bool:
        others = filter(None, map(PtxAccess.of, self._instructions[block.start : block.stop]))
        alike = (other for other in others if (other.base, other.operation) == (access.base, access.operation))
        return any(abs(other.offset - access.offset) == access.bytes for other in alike)
