"""Spell as CUDA again the OpenCL C that `to_opencl` made and the rewrites changed. Every line stays one line."""

import math
import re

from autotune.source.cuda import names
from autotune.source.cuda.to_opencl import HIDDEN

_REQUIRED = re.compile(
    r"__attribute__\(\(reqd_work_group_size\(([\d, ]+)\)\)\)(\s*[^(]*?)(?:/\*@__launch_bounds__.*?@\*/)?(?=[^(/]*\()"
)
_DYNAMIC = re.compile(r",(\s*)__local ([^,*(){}]+?) ?\*(\w+)\)([^{;]*\{)")
_VECTOR_STORE = re.compile(r"(\((?:__\w+ )?(\w+) \*\)[^;]*? = vload\d)\(")
_AXES = "xyz"
_SPELLINGS = {
    r"\b__kernel\b": "__global__", r"\b__(global|private) ": "", r"\b__constant\b": "const",
    r"\b__local (?=[^;=\[(]*\(?\*)": "", r"\b__local\b": "__shared__", r"\brestrict\b": "__restrict__",
    r"\bbarrier\(CLK_\w+\)": "__syncthreads()", r"\b__auto_type\b": "auto", rf" {names.UNSET}\b": "",
    r"\bu(char|short|int)\b": r"unsigned \1", r"\bulong\b": "unsigned long long", rf"\b{names.WARP_PREFIX}(?=__)": "",
    r"=(\s+)\([\w ]+\)\{": r"=\1{",  # C++ has no compound literals
    **{rf"\b{opencl}\b": cuda for cuda, opencl in names.ATOMICS.items()},
}  # fmt: skip
_WHOLE_LAUNCH = {
    "get_global_id": "(blockIdx.{0} * blockDim.{0} + threadIdx.{0})",
    "get_global_size": "(gridDim.{0} * blockDim.{0})",
}
_POSITION = re.compile(r"(\(\(uint\)|\(u?int\))?\b(get_\w+)\(([012])\)")


def as_cuda(lines: list[str]) -> tuple[list[str], list[str]]:
    """The helpers that must go in front of them, and the lines."""
    text = _REQUIRED.sub(_launch_bounds, "\n".join(lines))
    text = _DYNAMIC.sub(r"\1)\4 extern __shared__ \2 \3[];", text)
    text = _POSITION.sub(_position, _VECTOR_STORE.sub(r"\1<\2>(", text))
    for pattern, spelling in _SPELLINGS.items():
        text = re.sub(pattern, spelling, text)
    helpers = [_helper(*found) for found in sorted(set(re.findall(r"\bv(load|store)([24])\b", text)))]
    return helpers, [line.rstrip() for line in names.unescaped(HIDDEN.sub(r"\1", text)).split("\n")]


def _launch_bounds(required: re.Match[str]) -> str:
    return f"__launch_bounds__({math.prod(map(int, required[1].split(',')))}){required[2]}"


def _position(query: re.Match[str]) -> str:
    """CUDA's own have 32 bits. Where nothing narrows OpenCL's, it has 64."""
    spellings = {opencl: f"{cuda}.{{0}}" for cuda, opencl in names.POSITIONS.items()} | _WHOLE_LAUNCH
    if query[2] not in spellings:
        return query[0]
    cast = (query[1] or "(size_t)").replace("(uint)", "")
    return cast + spellings[query[2]].format(_AXES[int(query[3])])


def _helper(direction: str, lanes: str) -> str:
    head, places = "template <class Vector, class Lane> __device__ inline", list(enumerate("xyzw"[: int(lanes)]))
    if direction == "load":
        values = ", ".join(f"p[{at}]" for at, _ in places)
        return f"{head} Vector vload{lanes}(int, const Lane *p) {{ return {{{values}}}; }}"
    moves = " ".join(f"p[{at}] = v.{lane};" for at, lane in places)
    return f"{head} void vstore{lanes}(Vector v, int, Lane *p) {{ {moves} }}"
