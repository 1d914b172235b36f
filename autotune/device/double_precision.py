"""Run a kernel with its floats made doubles, which shows how much of its answer is rounding error."""

import contextlib
import re
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyopencl as cl

from autotune.config import config_key
from autotune.device.compiler import Compiler
from autotune.device.inputs import Arrays, filled, starts_filled
from autotune.device.memory import GuardedBuffer, kernel_argument
from autotune.device.worker import allow
from autotune.errors import InputError
from autotune.measurement import TrialError
from autotune.space.elements import Element
from autotune.space.model import Space
from autotune.space.plan import Argument, LocalArgument, Plan, ScalarArgument

_HEAD = """#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define _dp_divide(a, b) ((a) / (b))
#define _dp_recip(a) (1 / (a))
"""
_FLOATS = [
    (r"\b((?:convert_|as_)?)float(\d*(?:_rt[eznp])?)\b", r"\1double\2"),
    (r"(?<![\w.])(?:\d+\.\d*|\.\d+|\d+(?=[eE]))(?:[eE][-+]?\d+)?[fF]\b", r"((double)\g<0>)"),
    (r"\b(?:M_\w+_F|FLT_(?:MAX|MIN|EPSILON)|MAXFLOAT|HUGE_VALF|INFINITY|NAN)\b", r"((double)\g<0>)"),
    (r"\b(?:native|half)_(divide|recip)\b", r"_dp_\1"),
    (r"\b(?:native|half)_(cos|exp|exp2|exp10|log|log2|log10|powr|rsqrt|sin|sqrt|tan)\b", r"\1"),
]
# An atomic sum of floats exchanges their bits as integers, which then have to be twice as wide too.
_EXCHANGES = re.compile(r"\batom(?:ic)?_(?:cmp)?xchg\b")
_INTEGERS = [
    (r"\b((?:convert_|as_)?u?)int(\d*)\b", r"\1long\2"),
    (r"\bunsigned\b(?!\s+(?:long|short|char))", "ulong"),
    (r"\batomic_(?=\w+\s*\()", "atom_"),
]
_WIDER = {"float32": "float64"}
_WIDER_INTEGERS = {"int32": "int64", "uint32": "uint64"}


def in_double(space: Space, plan: Plan, inputs: Arrays, compiler: Compiler, built: dict[str, cl.Program]) -> Arrays:
    """Its single-precision outputs, NaN where it writes none. Empty if the device or the kernel does not allow it."""
    outputs = [name for name, buffer in plan.buffers.items() if buffer.is_output and buffer.element.base == "float32"]
    # Each buffer is there twice at twice the size, beside the three copies that a study has.
    has_room = 7 * sum(buffer.bytes for buffer in plan.buffers.values()) <= compiler.device.limits["global_mem_size"]
    if not (outputs and has_room and "cl_khr_fp64" in compiler.device.extensions):
        return {}
    promotion = _Promotion(exchanges=any(map(_EXCHANGES.search, space.source.files.values())))
    with contextlib.suppress(TrialError, InputError, cl.Error):
        if (key := config_key(plan.config)) not in built:
            built[key] = promotion.program(space, plan, compiler)
        program, buffers = built[key], {}
        for number, (name, buffer) in enumerate(plan.buffers.items()):
            spec, wider = space.buffers[name], replace(buffer, element=promotion.element(buffer.element))
            start = filled(name, spec, buffer) if spec.access == "scratch" and starts_filled(spec) else inputs.get(name)
            contents = None if start is None else start.astype(wider.element.dtype)
            buffers[name] = GuardedBuffer(compiler.queue, wider, number, contents)
            buffers[name].restore()
        allow("running the default in double precision", compiler.timeout_s)
        for launch in plan.launches:
            kernel, data = cl.Kernel(program, launch.kernel), {name: buffer.data for name, buffer in buffers.items()}
            for at, argument in enumerate(launch.arguments):
                kernel.set_arg(at, kernel_argument(promotion.argument(argument), data))
            local = kernel.get_work_group_info(cl.kernel_work_group_info.LOCAL_MEM_SIZE, compiler.queue.device)
            if local > compiler.device.limits["local_mem_size"]:
                return {}
            cl.enqueue_nd_range_kernel(compiler.queue, kernel, launch.global_size, launch.local_size).wait()
        with np.errstate(all="ignore"):
            return {name: buffers[name].read().astype(np.float32) for name in outputs}
    return {}


class _Promotion:
    def __init__(self, exchanges: bool) -> None:
        self._rules = _FLOATS + _INTEGERS * exchanges
        self._wider = _WIDER | (_WIDER_INTEGERS if exchanges else {})
        self._head = _HEAD + "#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable\n" * exchanges

    def program(self, space: Space, plan: Plan, compiler: Compiler) -> cl.Program:
        files = {name: self._text(text) for name, text in space.source.files.items()}
        files[space.source.name] = self._head + files[space.source.name]
        macros = {name: self._text(text) for name, text in plan.macros.items()}
        promoted = replace(plan, macros=macros, options=tuple(map(self._text, plan.options)))
        with tempfile.TemporaryDirectory() as folder:
            return compiler.build(promoted, source_path=replace(space.source, files=files).write(Path(folder)))[0]

    def element(self, element: Element) -> Element:
        return replace(element, base=self._wider.get(element.base, element.base))

    def argument(self, argument: Argument) -> Argument:
        if isinstance(argument, ScalarArgument):
            wider = self.element(argument.element)
            return ScalarArgument(
                wider, np.frombuffer(argument.data, argument.element.dtype).astype(wider.dtype).tobytes()
            )
        return LocalArgument(2 * argument.bytes) if isinstance(argument, LocalArgument) else argument

    def _text(self, text: str) -> str:
        def promoted(line: str) -> str:
            for pattern, replacement in () if re.match(r"\s*#\s*include", line) else self._rules:
                line = re.sub(pattern, replacement, line)
            return line

        return "\n".join(map(promoted, text.split("\n")))
