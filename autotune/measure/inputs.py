"""A problem's host arrays: seeded inputs, and what the user's functions return."""

import functools
import os
import zlib
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from autotune.errors import InputError, suggestion
from autotune.space.elements import Array, Element
from autotune.space.hooks import Hook
from autotune.space.model import BufferSpec, DataFill, RandomFill, Space, fits
from autotune.space.plan import BufferPlan, Plan

Arrays = dict[str, Array]

_PART, _MOST_THREADS = 2**20, 8


def host_shape(buffer: BufferPlan) -> tuple[int, ...]:
    """A vector type adds a last axis."""
    return (*buffer.shape, buffer.element.lanes) if buffer.element.lanes > 1 else buffer.shape


def as_stored(contents: Array, buffer: BufferPlan) -> Array:
    """A 3-vector takes the room of a 4-vector."""
    return np.pad(contents, [(0, 0)] * (contents.ndim - 1) + [(0, 1)]) if buffer.element.has_unused_lane else contents


def from_stored(stored: Array, buffer: BufferPlan) -> Array:
    lanes = stored.reshape(*buffer.shape, buffer.element.stored_lanes)[..., : buffer.element.lanes]
    return np.ascontiguousarray(lanes).reshape(host_shape(buffer))


def make_inputs(space: Space, plan: Plan) -> tuple[Arrays, frozenset[str]]:
    """The contents of every buffer that is not poisoned, scratch buffers aside, and which of them a function made."""
    fill = functools.cache(lambda name: filled(name, space.buffers[name], plan.buffers[name]))
    taken = {name: fill(name) for name in input_names(space) if space.inputs and name in space.inputs.names}
    given = (made := generated(space, plan, taken, seed=0)) | space.given_inputs
    return {name: given[name] if name in given else fill(name) for name in input_names(space)} | given, frozenset(made)


def input_names(space: Space) -> list[str]:
    return [name for name, spec in space.buffers.items() if spec.access != "scratch" and starts_filled(spec)]


def generated(space: Space, plan: Plan, arrays: Arrays, seed: int) -> Arrays:
    """What the space's `inputs` function gives."""
    if not space.inputs:
        return {}
    offered = plan.values | for_users({name: arrays[name] for name in space.inputs.names & arrays.keys()}, plan)
    made = _call(space.inputs, offered | {"rng": np.random.default_rng(seed)})
    return _returned(made, space.inputs, plan, input_names(space), must_fit=True)


def reference_outputs(reference: Hook, plan: Plan, inputs: Arrays, must_be_complete: bool) -> Arrays:
    outputs = [name for name, buffer in plan.buffers.items() if buffer.is_output]
    made = _call(reference, plan.values | for_users({n: inputs[n] for n in reference.names & inputs.keys()}, plan))
    arrays = _returned(made, reference, plan, outputs, must_fit=False)
    for name in outputs:
        if must_be_complete and name not in arrays:
            raise InputError(f'{reference.where}: it returns no {name!r}; add it, or give {name} access = "scratch"')
    return arrays


def starts_filled(spec: BufferSpec) -> bool:
    return spec.fill is not None or spec.access in ("read", "readwrite")


def filled(name: str, spec: BufferSpec, buffer: BufferPlan) -> Array:
    fill, shape, element = RandomFill() if spec.fill is None else spec.fill, host_shape(buffer), buffer.element
    if isinstance(fill, DataFill):
        return conformed(fill.data, buffer, f"{spec.where}.fill", must_fit=True)
    if element.is_mixed:
        return _filled_fields(name, spec, buffer)
    for value in (fill.low, fill.high) if isinstance(fill, RandomFill) else (fill,):
        if value is not None and not fits(value, element):
            raise InputError(f"{spec.where}.fill: {element.base} cannot hold {value}; change the fill or the type")
    if not isinstance(fill, RandomFill):
        return np.full(shape, fill, element.dtype)
    seed = zlib.crc32(name.encode())  # the same in every study, whatever its seed
    low, high = random_range(fill, element.dtype)
    if low > high:
        raise InputError(f"{spec.where}.fill: low ({low}) is above high ({high}); give both, in order")
    if element.dtype.kind != "f":
        return np.random.default_rng(seed).integers(int(low), int(high), shape, element.dtype, endpoint=True)
    values, real = np.empty(shape, element.dtype), np.float64 if element.base == "float64" else np.float32

    def draw(part: slice) -> None:
        """Each step of the generator gives 8 bytes, so the parts join up to the one stream."""
        stream = np.random.Generator(np.random.PCG64(seed).advance(part.start * real().itemsize // 8))
        unit = stream.random(len(target := values.reshape(-1)[part]), real)
        target[:] = unit if (low, high) == (0, 1) else low + (high - low) * unit

    _in_parts(draw, values.size, _PART)
    return values


def _in_parts(work: Callable[[slice], None], length: int, step: int) -> None:
    parts = [slice(start, start + step) for start in range(0, length, step)]
    with ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1)) as threads:
        list((threads.map if len(parts) > 1 else map)(work, parts))


def _copied(array: Array, dtype: np.dtype[Any]) -> Array:
    """In C order. One core takes a second to turn a large transposed array over."""
    copy = np.empty(array.shape, dtype)

    def fill(part: slice) -> None:
        with np.errstate(all="ignore"):
            np.atleast_1d(copy)[part] = np.atleast_1d(array)[part]

    rows = len(np.atleast_1d(array))
    _in_parts(fill, rows, max(1, rows * _PART // max(1, array.size)))
    return copy


def _filled_fields(name: str, spec: BufferSpec, buffer: BufferPlan) -> Array:
    contents = np.zeros(host_shape(buffer), np.uint8)
    for field, values in buffer.element.numbers(contents).items():
        values[...] = filled(name + field, spec, BufferPlan(Element(values.dtype.name), values.shape, buffer.access))
    return contents


def for_users(arrays: Arrays, plan: Plan) -> Arrays:
    """Copies, because a user's function may well work in place. Structs have their fields by name."""
    return {name: plan.buffers[name].element.records(_copied(array, array.dtype)) for name, array in arrays.items()}


def random_range(fill: RandomFill, dtype: np.dtype[Any]) -> tuple[float, float]:
    low, high = fill.low or 0, fill.high if fill.high is not None else 1 if dtype.kind == "f" else 99
    return (low, high) if dtype.kind == "f" else (int(low), int(high))


def _call(hook: Hook, offered: Mapping[str, Any]) -> Any:
    try:
        return hook(offered)
    except (Exception, SystemExit) as error:
        raise hook.failure(error) from None


def _returned(made: object, hook: Hook, plan: Plan, allowed: Collection[str], must_fit: bool) -> Arrays:
    if not isinstance(made, Mapping):
        example = f'{{"{next(iter(allowed), "name")}": array}}'
        raise InputError(f"{hook.where}: it must return a dict such as {example}, not {type(made).__name__}")
    for name in made.keys() - set(allowed):
        raise InputError(f"{hook.where}: it cannot give the buffer {name!r}; {suggestion(str(name), allowed)}")
    return {name: conformed(data, plan.buffers[name], f"{hook.where}: {name}", must_fit) for name, data in made.items()}


def conformed(data: Any, buffer: BufferPlan, where: str, must_fit: bool) -> Array:
    """In the buffer's shape and type. A reference's whole numbers wrap around, as the kernel's do."""
    array, shape, dtype = np.asarray(data), host_shape(buffer), buffer.element.dtype
    if buffer.element.struct and (array.dtype.names or buffer.element.is_mixed):
        array = _as_lanes(array, buffer.element, where)
    if array.dtype.kind == "c":
        array = np.stack([array.real, array.imag], axis=-1)
    flat_or_squeezed = array.ndim <= 1 or len(shape) == 1 or array.squeeze().shape == tuple(n for n in shape if n > 1)
    if array.size != np.prod(shape) or not (flat_or_squeezed or array.ndim != len(shape)):
        raise InputError(f"{where} has the shape {array.shape}, but the buffer's is {shape}; make them agree")
    if array.dtype.kind not in "biuf":
        raise InputError(f"{where} holds {array.dtype}, not numbers; give an array of {dtype}")
    converted = (array if array.flags.c_contiguous and array.dtype == dtype else _copied(array, dtype)).reshape(shape)
    may_lose = dtype.kind != "f" and array.dtype != dtype and (must_fit or array.dtype.kind == "f")
    if may_lose and not np.array_equal(converted, array.reshape(shape)):
        raise InputError(f"{where} holds values that {dtype} cannot; round them, or change the buffer's type")
    return converted


def _as_lanes(records: Array, element: Element, where: str) -> Array:
    assert element.struct
    wanted = element.struct.dtype
    if records.dtype.names != wanted.names:
        fields = ", ".join(wanted.names or ())
        raise InputError(f"{where} holds {records.dtype}; give a structured array with the fields {fields}")
    if records.dtype != wanted:  # a copy would lose the padding, in which a union keeps its other members
        try:
            (laid_out := np.zeros(records.shape, wanted))[...] = records
        except (TypeError, ValueError) as error:
            raise InputError(f"{where} does not fit {element} ({error}); give each field its type and shape") from None
        records = laid_out
    return np.ascontiguousarray(records).view(element.dtype).reshape(*records.shape, element.lanes)
