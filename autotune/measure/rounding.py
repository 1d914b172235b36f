"""Tell rounding error from a fault, by running the default with its floats made doubles or its inputs nudged."""

import contextlib
import re
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from autotune.backends import DeviceError, Program, bound_arguments, least_local_bytes
from autotune.config import config_key
from autotune.errors import InputError
from autotune.measure.buffers import GuardedBuffer
from autotune.measure.compiler import Compiler
from autotune.measure.inputs import Arrays, filled, starts_filled
from autotune.measurement import TrialError
from autotune.space.elements import Array, Element
from autotune.space.model import Space
from autotune.space.plan import Argument, BufferArgument, LaunchPlan, LocalArgument, Plan, ScalarArgument
from autotune.workers.child import set_deadline

_MOST_ERROR = 0.01  # of a value; a result further than this from the precise one is wrong, whatever the default's is
_TYPICAL_TO_WORST = 8  # from the median of rounding errors to the largest among millions
_NUDGES = 2
_HEAD = """#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define _dp_divide(a, b) ((a) / (b))
#define _dp_recip(a) (1 / (a))
"""
_FLOATS = [
    (r"\b((?:convert_|as_|make_)?)float(\d*(?:_rt[eznp])?)\b", r"\1double\2"),
    (r"(?<![\w.])(?:\d+\.\d*|\.\d+|\d+(?=[eE]))(?:[eE][-+]?\d+)?[fF]\b", r"((double)\g<0>)"),
    (r"\b(?:M_\w+_F|FLT_(?:MAX|MIN|EPSILON)|MAXFLOAT|HUGE_VALF|INFINITY|NAN)\b", r"((double)\g<0>)"),
    (r"\b(?:native|half)_(divide|recip)\b", r"_dp_\1"),
    (r"\b(?:native|half)_(cos|exp|exp2|exp10|log|log2|log10|powr|rsqrt|sin|sqrt|tan)\b", r"\1"),
    (
        r"\b_*(r?sqrt|cbrt|exp(?:2|10|m1)?|log(?:2|10|1p)?|pow|a?(?:sin|cos|tan)h?|atan2|erfc?|fma|fabs|fmin|fmax)f(?=\s*\()",
        r"\1",
    ),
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


def is_same_computation(default: Array, precise: Array) -> bool:
    """A kernel that works on its floats' bits computes something else in double precision."""
    both = np.isfinite(default) & np.isfinite(precise)
    ours, theirs = default[both].astype(np.float64), precise[both].astype(np.float64)
    return bool(both.any() and np.linalg.norm(ours - theirs) <= 0.9 * np.linalg.norm(theirs))


def rounding_slack(default: Array, precise: Array) -> Array:
    """A result that is no further from the precise one than the default's, or than the default's usually is."""
    error, size = distance(default, precise), distance(precise, np.zeros_like(precise))
    if not error.any():
        return error
    usual = min(error.max(), _TYPICAL_TO_WORST * np.median(error[error > 0]))
    return np.asarray(np.minimum(1.001 * np.maximum(error, usual), _MOST_ERROR * (size + np.median(size))))


def distance(one: Array, other: Array) -> Array:
    """0 where either is not finite."""
    with np.errstate(all="ignore"):
        return np.asarray(np.nan_to_num(np.abs(one.astype(np.float64) - other.astype(np.float64)), posinf=0))


def nudged(inputs: Arrays, share: float) -> Iterator[Arrays]:
    """Floats changed by up to that share, each way in turn and inside their range, as rounding would change them."""
    rng = np.random.default_rng(0)
    for _ in range(_NUDGES):
        steps = {name: share * rng.uniform(-1, 1, array.shape) for name, array in inputs.items()}
        for sign in (1, -1):
            yield {
                name: np.clip(array * (1 + sign * steps[name]), array.min(), array.max()).astype(array.dtype)
                for name, array in inputs.items()
            }


def in_double(space: Space, plan: Plan, inputs: Arrays, compiler: Compiler, built: dict[str, Program]) -> Arrays:
    """Its single-precision outputs, NaN where it writes none. Empty if the device or the kernel does not allow it."""
    plan = plan.as_written
    outputs = [name for name, buffer in plan.buffers.items() if buffer.is_output and buffer.element.base == "float32"]
    runtime, limits = compiler.runtime, compiler.runtime.device.limits
    # Each buffer is there twice at twice the size, beside the three copies that a study has.
    has_room = 7 * sum(buffer.bytes for buffer in plan.buffers.values()) <= limits["global_mem_size"]
    if not (outputs and has_room and _can_be_widened(plan) and runtime.device.has_doubles):
        return {}
    promotion = _Promotion(exchanges=any(map(_EXCHANGES.search, space.source.files.values())))
    with contextlib.suppress(TrialError, InputError, DeviceError):
        if (key := config_key(plan.config)) not in built:
            built[key] = promotion.program(space, plan, compiler)
        program, buffers = built[key], {}
        for number, (name, buffer) in enumerate(plan.buffers.items()):
            spec, wider = space.buffers[name], replace(buffer, element=promotion.element(buffer.element))
            start = filled(name, spec, buffer) if spec.access == "scratch" and starts_filled(spec) else inputs.get(name)
            contents = None if start is None else start.astype(wider.element.dtype)
            buffers[name] = GuardedBuffer(runtime, wider, number, contents)
            buffers[name].restore()
        set_deadline("running the default in double precision", compiler.timeout_s)
        data = {name: buffer.data for name, buffer in buffers.items()}
        for launch in (promotion.launch(launch) for launch in plan.launches):
            kernel = program.kernel(launch.kernel)
            if least_local_bytes(kernel, launch) > runtime.device.most_local_bytes:
                return {}
            arguments = bound_arguments(launch.arguments, data)
            runtime.launch(kernel, launch.global_size, launch.local_size, arguments, launch.offset).wait()
        with np.errstate(all="ignore"):
            return {name: buffers[name].read().astype(np.float32) for name in outputs}
    return {}


def _can_be_widened(plan: Plan) -> bool:
    """Not where the place of a value would change in a way that is not known."""
    arguments = [argument for launch in plan.launches for argument in launch.arguments]
    elements = [
        *(b.element for b in plan.buffers.values()),
        *(a.element for a in arguments if isinstance(a, ScalarArgument)),
    ]
    has_parts = any(
        isinstance(argument, BufferArgument) and (argument.image or argument.span) for argument in arguments
    )
    return not has_parts and all(element and not element.is_mixed for element in elements)


class _Promotion:
    def __init__(self, exchanges: bool) -> None:
        self._rules = _FLOATS + _INTEGERS * exchanges
        self._wider = _WIDER | (_WIDER_INTEGERS if exchanges else {})
        self._head = _HEAD + "#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable\n" * exchanges

    def program(self, space: Space, plan: Plan, compiler: Compiler) -> Program:
        files = {name: self._text(text) for name, text in space.source.files.items()}
        files[space.source.name] = self._head + files[space.source.name]
        macros = {name: self._text(text) for name, text in plan.macros.items()}
        launches = tuple(map(self.launch, plan.launches))
        promoted = replace(plan, macros=macros, options=tuple(map(self._text, plan.options)), launches=launches)
        with tempfile.TemporaryDirectory() as folder:
            return compiler.build(promoted, source_path=replace(space.source, files=files).write(Path(folder)))

    def element(self, element: Element) -> Element:
        return replace(element, base=self._wider.get(element.base, element.base))

    def launch(self, launch: LaunchPlan) -> LaunchPlan:
        return replace(launch, kernel=self._text(launch.kernel), arguments=tuple(map(self._argument, launch.arguments)))

    def _argument(self, argument: Argument) -> Argument:
        if isinstance(argument, ScalarArgument) and argument.element:
            wider = self.element(argument.element)
            return ScalarArgument(
                wider, np.frombuffer(argument.data, argument.element.dtype).astype(wider.dtype).tobytes()
            )
        return replace(argument, bytes=2 * argument.bytes) if isinstance(argument, LocalArgument) else argument

    def _text(self, text: str) -> str:
        def promoted(line: str) -> str:
            for pattern, replacement in () if re.match(r"\s*#\s*include", line) else self._rules:
                line = re.sub(pattern, replacement, line)
            return line

        return "\n".join(map(promoted, text.split("\n")))
