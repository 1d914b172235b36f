"""One configuration's source, as the device's compiler would read it."""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from autotune.device import Language
from autotune.source import Location
from autotune.source.cuda.to_opencl import as_opencl
from autotune.source.datatypes import DataType
from autotune.source.options import read_options
from autotune.source.preprocess import expand, macro_use
from autotune.source.syntax import Dialect, Parsed

_CHANGE_TYPES = ("-cl-single-precision-constant",)
_GENERIC_POINTERS = "__opencl_c_generic_address_space"

Predefined = Callable[[tuple[str, ...], tuple[str, ...]], Mapping[str, str]]  # as `Runtime.predefined_macros`


class FrontEnd:
    def __init__(
        self,
        path: Path,
        include_folders: Sequence[Path],
        options: Sequence[str],
        macros: Mapping[str, str],
        predefined: Predefined = lambda options, names: {},
        language: Language = "opencl",
        *,
        unrolls: bool = False,
        origins: Sequence[Location] = (),
        kernels: Mapping[str, str] | None = None,
    ) -> None:
        """`unrolls` keeps hints to unroll. `origins` has the user's own line for each one of a rewritten source.

        Of a CUDA source it reads only `kernels`, if given. Each comes with the head of its template.
        """
        self._language, self._kernels = language, kernels
        given, self._unrolls, self._origins = read_options(options), unrolls, origins
        self.flags = given.flags
        self._lookup = functools.partial(predefined, given.flags)
        self._source = path, [*include_folders, *given.folders], {**given.macros, **macros}, self._lookup

    @functools.cached_property
    def parsed(self) -> Parsed:
        expanded = expand(*self._source, self._unrolls)
        if self._language == "cuda":
            respelt, prelude = as_opencl(expanded, self._kernels)
            return Parsed(respelt, "generic", (), prelude)
        if origins := self._origins:
            places = [origins[min(at.line, len(origins)) - 1] for at in expanded.token_locations]
            expanded = replace(expanded, token_locations=places)
        return Parsed(expanded, self._dialect(), [flag for flag in self.flags if flag in _CHANGE_TYPES])

    def _dialect(self) -> Dialect:
        """Generic pointers are part of 2.0, and optional from 3.0 on."""
        standards = [flag.upper().removeprefix("-CL-STD=CL") for flag in self.flags if flag.startswith("-cl-std=")]
        if not standards or standards[-1].startswith("1"):
            return "1.2"
        return "generic" if standards[-1].startswith("2") or self._lookup((_GENERIC_POINTERS,)) else "3.0"

    def macro_use(self, names: Collection[str]) -> tuple[set[str], set[str]]:
        """Those that are read, and those that the source replaces."""
        return macro_use(*self._source, names)

    def parameter_types(self, kernel: str) -> list[str | None]:
        """Without typedefs, as in `float4*`; None for a struct. A body need not parse."""
        return [] if self.parsed.source.errors else list(map(_spelling, self.parsed.parameter_types(kernel)))


def _spelling(datatype: DataType) -> str | None:
    if datatype.target:
        return f"{datatype.target.name if datatype.target.is_number else 'void'}*"
    return datatype.name if datatype.is_number or datatype.family in ("image", "sampler") else None
