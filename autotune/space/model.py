"""A space: a kernel, its parameters, its buffers and how to launch it."""

import functools
import hashlib
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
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
from autotune.space.images import AXES, ImageFormat, Sampler
from autotune.space.plan import (
    Access,
    Argument,
    BufferArgument,
    BufferPlan,
    ImagePlan,
    LaunchPlan,
    LocalArgument,
    NullArgument,
    Plan,
    ScalarArgument,
)

MAX_LAUNCHES = 1000
REWRITES_VERSION = 1  # of the code that they make; stored trials are of no other


@dataclass(frozen=True)
class Template:
    """Text in which {NAME} takes a parameter's or define's value."""

    text: str
    where: str
    structs: Mapping[str, Element] = field(default_factory=dict, compare=False)  # that it may name

    @property
    def names(self) -> frozenset[str]:
        return frozenset(PLACEHOLDER.findall(self.text))

    def value(self, scope: Scope) -> str:
        return substituted(self.text, scope)

    def element(self, scope: Scope) -> Element:
        try:
            return element_named(self.value(scope), self.structs)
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
class RecordedAnswer(DataFill):
    """What a program's own launch left in an output."""

    unwritten: int = 0  # the most values that it may have left as they were


@dataclass(frozen=True)
class BufferSpec:
    type: Template
    shape: tuple[Expression, ...]
    access: Access
    where: str
    fill: Fill | None = None
    rtol: float | None = None
    atol: float | None = None
    image: ImageFormat | None = None
    answer: RecordedAnswer | None = None
    symbol: str | None = None  # the CUDA variable that gets its contents before each launch

    @property
    def names(self) -> frozenset[str]:
        return self.type.names.union(*(extent.names for extent in self.shape))

    def plan(self, scope: Scope) -> BufferPlan:
        plan = BufferPlan(self.type.element(scope), tuple(extent.count(scope) for extent in self.shape), self.access)
        if self.image and (str(plan.element), len(plan.shape)) != (self.image.pixel, AXES[self.image.kind]):
            fix = f'give it type = "{self.image.pixel}" and a shape of {AXES[self.image.kind]}, with the width last'
            raise InputError(f"{self.where}: the buffer does not fit its image; {fix}")
        return plan


@dataclass(frozen=True)
class ScalarSpec:
    type: Template
    lanes: tuple[Expression, ...]

    def plan(self, scope: Scope) -> ScalarArgument:
        element, values = self.type.element(scope), [lane.number(scope) for lane in self.lanes]
        places = list(element.struct.values()) if element.struct else [("", 0, element)] * element.lanes
        if len(values) not in (1, len(places)) or (element.struct and len(values) != len(places)):
            raise InputError(f"{self.type.where}: {element} takes {len(places)} values, not {len(values)}")
        for lane, value, (_, _, held) in zip(self.lanes, values, places, strict=False):
            if not fits(value, held):
                raise lane.error(f"gives {value}, which {held.base} cannot hold; use a type that can")
        if not element.struct:
            return ScalarArgument(element, np.resize(np.array(values, element.dtype), element.stored_lanes).tobytes())
        data = bytearray(element.bytes)
        for value, (_, offset, held) in zip(values, places, strict=True):
            data[offset : offset + held.bytes] = np.array(value, held.dtype).tobytes()
        return ScalarArgument(element, bytes(data))


@dataclass(frozen=True)
class LocalSpec:
    bytes: Expression


@dataclass(frozen=True)
class SliceSpec:
    """A part of a buffer, in elements."""

    name: str
    start: Expression | None
    stop: Expression | None

    def plan(self, scope: Scope, buffer: BufferPlan, where: str) -> BufferArgument:
        size, length = buffer.element.bytes, buffer.bytes // buffer.element.bytes
        start = self.start.count(scope, least=0) if self.start else 0
        stop = self.stop.count(scope) if self.stop else length
        if not start < stop <= length:
            raise InputError(f"{where}: {self.name}[{start}:{stop}] is not a part of its {length} elements; mend it")
        return BufferArgument(self.name, (start * size, stop * size))


ArgumentSpec = BufferArgument | ScalarArgument | NullArgument | Sampler | ScalarSpec | LocalSpec | SliceSpec


@dataclass(frozen=True)
class Repeat:
    """After each pass, each buffer in a ring of `swaps` gives its place in the arguments to the next."""

    count: Expression
    swaps: tuple[tuple[str, ...], ...] = ()

    def of(self, launches: Sequence[LaunchPlan], scope: Scope, buffers: Mapping[str, BufferPlan]) -> list[LaunchPlan]:
        if (count := self.count.count(scope)) * len(launches) > MAX_LAUNCHES:
            raise self.count.error(f"a trial may have {MAX_LAUNCHES} launches; a few steps are enough to tune on")
        for ring in (ring for ring in self.swaps if len({replace(buffers[n], access="read") for n in ring}) > 1):
            raise self.count.error(f"{' and '.join(ring)} are swapped, so give them the same type and shape")
        return [self._swapped(launch, step, buffers) for step in range(count) for launch in launches]

    def _swapped(self, launch: LaunchPlan, step: int, buffers: Mapping[str, BufferPlan]) -> LaunchPlan:
        names = {name: ring[(at + step) % len(ring)] for ring in self.swaps for at, name in enumerate(ring)}

        def swapped(argument: Argument) -> Argument:
            if not (isinstance(argument, BufferArgument) and argument.name in names):
                return argument
            is_written = buffers[name := names[argument.name]].access != "read"
            return replace(argument, name=name, image=argument.image and replace(argument.image, is_written=is_written))

        return replace(launch, arguments=tuple(map(swapped, launch.arguments)))


@dataclass(frozen=True)
class LaunchSpec:
    kernel: Template
    global_size: tuple[Expression, ...]
    local_size: tuple[Expression, ...] | None
    arguments: tuple[ArgumentSpec, ...]
    where: str
    offset: tuple[Expression, ...] = ()
    auto_local: Expression | None = None  # where it holds, the runtime chooses the local size
    repeat: Repeat | None = None
    partial_groups: bool = False  # the last work-groups may be smaller, as OpenCL 2.0 allows

    def local_sizes_or(self, unknown: int) -> tuple[Expression, ...]:
        """With that number in each dimension wherever `auto_local` holds. Empty without a `local`."""
        if not (auto := self.auto_local):
            return self.local_size or ()
        return tuple(
            replace(size, text=f"{unknown} if ({auto.text}) else ({size.text})") for size in self.local_size or ()
        )

    @property
    def names(self) -> frozenset[str]:
        parts: list[Template | Expression | None] = [self.kernel, *self.global_size, *(self.local_size or ())]
        parts += [*self.offset, self.auto_local, self.repeat.count if self.repeat else None]
        for argument in self.arguments:
            match argument:
                case ScalarSpec():
                    parts += [argument.type, *argument.lanes]
                case LocalSpec():
                    parts.append(argument.bytes)
                case SliceSpec():
                    parts += [argument.start, argument.stop]
        return frozenset().union(*(part.names for part in parts if part))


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
    structs: dict[str, Element] = field(default_factory=dict)
    repeat: Repeat | None = None  # of the whole pipeline
    also: tuple["Space", ...] = ()  # the same on other sizes or data, which a winner must get right too
    captured_on: str | None = None  # the name of a device
    program: Path | None = None  # how the program that it was captured from built and launched the kernel
    varies: dict[str, int] = field(default_factory=dict)  # sizes that other launches change, and what divides them all
    rewrites: tuple[str, ...] = ()  # those turned on
    declined: dict[str, str] = field(default_factory=dict)  # why some of them do not apply, once that is known
    given_inputs: dict[str, Array] = field(
        default_factory=dict
    )  # an application's, in place of its own; no part of its identity

    @property
    def written(self) -> "Space":
        """Without the parameters of rewrites."""
        return self

    @property
    def launched(self) -> tuple[LaunchSpec, ...]:
        """With the sizes that rewrites give them."""
        return self.launches

    @property
    def has_recorded_answer(self) -> bool:
        return any(spec.answer for spec in self.buffers.values()) and not self.verify

    @property
    def has_images(self) -> bool:
        return any(spec.image for spec in self.buffers.values())

    @property
    def hooks(self) -> dict[str, Hook]:
        return {key: hook for key in ("reference", "inputs", "verify") if (hook := getattr(self, key))}

    @property
    def macro_names(self) -> list[str]:
        """One that a template has as a parameter reaches it through the kernel's name."""
        return [name for name in (*self.parameters, *self.defines) if name not in self.source.template_parameters]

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
        return self.names_behind(names) & self.parameters.keys()

    def names_behind(self, names: Iterable[str]) -> set[str]:
        found = set(names)
        for name, define in reversed(self.defines.items()):
            if name in found:
                found |= define.names
        return found

    def written_plan(self, config: Mapping[str, Value], device: Device) -> Plan:
        """With every rewrite off."""
        own = {name: config[name] for name in self.written.parameters}
        return replace(self.written.plan(own, device), config=dict(config))

    def plan(self, config: Mapping[str, Value], device: Device) -> Plan:
        scope = self.fixed_scope(device) | dict(config)
        for name, define in self.defines.items():
            scope[name] = define.value(scope)
        buffers = {name: buffer.plan(scope) for name, buffer in self.buffers.items()}
        launches = [launch for table in range(len(self.launches)) for launch in self._launches(table, scope, buffers)]
        return Plan(
            config=dict(config),
            values={name: scope[name] for name in [*self.sizes, *self.parameters, *self.defines]},
            macros={name: macro_text(scope[name]) for name in self.macro_names},
            options=tuple(filter(None, (option.value(scope) for option in self.options))),
            buffers=buffers,
            launches=tuple(self.repeat.of(launches, scope, buffers) if self.repeat else launches),
            bytes=self.bytes.number(scope) if self.bytes else None,
            flops=self.flops.number(scope) if self.flops else None,
        )

    def _launches(self, table: int, scope: Scope, buffers: Mapping[str, BufferPlan]) -> list[LaunchPlan]:
        spec = self.launches[table]
        local_size = None if spec.auto_local and spec.auto_local.value(scope) else spec.local_size
        launch = LaunchPlan(
            spec.kernel.value(scope),
            tuple(extent.count(scope) for extent in spec.global_size),
            tuple(extent.count(scope) for extent in local_size) if local_size else None,
            tuple(self._argument(argument, scope, buffers, spec.where) for argument in spec.arguments),
            tuple(start.count(scope, least=0) for start in spec.offset) or None,
            table,
        )
        return spec.repeat.of([launch], scope, buffers) if spec.repeat else [launch]

    def _argument(self, spec: ArgumentSpec, scope: Scope, buffers: Mapping[str, BufferPlan], where: str) -> Argument:
        match spec:
            case LocalSpec():
                return LocalArgument(spec.bytes.count(scope), is_dynamic=self.source.language == "cuda")
            case ScalarSpec():
                return spec.plan(scope)
            case SliceSpec():
                return spec.plan(scope, buffers[spec.name], where)
            case BufferArgument(name) if image := self.buffers[name].image:
                return BufferArgument(name, image=ImagePlan(image, buffers[name].shape, buffers[name].access != "read"))
        return spec

    def is_cold(self, device: Device) -> bool:
        """An image is copied into place just before each launch, which warms the cache."""
        return self.cache == "cold" if self.cache else device.kind != "cpu" and not self.has_images

    def identity(self, device: Device) -> str:
        """A hash of all that a measurement depends on. Value lists, constraints and the default are not in it."""
        hooks = [hook and hook.digest for hook in (self.reference, self.inputs, self.verify)]
        with ThreadPoolExecutor() as threads:  # for the hashes of their data
            buffers = threads.map(
                lambda spec: json.loads(json.dumps(spec, default=_hashed_form)), self.buffers.values()
            )
            also = [other.identity(device) for other in self.also]
        named = dict(zip(self.buffers, buffers, strict=True))
        problem = [self.source, self.options, self.launches, named, self.sizes, self.defines]
        parts = [*problem, sorted(self.parameters), hooks, self.is_cold(device), device.identity]
        parts += filter(None, [_where_used(structs=self.structs, repeat=self.repeat, also=also)])
        return hashlib.sha256(json.dumps(parts, default=_hashed_form, sort_keys=True).encode()).hexdigest()

    def identity_with(self, parameters: Sequence[str], device: Device) -> str:
        """That of a study with these parameters, among which may be those of rewrites."""
        if not (added := sorted(set(parameters) - self.parameters.keys())):
            return self.identity(device)
        parts = [self.identity(device), REWRITES_VERSION, added, self.varies]
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def fits(value: float, element: Element) -> bool:
    if element.dtype.kind == "f":
        return bool(not np.isfinite(value) or abs(value) <= float(np.finfo(element.dtype).max))
    return value % 1 == 0 and np.iinfo(element.dtype).min <= value <= np.iinfo(element.dtype).max


def _where_used(**parts: object) -> dict[str, object]:
    return {key: part for key, part in parts.items() if part}


def _hashed_form(part: object) -> object:
    """Stored studies are found by these keys, so none may change. A new one must be absent where it is not used."""
    match part:
        case Expression() | Template():
            return part.text
        case KernelSource():
            return {"name": part.name, "files": part.files, "include_folders": part.include_folders}
        case LaunchSpec():
            sizes = {"global_size": part.global_size, "local_size": part.local_size}
            more = _where_used(offset=part.offset, auto_local=part.auto_local, repeat=part.repeat)
            return {"kernel": part.kernel, **sizes, "arguments": part.arguments, **more}
        case Repeat():
            return {"count": part.count, "swaps": part.swaps}
        case SliceSpec():
            return {"name": part.name, "start": part.start, "stop": part.stop}
        case NullArgument():
            return None
        case ScalarArgument():
            return {"data": part.data.hex()}
        case Sampler():
            return {"sampler": part.codes}
        case ImageFormat():
            return [part.kind, part.order, part.channel_type]
        case Element(struct=struct) if struct:
            return [struct.bytes, *([f.name, f.offset, str(f.element), f.shape] for f in struct.fields)]
        case BufferArgument():
            return {"name": part.name} | _where_used(symbol=part.symbol)
        case ScalarSpec():
            return {"type": part.type, "lanes": part.lanes}
        case LocalSpec():
            return {"bytes": part.bytes}
        case BufferSpec():
            more = {"rtol": part.rtol, "atol": part.atol} | _where_used(image=part.image, answer=part.answer)
            return {"type": part.type, "shape": part.shape, "access": part.access, "fill": part.fill, **more}
        case RandomFill():
            return {"low": part.low, "high": part.high}
        case RecordedAnswer():
            return {"data": DataFill(part.data), "unwritten": part.unwritten}
        case DataFill():
            return [
                str(part.data.dtype),
                hashlib.sha256(np.ascontiguousarray(part.data).view(np.uint8).data).hexdigest(),
            ]
    raise TypeError(f"{type(part).__name__} has no place in a space's identity")
