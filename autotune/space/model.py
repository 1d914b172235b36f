"""A space: a kernel, its parameters, its buffers and how to launch it."""

import functools
import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from autotune.config import PLACEHOLDER, Config, Value, config_key, macro_text, substituted
from autotune.device import Device
from autotune.errors import InputError
from autotune.files import file_digest
from autotune.source.files import KernelSource
from autotune.space.elements import Array, Element, element_named
from autotune.space.evaluation import Scope
from autotune.space.expression import Expression
from autotune.space.hooks import Hook
from autotune.space.plan import (
    Access,
    Argument,
    BufferArgument,
    BufferPlan,
    LaunchPlan,
    LocalArgument,
    Plan,
    ScalarArgument,
)


@dataclass(frozen=True)
class Template:
    """Text in which {NAME} takes a parameter's or define's value."""

    text: str
    where: str

    @property
    def names(self) -> frozenset[str]:
        return frozenset(PLACEHOLDER.findall(self.text))

    def value(self, scope: Scope) -> str:
        return substituted(self.text, scope)

    def element(self, scope: Scope) -> Element:
        try:
            return element_named(self.value(scope))
        except InputError as error:
            raise InputError(f"{self.where}: {error}") from None


@dataclass(frozen=True)
class RandomFill:
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class DataFill:
    data: Array
    file: Path | None = None


Fill = RandomFill | DataFill | int | float


@dataclass(frozen=True)
class BufferSpec:
    type: Template
    shape: tuple[Expression, ...]
    access: Access
    where: str
    fill: Fill | None = None
    rtol: float | None = None
    atol: float | None = None

    @property
    def names(self) -> frozenset[str]:
        return self.type.names.union(*(extent.names for extent in self.shape))

    def plan(self, scope: Scope) -> BufferPlan:
        return BufferPlan(self.type.element(scope), tuple(extent.count(scope) for extent in self.shape), self.access)


@dataclass(frozen=True)
class ScalarSpec:
    type: Template
    lanes: tuple[Expression, ...]

    def plan(self, scope: Scope) -> ScalarArgument:
        element, values = self.type.element(scope), [lane.number(scope) for lane in self.lanes]
        if len(values) not in (1, element.lanes):
            raise InputError(f"{self.type.where}: {element} takes {element.lanes} values, not {len(values)}")
        for lane, value in zip(self.lanes, values, strict=True):
            if not fits(value, element):
                raise lane.error(f"gives {value}, which {element.base} cannot hold; use a type that can")
        return ScalarArgument(element, np.resize(np.array(values, element.dtype), element.stored_lanes).tobytes())


@dataclass(frozen=True)
class LocalSpec:
    bytes: Expression


ArgumentSpec = BufferArgument | ScalarSpec | LocalSpec


@dataclass(frozen=True)
class LaunchSpec:
    kernel: Template
    global_size: tuple[Expression, ...]
    local_size: tuple[Expression, ...] | None
    arguments: tuple[ArgumentSpec, ...]
    where: str

    def plan(self, scope: Scope) -> LaunchPlan:
        return LaunchPlan(
            self.kernel.value(scope),
            tuple(extent.count(scope) for extent in self.global_size),
            tuple(extent.count(scope) for extent in self.local_size) if self.local_size else None,
            tuple(_argument(argument, scope) for argument in self.arguments),
        )


@dataclass(frozen=True)
class Space:
    name: str
    origin: str  # its file, as messages name it
    folder: Path  # where its paths start from
    source: KernelSource
    parameters: dict[str, tuple[Value, ...]]
    buffers: dict[str, BufferSpec]
    launches: tuple[LaunchSpec, ...]
    sizes: dict[str, int | float] = field(default_factory=dict)
    defines: dict[str, Expression] = field(default_factory=dict)  # each may use those before it
    default: Config = field(default_factory=dict)  # may leave parameters open
    constraints: tuple[Expression, ...] = ()
    options: tuple[Template, ...] = ()
    reference: Hook | None = None
    inputs: Hook | None = None
    verify: Hook | None = None
    cache: Literal["cold", "warm"] | None = None
    bytes: Expression | None = None
    flops: Expression | None = None

    @property
    def hooks(self) -> dict[str, Hook]:
        return {key: hook for key in ("reference", "inputs", "verify") if (hook := getattr(self, key))}

    @functools.cached_property
    def layout_parameters(self) -> set[str]:
        """Those that the inputs or the answer depend on. Each set of their values is a layout."""
        names = [hook.names for hook in (self.inputs, self.reference) if hook]
        names += [spec.names for spec in self.buffers.values() if spec.access != "scratch"]
        return self.parameters_behind(frozenset().union(*names))

    def layout(self, config: Mapping[str, Value]) -> str:
        return config_key({name: config[name] for name in self.layout_parameters})

    def files_read(self) -> dict[str, str]:
        """The hashes of the modules and data files that its functions have read in this process."""
        files = {file for hook in self.hooks.values() for file in hook.imports.files}
        return {Path(os.path.relpath(file, self.folder.resolve())).as_posix(): file_digest(file) for file in files}

    def still_has(self, files_read: Mapping[str, str]) -> bool:
        files = {self.folder.resolve() / name: digest for name, digest in files_read.items()}
        return all(file.is_file() and file_digest(file) == digest for file, digest in files.items())

    def fixed_scope(self, device: Device) -> dict[str, Any]:
        return self.sizes | {f"device.{name}": limit for name, limit in device.limits.items()}

    def parameters_behind(self, names: Iterable[str]) -> set[str]:
        """The parameters that these names depend on, directly or through defines."""
        found = set(names)
        for name, define in reversed(self.defines.items()):
            if name in found:
                found |= define.names
        return found & self.parameters.keys()

    def plan(self, config: Mapping[str, Value], device: Device) -> Plan:
        scope = self.fixed_scope(device) | dict(config)
        for name, define in self.defines.items():
            scope[name] = define.value(scope)
        return Plan(
            config=dict(config),
            values={name: scope[name] for name in [*self.sizes, *self.parameters, *self.defines]},
            macros={name: macro_text(scope[name]) for name in [*self.parameters, *self.defines]},
            options=tuple(filter(None, (option.value(scope) for option in self.options))),
            buffers={name: buffer.plan(scope) for name, buffer in self.buffers.items()},
            launches=tuple(launch.plan(scope) for launch in self.launches),
            bytes=self.bytes.number(scope) if self.bytes else None,
            flops=self.flops.number(scope) if self.flops else None,
        )

    def is_cold(self, device: Device) -> bool:
        return self.cache == "cold" if self.cache else device.kind != "cpu"

    def identity(self, device: Device) -> str:
        """A hash of all that a measurement depends on. Value lists, constraints and the default are not in it."""
        hooks = [hook and hook.digest for hook in (self.reference, self.inputs, self.verify)]
        problem = [self.source, self.options, self.launches, self.buffers, self.sizes, self.defines]
        parts = [*problem, sorted(self.parameters), hooks, self.is_cold(device), device.identity]
        return hashlib.sha256(json.dumps(parts, default=_hashed_form, sort_keys=True).encode()).hexdigest()


def fits(value: float, element: Element) -> bool:
    if element.dtype.kind == "f":
        return bool(not np.isfinite(value) or abs(value) <= float(np.finfo(element.dtype).max))
    return value % 1 == 0 and np.iinfo(element.dtype).min <= value <= np.iinfo(element.dtype).max


def _argument(spec: ArgumentSpec, scope: Scope) -> Argument:
    if isinstance(spec, LocalSpec):
        return LocalArgument(spec.bytes.count(scope))
    return spec.plan(scope) if isinstance(spec, ScalarSpec) else spec


def _hashed_form(part: object) -> object:
    """Stored studies are found by these keys, so none may change. A new one must be absent where it is not used."""
    match part:
        case Expression() | Template():
            return part.text
        case KernelSource():
            return {"name": part.name, "files": part.files, "include_folders": part.include_folders}
        case LaunchSpec():
            sizes = {"global_size": part.global_size, "local_size": part.local_size}
            return {"kernel": part.kernel, **sizes, "arguments": part.arguments}
        case BufferArgument():
            return {"name": part.name}
        case ScalarSpec():
            return {"type": part.type, "lanes": part.lanes}
        case LocalSpec():
            return {"bytes": part.bytes}
        case BufferSpec():
            tolerances = {"rtol": part.rtol, "atol": part.atol}
            return {"type": part.type, "shape": part.shape, "access": part.access, "fill": part.fill, **tolerances}
        case RandomFill():
            return {"low": part.low, "high": part.high}
        case DataFill():
            return [str(part.data.dtype), hashlib.sha256(np.ascontiguousarray(part.data).data).hexdigest()]
    raise TypeError(f"{type(part).__name__} has no place in a space's identity")
