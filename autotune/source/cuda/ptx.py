"""Read PTX, the assembly that NVIDIA's compiler makes of CUDA: its functions, variables and instructions."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

NAME = r"[A-Za-z_$%][\w$]*"
_COMMENT = re.compile(r'("[^"\n]*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_FUNCTION = re.compile(
    rf"^[ \t]*(?:\.\w+\s+)*?\.(entry|func)\s*(?:\([^)]*\)\s*)?({NAME})\s*(?:\(([^)]*)\))?([^{{;]*)\{{", re.MULTILINE
)
_TYPED = rf"\.[a-z]+(\d+)\s+(?:\.ptr\s*(?:\.[a-z]+\s*)?\.align \d+\s+)?({NAME})((?:\[\d*\])*)"
_VARIABLE = re.compile(rf"\.(const|shared|global)\s+(?:\.attribute\([^)]*\)\s+)?\.align (\d+)\s+{_TYPED}\s*(=[^;]*)?;")
_STATEMENT = re.compile(rf"\.loc\s[^\n]*|[{{}}]|{NAME}\s*:(?!:)|[^\s;][^;]*;")
_INSTRUCTION = re.compile(r"(@!?\S+\s+)?([a-z][\w.:]*)\s*(.*);", re.DOTALL)
_OPERAND = re.compile(r"(?:\{[^}]*\}|\[[^\]]*\]|\([^)]*\)|[^,\s]|\s(?=[^,]))+")


@dataclass(frozen=True)
class PtxVariable:
    name: str
    space: str  # const, shared or global
    bytes: int  # 0 for dynamic shared memory
    initial: str  # empty if it has no initialiser

    @property
    def is_text(self) -> bool:
        """A string literal, or a __PRETTY_FUNCTION__."""
        return self.name.startswith(("$str", "__unnamed_"))


@dataclass(frozen=True)
class Instruction:
    """Or a label, directive or brace, which has only its text."""

    text: str
    guard: str = ""  # as in @!%p1
    opcode: tuple[str, ...] = ("",)  # as in ld, global, f32
    operands: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.opcode[0]

    @property
    def label(self) -> str | None:
        return self.text[:-1].strip() if self.text.endswith(":") else None


@dataclass(frozen=True)
class PtxFunction:
    name: str
    is_kernel: bool
    parameters: dict[str, int]  # the bytes of each
    start: int  # in the module's text
    end: int
    head: str  # up to its opening brace
    body: str

    @cached_property
    def instructions(self) -> list[Instruction]:
        return list(map(_instruction, _STATEMENT.findall(self.body)))

    @cached_property
    def words(self) -> set[str]:
        return set(re.findall(NAME, self.body))


class Ptx:
    def __init__(self, text: str) -> None:
        self.text = _COMMENT.sub(lambda found: found[1] or "", text)

    @cached_property
    def functions(self) -> dict[str, PtxFunction]:
        return {function.name: function for function in self._functions()}

    def _functions(self) -> Iterator[PtxFunction]:
        for head in _FUNCTION.finditer(self.text):
            depth, end = 1, head.end()
            for brace in re.compile("[{}]").finditer(self.text, end):
                depth, end = depth + (1 if brace[0] == "{" else -1), brace.end()
                if not depth:
                    break
            sizes = {name: _bytes(bits, shape) for bits, name, shape in re.findall(_TYPED, head[3] or "")}
            body = self.text[head.end() : end - 1]
            yield PtxFunction(head[2], head[1] == "entry", sizes, head.start(), end, head[0][:-1], body)

    @cached_property
    def variables(self) -> dict[str, PtxVariable]:
        found = _VARIABLE.findall(self.text)
        return {n: PtxVariable(n, space, _bytes(bits, shape), initial) for space, _, bits, n, shape, initial in found}

    @cached_property
    def strings(self) -> list[str]:
        literals = (v.initial for v in self.variables.values() if v.is_text)
        return [bytes(map(int, re.findall(r"\d+", text))).rstrip(b"\0").decode(errors="replace") for text in literals]

    @cached_property
    def files(self) -> dict[int, str]:
        return {int(number): path for number, path in re.findall(r'\.file\s+(\d+)\s+"([^"\n]*)"', self.text)}

    def reachable(self, kernel: str) -> list[PtxFunction]:
        """The kernel, then the functions that it calls."""
        found = [self.functions[kernel]]
        for caller in found:  # which grows meanwhile
            found += [f for name, f in self.functions.items() if name in caller.words and f not in found]
        return found

    def variables_of(self, kernel: str) -> list[PtxVariable]:
        words = set[str]().union(*(function.words for function in self.reachable(kernel)))
        return [variable for name, variable in self.variables.items() if name in words]


def _bytes(bits: str, shape: str) -> int:
    return int(bits) // 8 * math.prod(int(length or 0) for length in re.findall(r"\[(\d*)\]", shape))


def _instruction(text: str) -> Instruction:
    if not (parts := _INSTRUCTION.fullmatch(text)):
        return Instruction(text)
    operands = tuple(operand.strip() for operand in _OPERAND.findall(parts[3]))
    return Instruction(text, (parts[1] or "").strip(), tuple(parts[2].split(".")), operands)


def demangled(symbol: str) -> str:
    """As the source spells it, without template arguments. A function's own variable has only its own name."""
    if not (start := re.match(r"_Z(Z|N)?L?(?=\d|N)", symbol)):
        return symbol
    if start[1] == "Z":
        endings = ((found, symbol[found.end() :]) for found in re.finditer(r"E(\d+)", symbol))
        names = (rest[:size] for found, rest in endings if re.fullmatch(r"(_+\d+_?)?", rest[(size := int(found[1])) :]))
        return next(filter(None, names), symbol)
    parts, at = list[str](), start.end()
    while (length := re.compile(r"L?(\d+)").match(symbol, at)) and (start[1] or not parts):
        parts.append(symbol[length.end() : (at := length.end() + int(length[1]))])
    return "::".join(part for part in parts if not part.startswith(("_GLOBAL__N", "_INTERNAL_"))) or symbol
