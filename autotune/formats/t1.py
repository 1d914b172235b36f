"""Translate a T1 file, the tuning input of KTT and Kernel Tuner, into a space file's keys."""

import ast
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import numpy as np
from msgspec import Struct

from autotune.device import LANGUAGES
from autotune.errors import InputError, suggestion
from autotune.formats.text import parsed, read_text, shaped
from autotune.source.files import require_file
from autotune.space.elements import Array, element_named
from autotune.space.expression import Expression, evaluate

Keys = dict[str, Any]
Extent = int | str
Axis = Literal["X", "Y", "Z"]

_AXES: tuple[Axis, ...] = ("X", "Y", "Z")
_ACCESS = {"ReadOnly": "read", "WriteOnly": "write", "ReadWrite": "readwrite"}


class _Parameter(Struct, rename="pascal"):
    name: str
    values: str | list[Any]
    default: Any = None


class _Condition(Struct, rename="pascal"):
    expression: str


class _ConfigurationSpace(Struct, rename="pascal"):
    tuning_parameters: list[_Parameter]
    conditions: list[_Condition] = []


class _Data(Struct, rename="pascal", kw_only=True):
    name: str = ""
    fill_type: str = "Constant"
    fill_value: int | float | str | None = None
    data_source: str = ""


class _Argument(_Data):
    type: str
    memory_type: Literal["Scalar", "Vector", "Local", "Symbol"]
    mem_type: str = ""  # Kernel Tuner's. A "Constant" argument is passed, and is copied to the symbol of its name too
    size: Extent | None = None
    access_type: Literal["ReadOnly", "WriteOnly", "ReadWrite"] = "ReadWrite"


class _Reference(_Data):
    target_name: str
    validation_method: str = ""
    validation_threshold: float | None = None


class _Kernel(Struct, rename="pascal"):
    language: str
    kernel_name: str
    kernel_file: str
    global_size: dict[Axis, Extent]
    local_size: dict[Axis, Extent]
    global_size_type: Literal["OpenCL", "CUDA", "Vulkan"] = "OpenCL"
    compiler_options: list[str] = []
    problem_size: list[Extent] | int = []
    grid_div_x: list[Extent] = []
    grid_div_y: list[Extent] = []
    grid_div_z: list[Extent] = []
    shared_memory: Extent | None = None
    arguments: list[_Argument] = []
    reference_arguments: list[_Reference] = []


class _T1(Struct, rename="pascal"):
    configuration_space: _ConfigurationSpace
    kernel_specification: _Kernel


def read_t1(path: Path) -> tuple[Keys, list[Path]]:
    """The keys, and the data files that they were read from."""
    document = parsed(read_text(path), path)
    match document:
        case {"KernelSpecification": {"Language": str(language)}} if language.lower() not in LANGUAGES:
            raise InputError(
                f"{path} describes a {language} kernel, and autotune runs OpenCL and CUDA; port the kernel and set"
                ' "Language", or name its T4 results or Kernel Tuner cache to replay them'
            )
    translation = _Translation(shaped(document, _T1, path, "T1 file"), path)
    return translation.keys(), translation.files


class _Translation:
    def __init__(self, t1: _T1, path: Path) -> None:
        self._space, self._kernel, self._path = t1.configuration_space, t1.kernel_specification, path
        self._parameters = {given.name: self._values(given) for given in self._space.tuning_parameters}
        problem = self._kernel.problem_size
        extents = problem if isinstance(problem, list) else [problem]
        self._sizes = {f"problem_size_{axis}": extent for axis, extent in zip("xyz", extents, strict=False)}
        self._buffers: dict[str, Keys] = {}
        self._is_cuda = self._kernel.language.lower() == "cuda"
        self.files: list[Path] = []

    def keys(self) -> Keys:
        kernel, (global_size, local_size, defines) = self._kernel, self._geometry()
        arguments = list(filter(None, (self._argument(given, at) for at, given in enumerate(kernel.arguments))))
        if self._is_cuda and kernel.shared_memory and str(kernel.shared_memory) != "0":
            arguments.append(f"local({self._expression(kernel.shared_memory)})")
        return {
            "language": kernel.language.lower(),
            "source": self._file(kernel.kernel_file, "KernelFile").absolute(),
            "options": kernel.compiler_options,
            "sizes": self._sizes,
            "parameters": self._parameters,
            "defines": defines,
            "default": {p.name: p.default for p in self._space.tuning_parameters if self._has_default(p)},
            "constraints": [self._expression(condition.expression) for condition in self._space.conditions],
            "reference": self._reference() if kernel.reference_arguments else None,
            "buffers": self._buffers,
            "launch": {
                "kernel": kernel.kernel_name,
                "global": global_size,
                "local": local_size,
                "arguments": arguments,
            },
        }

    def _values(self, parameter: _Parameter) -> list[Any]:
        where = f"{self._path}: Values of {parameter.name}"
        if [other.name for other in self._space.tuning_parameters].count(parameter.name) > 1:
            raise InputError(f"{self._path}: the parameter {parameter.name} appears twice; keep one")
        values = evaluate(parameter.values, where) if isinstance(parameter.values, str) else parameter.values
        if not isinstance(values, list):
            raise InputError(f'{where}: expected a list, such as "[1, 2, 4]", not {values!r}')
        return values

    def _has_default(self, parameter: _Parameter) -> bool:
        """Real files have defaults outside their lists, since Kernel Tuner never reads one."""
        values = self._parameters[parameter.name]
        return parameter.default in [*values, *map(str, values)]

    def _expression(self, given: object) -> str:
        """In a space's terms: ProblemSize[0] is a size, and in max(NAME) a parameter stands for all its values."""
        text = str(given)
        for at, size in enumerate(self._sizes):
            text = re.sub(rf"\bProblemSize\s*\[\s*{at}\s*\]", size, text)
        where = str(self._path)
        text = re.sub(r"\b(?:max|min|len)\(\s*\w+\s*\)", lambda m: repr(evaluate(m[0], where, self._parameters)), text)
        return text if isinstance(Expression(text, where).tree, ast.Name | ast.Constant) else f"({text})"

    def _geometry(self) -> tuple[list[str], list[str], Keys]:
        """The global and local size, and the macros that Kernel Tuner would define."""
        kernel = self._kernel
        given = [(str(kernel.global_size.get(axis, 1)), str(kernel.local_size.get(axis, 1))) for axis in _AXES]
        local = [self._expression(group) for _, group in given]
        if groups := self._grid(local):
            blocks = {f"block_size_{axis}": 1 for axis in "xyz" if f"block_size_{axis}" not in self._parameters}
            counts, defines = list(groups), {"kernel_tuner": 1, **groups, **(blocks if self._is_cuda else {})}
        else:
            counts, defines = [self._expression(count) for count, _ in given], {}
        if groups or kernel.global_size_type != "OpenCL":  # these count work-groups
            counts = [f"{count} * {group}" for count, group in zip(counts, local, strict=True)]
        used = max([1, len(self._sizes) if groups else 0, *(at + 1 for at in range(3) if given[at] != ("1", "1"))])
        return counts[:used], local[:used], defines

    def _grid(self, local: list[str]) -> dict[str, str]:
        """Kernel Tuner divides ProblemSize by the GridDiv lists and never reads GlobalSize, so its files differ."""
        divisors = self._kernel.grid_div_x, self._kernel.grid_div_y, self._kernel.grid_div_z
        follows_problem = "ProblemSize" in str(self._kernel.global_size)
        if not (self._sizes and (any(divisors) or ("block_size_x" in self._parameters and not follows_problem))):
            return {}
        products = [" * ".join(map(self._expression, by)) or group for by, group in zip(divisors, local, strict=True)]
        axes = zip("xyz", [*self._sizes, "1", "1"], products, strict=False)
        return {f"grid_size_{axis}": f"ceil_div({size}, {product})" for axis, size, product in axes}

    def _argument(self, given: _Argument, at: int) -> str | None:
        """None for one that is not passed."""
        where = f"{self._path}: Arguments[{at}]"
        try:
            element = element_named(given.type)
        except InputError as error:
            raise InputError(f"{where}.Type: {error}") from None
        if given.memory_type == "Symbol" and not self._is_cuda:
            raise InputError(f"{where}.MemoryType: only CUDA has symbols; make it a Vector")
        if given.memory_type == "Symbol":
            given.size = given.size or 1
        if given.memory_type == "Scalar":
            return f"{element}({self._expression(_required(given.fill_value, where, 'FillValue'))})"
        size = self._expression(_required(given.size, where, "Size"))
        if given.memory_type == "Local":
            return f"local({size} * {element.bytes})"
        is_free = given.name.isidentifier() and given.name not in (*self._buffers, *self._parameters, *self._sizes)
        name, fill = given.name if is_free else f"argument{at}", self._fill(given, element.dtype, where)
        self._buffers[name] = {
            "type": str(element),
            "shape": [size],
            "access": _ACCESS[given.access_type],
            "fill": fill,
        }
        if given.memory_type == "Symbol" or (given.mem_type == "Constant" and self._is_cuda):
            self._buffers[name] |= {"symbol": given.name, "access": "read"}
        return None if given.memory_type == "Symbol" else name

    def _fill(self, given: _Data, dtype: np.dtype[Any], where: str) -> Any:
        match given.fill_type:
            case "Constant":
                return given.fill_value or 0
            case "Random":
                return {"low": 0, "high": given.fill_value} if given.fill_value else "random"
            case "BinaryRaw":
                self.files.append(self._file(given.data_source, "DataSource"))
                return np.fromfile(self.files[-1], dtype)
        raise InputError(f"{where}.FillType: {given.fill_type!r} is not supported; use Constant, Random or BinaryRaw")

    def _file(self, name: str, key: str) -> Path:
        """Kernel Tuner also looks one folder up."""
        places = [self._path.parent / name, self._path.absolute().parent.parent / name]
        found = next((place for place in places if place.is_file()), places[0])
        require_file(found, f"{self._path}: {key}")
        return found

    def _reference(self) -> Callable[[], dict[str, Array]]:
        expected = dict(self._expected(given, at) for at, given in enumerate(self._kernel.reference_arguments))
        for name, buffer in self._buffers.items():
            if buffer["access"] != "read" and name not in expected:
                fix = 'add one, or give it "AccessType": "ReadOnly"'
                raise InputError(f"{self._path}: the output {name} has no entry in ReferenceArguments; {fix}")
        return lambda: expected

    def _expected(self, given: _Reference, at: int) -> tuple[str, Array]:
        where, name = f"{self._path}: ReferenceArguments[{at}]", given.target_name
        if name not in self._buffers:
            raise InputError(f"{where}.TargetName: unknown argument {name!r}; {suggestion(name, self._buffers)}")
        if given.fill_type == "Random":
            raise InputError(f"{where}.FillType: random numbers are no answer; use Constant or BinaryRaw")
        buffer, element = self._buffers[name], element_named(self._buffers[name]["type"])
        if given.validation_threshold is not None:
            is_relative = given.validation_method == "SideBySideRelativeComparison"
            buffer |= {"rtol": 0, "atol": 0, "rtol" if is_relative else "atol": given.validation_threshold}
        if isinstance(fill := self._fill(given, element.dtype, where), np.ndarray):
            return name, fill
        count = int(evaluate(buffer["shape"][0], where, self._sizes)) * element.lanes
        return name, np.broadcast_to(fill, max(count, 0))


def _required(value: object, where: str, key: str) -> object:
    if value is None:
        raise InputError(f"{where}: {key} is missing; add it")
    return value
