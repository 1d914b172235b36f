"""What a stretch of PTX does each time that it runs: its arithmetic, and what it has to wait for."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from autotune.source import Location
from autotune.source.cuda.ptx import NAME, Instruction
from autotune.trace.ptx.origins import results
from autotune.trace.sites import IN_FLIGHT

Placed = tuple[Instruction, Location]

_ARITHMETIC = ("add", "sub", "mul", "fma", "mad", "min", "max", "abs", "neg", "mul24", "mad24", "dp4a", "dp2a", "sad")
_LOGIC = ("and", "or", "xor", "not", "shl", "shr", "shf", "setp", "set", "selp", "lop3", "bfe", "bfi", "popc", "clz")
_SPECIAL = ("div", "rem", "sqrt", "rsqrt", "rcp", "sin", "cos", "ex2", "lg2", "tanh")
_FLOAT = re.compile(r"b?f(16|32|64)(x2)?")
_CYCLES = {"integer_ops": 1, "special_steps": 2}  # for each; floating point takes four
_FAR_LOAD = 1 << 20  # so that one sum counts both the loads and the cycles on a path
_COUNTING_CYCLES = 2  # a loop's own counter makes a chain this long


def operation_counts(instruction: Instruction) -> dict[str, int]:
    name, floats = instruction.name, list(filter(None, map(_FLOAT.fullmatch, instruction.opcode[1:])))
    if name == "cvt":
        return {"conversions": 1} if floats and len({*instruction.opcode[-2:]}) == 2 else {}
    if name in _SPECIAL and (floats or not instruction.operands[-1].lstrip("-").isdigit()):
        counts = {"special_ops": 1, "special_steps": 2 if "approx" in instruction.opcode else 6 if floats else 16}
    elif name in _ARITHMETIC and floats:
        counts = {"float_ops": (1 + (name in ("fma", "mad"))) * (2 if floats[0][2] else 1)}
    else:
        return {"integer_ops": 1} if name in (*_ARITHMETIC, *_LOGIC, *_SPECIAL) else {}
    is_double = any(found[1] == "64" for found in floats)
    return counts | ({"double_ops": counts.get("float_ops", 1)} if is_double else {})


def block_tally(block: Sequence[Placed], is_loop: bool) -> Counter[tuple[Location, str]]:
    """`is_loop`: it branches back to its own start."""
    tally = Counter[tuple[Location, str]]()
    for instruction, at in block:
        tally.update({(at, name): count for name, count in operation_counts(instruction).items()})
    tally.update((at, "round_trips") for at in _round_trips(block))
    loads, cycles = divmod(_chain(block), _FAR_LOAD) if is_loop else (0, 0)
    tally[block[-1][1], "chased_loads"] += loads
    tally[block[-1][1], "chain_cycles"] += cycles * (cycles > _COUNTING_CYCLES)
    return +tally


def _is_far_load(instruction: Instruction) -> bool:
    return instruction.name == "ld" and "global" in instruction.opcode


def _read(instruction: Instruction) -> list[str]:
    return re.findall(NAME, " ".join(instruction.operands[bool(results(instruction)) :]))


def _round_trips(block: Sequence[Placed]) -> Iterator[Location]:
    """Loads go out together until one needs another's result, or must follow a store that may be to its address."""
    awaited, in_flight = set[str](), 0
    for instruction, at in block:
        if _is_far_load(instruction):
            if not 0 < in_flight < IN_FLIGHT or awaited.intersection(_read(instruction)):
                yield at
                awaited, in_flight = set(), 0
            in_flight += 1
        elif instruction.name in ("bar", "barrier") or (instruction.name == "st" and "global" in instruction.opcode):
            in_flight = 0
        if _is_far_load(instruction) or awaited.intersection(_read(instruction)):
            awaited.update(results(instruction))


def _chain(block: Sequence[Placed]) -> int:
    """The longest path from a value in one iteration to the same value in the next."""
    steps = [(_read(one), results(one), _latency(one)) for one, _ in block]
    ready, before = Counter[str](), Counter[str]()
    for _ in range(3):  # by the last, only what really recurs still grows
        before = ready.copy()
        for read, written, latency in steps:
            for name in written:
                ready[name] = max((ready[source] for source in read), default=0) + latency
    return max((ready - before).values(), default=0)


def _latency(instruction: Instruction) -> int:
    counts = operation_counts(instruction)
    cycles = 4 if "float_ops" in counts else sum(cycles * counts.get(name, 0) for name, cycles in _CYCLES.items())
    return _FAR_LOAD if _is_far_load(instruction) else 8 if instruction.name == "ld" else cycles
