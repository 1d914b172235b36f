"""The [[launch]] tables, with their arguments."""

import ast
import re
from collections.abc import Collection, Mapping

from autotune.errors import InputError, suggestion
from autotune.space.elements import Element
from autotune.space.expression import MAX_LIST_LENGTH, Expression
from autotune.space.images import ADDRESSING, FILTERS, Sampler
from autotune.space.model import ArgumentSpec, BufferSpec, LaunchSpec, LocalSpec, Repeat, ScalarSpec, SliceSpec
from autotune.space.plan import BufferArgument, NullArgument, ScalarArgument
from autotune.space.tables import Table, template, text

_KEYS = ("kernel", "global", "local", "auto_local", "partial_groups", "offset", "arguments", "repeat", "swap")
_CALL = re.compile(r"([\w{}]+)\s*\((.*)\)", re.DOTALL)
_SLICE = re.compile(r"(\w+)\s*\[([^:]*):([^:]*)\]", re.DOTALL)

Buffers = Mapping[str, BufferSpec]


def read_launch(
    given: object, where: str, known: Collection[str], buffers: Buffers, structs: Mapping[str, Element]
) -> LaunchSpec:
    table = Table(given, f"{where}.", _KEYS)
    kernel = template(table.required("kernel"), table.where("kernel"), known)
    table.required("arguments")
    sizes = {key: table.expressions(key, known) for key in ("global", "local", "offset")}
    if not 1 <= (dimensions := len(sizes["global"])) <= 3:
        raise table.error("global", "give the number of work-items in one to three dimensions")
    for key, extents in sizes.items():
        if extents and len(extents) != dimensions:
            raise table.error(key, f"give {dimensions} dimensions, as `global` does, not {len(extents)}")
    arguments = tuple(_argument(entry, place, known, buffers, structs) for entry, place in table.entries("arguments"))
    return LaunchSpec(
        kernel, sizes["global"], sizes["local"] or None, arguments, where,
        offset=sizes["offset"], auto_local=table.expression("auto_local", known),
        repeat=read_repeat(table, known, buffers), partial_groups=table.flag("partial_groups"),
    )  # fmt: skip


def read_repeat(table: Table, known: Collection[str], buffers: Buffers) -> Repeat | None:
    """The keys `repeat` and `swap`, of one launch or of the whole pipeline."""
    entries = [entry for entry, _ in table.entries("swap")]
    rings = entries if all(isinstance(entry, list | tuple) for entry in entries) else [entries]
    if not (count := table.expression("repeat", known)):
        if rings:
            raise table.error("swap", "buffers are swapped between repeats; add repeat = 2 or more")
        return None
    names = [text(name, table.where("swap")) for ring in rings for name in ring]
    for name in (name for name in names if name not in buffers):
        raise table.error("swap", f"unknown buffer {name!r}; {suggestion(name, buffers)}")
    if len(set(names)) < len(names) or any(len(ring) < 2 for ring in rings):
        raise table.error("swap", 'name two or more different buffers, as in ["old", "new"], and each only once')
    return Repeat(count, tuple(map(tuple, rings)))


def _argument(
    given: object, where: str, known: Collection[str], buffers: Buffers, structs: Mapping[str, Element]
) -> ArgumentSpec:
    spelling = str(given).strip()
    if spelling in buffers:
        return BufferArgument(spelling)
    if spelling == "null":
        return NullArgument()
    if part := _SLICE.fullmatch(spelling):
        if part[1] not in buffers or buffers[part[1]].image:
            raise InputError(f"{where}: {part[1]!r} is not a buffer that has parts; {suggestion(part[1], buffers)}")
        start, stop = (Expression.checked(end, where, known) if end.strip() else None for end in (part[2], part[3]))
        return SliceSpec(part[1], start, stop)
    if call := _CALL.fullmatch(spelling):
        return _called(call[1], call[2], where, known, structs)
    if spelling.isidentifier() and spelling not in known:
        raise InputError(f"{where}: unknown buffer {spelling!r}; {suggestion(spelling, buffers)}")
    raise InputError(f'{where}: a scalar needs its type, as in "int32({spelling})" or "float32({spelling})"')


def _called(name: str, inside: str, where: str, known: Collection[str], structs: Mapping[str, Element]) -> ArgumentSpec:
    if name == "local":
        return LocalSpec(Expression.checked(inside, where, known))
    if name == "sampler":
        return _sampler(inside.replace(",", " ").split(), where)
    if name == "bytes":
        if not re.fullmatch(r"(\s*[0-9a-fA-F]{2})+\s*", inside):
            raise InputError(f'{where}: give two hexadecimal digits for each byte, as in "bytes(0000807f)"')
        return ScalarArgument(None, bytes.fromhex(inside))
    lanes = tuple(Expression.checked(lane, where, known) for lane in _split_at_commas(inside, where))
    return ScalarSpec(template(name, where, known, structs), lanes)


def _sampler(words: list[str], where: str) -> Sampler:
    choices = (*ADDRESSING, *FILTERS, "normalized")
    for word in (word for word in words if word not in choices):
        raise InputError(f"{where}: unknown word {word!r}; {suggestion(word, choices)}")
    addressing, filters = ([word for word in words if word in kind] for kind in (ADDRESSING, FILTERS))
    if len(addressing) > 1 or len(filters) > 1:
        raise InputError(f"{where}: give one addressing mode and one filter, as in {Sampler()}")
    return Sampler([*addressing, Sampler.addressing][0], [*filters, Sampler.filter][0], "normalized" in words)


def _split_at_commas(values: str, where: str) -> list[str]:
    if len(values) <= MAX_LIST_LENGTH and isinstance(tree := Expression(values, where).tree, ast.Tuple) and tree.elts:
        return [ast.unparse(lane) for lane in tree.elts]
    return [values]
