"""Read the [[launch]] tables."""

import ast
import re
from collections.abc import Collection

from autotune.errors import InputError, suggestion
from autotune.space.expression import MAX_LENGTH, Expression
from autotune.space.model import ArgumentSpec, LaunchSpec, LocalSpec, ScalarSpec
from autotune.space.plan import BufferArgument
from autotune.space.table import Table, template

KEYS = ("kernel", "global", "local", "arguments")
_CALL = re.compile(r"([\w{}]+)\s*\((.+)\)", re.DOTALL)


def read_launch(given: object, where: str, known: Collection[str], buffers: Collection[str]) -> LaunchSpec:
    table = Table(given, f"{where}.", KEYS)
    kernel = template(table.required("kernel"), table.where("kernel"), known)
    table.required("arguments")
    global_size, local_size = table.expressions("global", known), table.expressions("local", known)
    if not 1 <= len(global_size) <= 3:
        raise table.error("global", "give the number of work-items in one to three dimensions")
    if local_size and len(local_size) != len(global_size):
        raise table.error("local", f"give {len(global_size)} dimensions, as `global` does, not {len(local_size)}")
    arguments = tuple(_argument(entry, place, known, buffers) for entry, place in table.entries("arguments"))
    return LaunchSpec(kernel, global_size, local_size or None, arguments, where)


def _argument(given: object, where: str, known: Collection[str], buffers: Collection[str]) -> ArgumentSpec:
    spelling = str(given).strip()
    if spelling in buffers:
        return BufferArgument(spelling)
    if call := _CALL.fullmatch(spelling):
        if call[1] == "local":
            return LocalSpec(Expression.checked(call[2], where, known))
        lanes = tuple(Expression.checked(lane, where, known) for lane in _split_at_commas(call[2], where))
        return ScalarSpec(template(call[1], where, known), lanes)
    if spelling.isidentifier() and spelling not in known:
        raise InputError(f"{where}: unknown buffer {spelling!r}; {suggestion(spelling, buffers)}")
    raise InputError(f'{where}: a scalar needs its type, as in "int32({spelling})" or "float32({spelling})"')


def _split_at_commas(values: str, where: str) -> list[str]:
    if len(values) <= MAX_LENGTH and isinstance(tree := Expression(values, where).tree, ast.Tuple):
        return [ast.unparse(lane) for lane in tree.elts]
    return [values]
