"""Talk to the device's compiler: read its options, ask for its macros, and build the tracer's programs."""

import functools
import shlex
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl

from autotune.counters.trace.layout import Array

# Generated code may warn, PoCL can lose the log unless it optimises, and the tracer sets its own register limit.
_DROPPED_FLAGS = ("-Werror", "-cl-opt-disable", "-cl-nv-maxrregcount")
_ANSWER_BYTES = 4096
_MACRO_QUERY = """
#define QUOTE(text) #text
#define EXPANDED(name) QUOTE(name) "\\n"
__constant char answer[] = %s;
__kernel void ask(__global char *out) { for (int i = 0; i < min((int)sizeof(answer), %d); ++i) out[i] = answer[i]; }
"""


@dataclass(frozen=True)
class Options:
    macros: dict[str, str]
    folders: list[Path]
    flags: tuple[str, ...]  # what is left for the device, which gets expanded source


def read_options(options: Sequence[str]) -> Options:
    macros, folders, flags = {}, [], []
    words = iter([word for option in options for word in shlex.split(option)])
    for word in words:
        if word[:2] not in ("-D", "-U", "-I"):
            flags += [word] if not word.startswith(_DROPPED_FLAGS) else []
            continue
        name, equals, text = (operand := word[2:] or next(words, "")).partition("=")
        if word[:2] == "-D":
            macros[name] = text if equals else "1"
        elif word[:2] == "-U":
            macros.pop(name, None)
        else:
            folders.append(Path(operand))
    return Options(macros, folders, tuple(flags))


def build_kernel(context: cl.Context, source: str, name: str, flags: Sequence[str] = ()) -> cl.Kernel:
    with warnings.catch_warnings(action="ignore"):
        program = cl.Program(context, source).build([*flags, "-w"], cache_dir=False)  # type: ignore[arg-type]
    return cl.Kernel(program, name)


@functools.lru_cache(maxsize=256)
def compiler_macros(queue: cl.CommandQueue, flags: tuple[str, ...], names: tuple[str, ...]) -> dict[str, str]:
    """Those of these names that the device's compiler defines, with their values."""
    source = _MACRO_QUERY % (" ".join(f"EXPANDED({name})" for name in names), _ANSWER_BYTES)
    answer = np.zeros(_ANSWER_BYTES, np.uint8)
    buffer = upload(queue, answer)
    launch(queue, build_kernel(queue.context, source, "ask", flags), (1,), (1,), [buffer])
    cl.enqueue_copy(queue, answer, buffer)
    values = answer.tobytes().decode(errors="replace").split("\n")
    return {name: value for name, value in zip(names, values, strict=False) if value != name}


def upload(queue: cl.CommandQueue, array: Array) -> cl.Buffer:
    return cl.Buffer(queue.context, cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR, hostbuf=array)


def launch(
    queue: cl.CommandQueue,
    kernel: cl.Kernel,
    size: tuple[int, ...],
    local_size: tuple[int, ...],
    arguments: Sequence[Any],
) -> None:
    for index, argument in enumerate(arguments):
        kernel.set_arg(index, argument)
    cl.enqueue_nd_range_kernel(queue, kernel, size, local_size)
