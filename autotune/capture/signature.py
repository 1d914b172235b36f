"""What a captured kernel's source says of its parameters, read as its device's compiler would."""

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass

from autotune.capture import UncapturableError
from autotune.capture.linking import joined, parse_unit
from autotune.capture.log import Snapshot, unhexed
from autotune.capture.programs import Programs, Unit
from autotune.source.datatypes import DataType
from autotune.source.kernels import kernels_in
from autotune.source.syntax import Parsed


@dataclass(frozen=True)
class Parameter:
    name: str
    type: DataType
    accesses: frozenset[str]  # whether it may "read" or "write" through it


@dataclass(frozen=True)
class Signature:
    unit: Unit
    parameters: list[Parameter]


class Signatures:
    def __init__(self, programs: Programs) -> None:
        self._programs = programs
        self._parsed: dict[int, tuple[Unit, Parsed]] = {}

    def of(self, program: int, name: str, launch: Snapshot) -> Signature:
        if program not in self._parsed:
            predefined = functools.partial(_predefined, unhexed(launch.version), unhexed(launch.extensions).split())
            unit = joined(self._programs.units(program), predefined)
            self._parsed[program] = unit, parse_unit(unit, f"{name}.source", predefined)
        unit, parsed = self._parsed[program]
        for location, message in parsed.source.errors:
            if "not found" in message:
                raise UncapturableError(f"line {location.line}: {message}; have the program leave that file in place")
        kernel = kernels_in(parsed).get(name)
        if not kernel or len(kernel.parameters) != len(launch.arguments):
            raise UncapturableError(
                f"its declaration cannot be read ({parsed.first_error or 'it is not in the source'})"
            )
        parameters = [
            Parameter(
                node.name or f"argument{at}", node.type, kernel.accesses(node) if _is_memory(node.type) else frozenset()
            )
            for at, node in enumerate(kernel.parameters)
        ]
        return Signature(unit, parameters)


def load_parser() -> None:
    """The first source that it reads takes a tenth of a second longer."""
    kernels_in(parse_unit(Unit("__kernel void k() {}", {}, ""), "k.cl", lambda options, names: {}))


def _is_memory(datatype: DataType) -> bool:
    return datatype.family in ("pointer", "image")


def _predefined(
    version: str, extensions: list[str], options: tuple[str, ...], names: tuple[str, ...]
) -> Mapping[str, str]:
    """The macros that OpenCL has every compiler define."""
    device = re.search(r"(\d)\.(\d)", version) or ("", "1", "2")
    language = re.search(r"-cl-std=CL(\d)\.(\d)", " ".join(options)) or ("", "1", "2")
    macros = dict.fromkeys([*extensions, "__IMAGE_SUPPORT__", "__ENDIAN_LITTLE__"], "1")
    macros |= {f"CL_VERSION_{a}_{b}": f"{a}{b}0" for a, b in ("10", "11", "12", "20", "30")}
    macros |= {"__OPENCL_VERSION__": f"{device[1]}{device[2]}0", "__OPENCL_C_VERSION__": f"{language[1]}{language[2]}0"}
    macros |= {"__opencl_c_fp64": "1"} if "cl_khr_fp64" in extensions else {}
    macros |= {"__NV_CL_C_VERSION": "120"} if "cl_nv_compiler_options" in extensions else {}
    macros |= {"__FAST_RELAXED_MATH__": "1"} if "-cl-fast-relaxed-math" in options else {}
    return {name: macros[name] for name in names if name in macros}
