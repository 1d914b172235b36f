"""What a statement of inline PTX does, as far as the names of its instructions tell."""

import re

from autotune.source.syntax import Node
from autotune.trace.sites import Blind, KernelMap

_STRING = re.compile(r'"((?:[^"\\]|\\.)*)"')
_INSTRUCTION = re.compile(r"(?:^|[;{}])\s*(?:\w+:\s)?\s*(?:@!?%?\w+\s+)?([a-z][\w.]*)")
_KNOWS_THE_GRID = re.compile(r"%n?(ctaid|clusterid)")

_WAVE = re.compile(r"(shfl|vote|match|redux|bar\.warp)\b")
_FENCE = re.compile(r"(membar|fence)\b")
_FREE = re.compile(r"(mov|cvta?|activemask|prefetchu?|nanosleep)\b")
_LOAD = re.compile(r"(ld|ldu|ldmatrix|wmma\.load)\b")
_ARITHMETIC = re.compile(
    r"(addc?|subc?|mul(24)?|mad(c|24)?|fma|div|rem|abs|neg|min|max|sad|rcp|r?sqrt|sin|cos|tanh|lg2|ex2|and|or|xor|not"
    r"|cnot|lop3|sh[lrf]|bf[ei]|bfind|brev|bmsk|fns|popc|clz|prmt|dp[24]a|setp?|selp|slct|testp|copysign"
    r"|v(add|sub|absdiff|min|max|shl|shr|mad|set|avrg)[24]?|mma|wmma\.mma)\b"
)


def is_plain_input(statement: Node, operand: Node) -> bool:
    """By its constraint: "r", but not "=r", "+r" or "m"."""
    return not set("=+m") & set(_STRING.findall(statement.source.text[statement.start : operand.start])[-1])


def note_assembly(statement: Node, kernel: KernelMap) -> None:
    """It runs as it is. So what it loads or computes is unknown, and what might write or jump is refused."""
    template = re.search(rf"({_STRING.pattern}\s*)+", statement.code)
    text = re.sub(r"\\[nt]", " ", "".join(_STRING.findall(template[0] if template else "")))
    if _KNOWS_THE_GRID.search(text):
        raise statement.refusal("the tracer cannot follow assembly that asks for the work-group's position")
    for instruction in _INSTRUCTION.findall(text):
        if _WAVE.match(instruction):
            kernel.shuffles_in_assembly = True
        elif _FENCE.match(instruction):
            kernel.builtins.add("mem_fence")
        elif _LOAD.match(instruction):
            kernel.blind.add((statement.location, Blind.LOADS))
        elif _ARITHMETIC.match(instruction):
            kernel.blind.add((statement.location, Blind.ARITHMETIC))
        elif not _FREE.match(instruction):
            raise statement.refusal(f"the tracer cannot follow the instruction {instruction}")
