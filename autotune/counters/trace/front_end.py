"""One configuration's source, as the device's compiler would read it."""

import functools
from collections.abc import Collection, Sequence
from pathlib import Path

import pyopencl as cl

from autotune.counters.source import UnavailableError
from autotune.counters.trace.compiler import compiler_macros, read_options
from autotune.counters.trace.datatypes import DataType, datatype_of
from autotune.counters.trace.preprocess import Expanded, expand, macro_use
from autotune.counters.trace.syntax import translation_unit
from autotune.space.plan import Plan


class FrontEnd:
    def __init__(self, queue: cl.CommandQueue, path: Path, include_folders: Sequence[Path], plan: Plan) -> None:
        options = read_options(plan.options)
        self.flags = options.flags
        lookup = functools.partial(compiler_macros, queue, options.flags)
        self._source = path, [*include_folders, *options.folders], options.macros | plan.macros, lookup

    def expanded(self) -> Expanded:
        return expand(*self._source)

    def macro_use(self, names: Collection[str]) -> tuple[set[str], set[str]]:
        """Those that are read, and those that the source replaces. In a source that cannot be read, all may be."""
        try:
            return macro_use(*self._source, names)
        except UnavailableError:
            return set(names), set()

    def parameters(self, kernel: str) -> list[str | None]:
        """Each one's type without typedefs, as in `float4*`; None for a struct. A body need not parse."""
        try:
            declarations = translation_unit(self.expanded()).cursor.get_children()
        except UnavailableError:
            return []
        function = next((cursor for cursor in declarations if cursor.spelling == kernel), None)
        return [_spelling(datatype_of(p.type).decayed) for p in function.get_arguments()] if function else []


def _spelling(datatype: DataType) -> str | None:
    if datatype.target:
        return f"{datatype.target.name if datatype.target.is_number else 'void'}*"
    return datatype.name if datatype.is_number else None
