"""A problem's host arrays: seeded inputs, and what the user's functions return."""

import zlib
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from autotune.errors import InputError, suggestion
from autotune.space.expression import Array
from autotune.space.hooks import Hook
from autotune.space.model import BufferSpec, DataFill, RandomFill, Space, fits
from autotune.space.plan import BufferPlan, Plan

Arrays = dict[str, Array]


def host_shape(buffer: BufferPlan) -> tuple[int, ...]:
    """A vector type adds a last axis."""
    return (*buffer.shape, buffer.element.lanes) if buffer.element.lanes > 1 else buffer.shape


def make_inputs(space: Space, plan: Plan) -> Arrays:
    """The contents of every buffer that is not poisoned, scratch buffers aside."""
    specs = {name: spec for name, spec in space.buffers.items() if spec.access != "scratch"}
    arrays = {name: filled(name, spec, plan.buffers[name]) for name, spec in specs.items() if starts_filled(spec)}
    if space.inputs:
        offered = plan.values | {name: array.copy() for name, array in arrays.items() if name in space.inputs.names}
        made = _call(space.inputs, offered | {"rng": np.random.default_rng(0)})
        arrays |= _returned(made, space.inputs, plan, list(arrays), as_stored=True)
    return arrays


def reference_outputs(reference: Hook, plan: Plan, inputs: Arrays, must_be_complete: bool) -> Arrays:
    outputs = [name for name, buffer in plan.buffers.items() if buffer.is_output]
    # Copies, because a reference may well work in place.
    made = _call(reference, plan.values | {name: inputs[name].copy() for name in reference.names & inputs.keys()})
    arrays = _returned(made, reference, plan, outputs, as_stored=False)
    for name in outputs:
        if must_be_complete and name not in arrays:
            raise InputError(f'{reference.where}: it returns no {name!r}; add it, or give {name} access = "scratch"')
    return arrays


def starts_filled(spec: BufferSpec) -> bool:
    return spec.fill is not None or spec.access in ("read", "readwrite")


def filled(name: str, spec: BufferSpec, buffer: BufferPlan) -> Array:
    fill, shape, element = RandomFill() if spec.fill is None else spec.fill, host_shape(buffer), buffer.element
    if isinstance(fill, DataFill):
        return _conformed(fill.data, buffer, f"{spec.where}.fill", as_stored=True)
    for value in (fill.low, fill.high) if isinstance(fill, RandomFill) else (fill,):
        if value is not None and not fits(value, element):
            raise InputError(f"{spec.where}.fill: {element.base} cannot hold {value}; change the fill or the type")
    if not isinstance(fill, RandomFill):
        return np.full(shape, fill, element.dtype)
    rng = np.random.default_rng(zlib.crc32(name.encode()))  # the same in every study, whatever its seed
    low, high = fill.low or 0, fill.high if fill.high is not None else 1 if element.dtype.kind == "f" else 99
    if low > high:
        raise InputError(f"{spec.where}.fill: low ({low}) is above high ({high}); give both, in order")
    if element.dtype.kind != "f":
        return rng.integers(int(low), int(high), shape, element.dtype, endpoint=True)
    unit = rng.random(shape, np.float64 if element.base == "float64" else np.float32)
    return (unit if (low, high) == (0, 1) else low + (high - low) * unit).astype(element.dtype, copy=False)


def _call(hook: Hook, offered: Mapping[str, Any]) -> Any:
    try:
        return hook(offered)
    except (Exception, SystemExit) as error:
        raise hook.failure(error) from None


def _returned(made: object, hook: Hook, plan: Plan, allowed: Collection[str], as_stored: bool) -> Arrays:
    if not isinstance(made, Mapping):
        example = f'{{"{next(iter(allowed), "name")}": array}}'
        raise InputError(f"{hook.where}: it must return a dict such as {example}, not {type(made).__name__}")
    for name in made.keys() - set(allowed):
        raise InputError(f"{hook.where}: it cannot give the buffer {name!r}; {suggestion(str(name), allowed)}")
    return {
        name: _conformed(data, plan.buffers[name], f"{hook.where}: {name}", as_stored) for name, data in made.items()
    }


def _conformed(data: Any, buffer: BufferPlan, where: str, as_stored: bool) -> Array:
    """In the buffer's shape and type. A reference's whole numbers wrap around, as the kernel's do."""
    array, shape, dtype = np.asarray(data), host_shape(buffer), buffer.element.dtype
    if array.dtype.kind == "c":
        array = np.stack([array.real, array.imag], axis=-1)
    flat_or_squeezed = array.ndim <= 1 or len(shape) == 1 or array.squeeze().shape == tuple(n for n in shape if n > 1)
    if array.size != np.prod(shape) or not (flat_or_squeezed or array.ndim != len(shape)):
        raise InputError(f"{where} has the shape {array.shape}, but the buffer's is {shape}; make them agree")
    if array.dtype.kind not in "biuf":
        raise InputError(f"{where} holds {array.dtype}, not numbers; give an array of {dtype}")
    with np.errstate(all="ignore"):
        converted = np.ascontiguousarray(array, dtype).reshape(shape)
    may_lose = dtype.kind != "f" and array.dtype != dtype and (as_stored or array.dtype.kind == "f")
    if may_lose and not np.array_equal(converted, array.reshape(shape)):
        raise InputError(f"{where} holds values that {dtype} cannot; round them, or change the buffer's type")
    return converted
