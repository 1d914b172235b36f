"""Read a space from its TOML file, or from the same keys given in code."""

import difflib
import re
import tomllib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from importlib import resources
from pathlib import Path
from typing import Any

from autotune.config import Config, Value, macro_text
from autotune.device import LIMITS
from autotune.errors import InputError, suggestion
from autotune.rewritten import rewrites_named
from autotune.source.files import SUFFIXES, KernelSource, read_source, require_file, split_include_folders
from autotune.space.cuda import for_language
from autotune.space.expression import Expression
from autotune.space.hooks import Hook, read_hook
from autotune.space.launches import read_launch, read_repeat
from autotune.space.model import BufferSpec, Space, Template
from autotune.space.structs import read_structs
from autotune.space.tables import DataFiles, Table, expression, plain_value, read_buffer, template, text

MAX_FILE_BYTES = 2**20
MAX_VALUES = 10_000
MAX_PARAMETERS = 64
MAX_ALSO = 16
KEYS = (
    "source", "code", "options", "reference", "inputs", "verify", "constraints", "bytes", "flops", "cache",
    "sizes", "parameters", "defines", "default", "structs", "buffers", "launch", "repeat", "swap", "also",
    "captured_on", "program", "rewrites", "varies", "language",
)  # fmt: skip

Overrides = Mapping[str, Value] | None


def bundled_spaces() -> dict[str, Path]:
    folder = Path(str(resources.files("autotune") / "search_spaces"))
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def load_space(space: str | Path, sizes: Overrides = None, defines: Overrides = None) -> Space:
    """Read a space file, or a bundled space by its name."""
    path, bundled = Path(space), bundled_spaces()
    if not path.is_file() and str(space) in bundled:
        path = bundled[str(space)]
    elif path.is_dir():
        raise InputError(f"{space} is a folder, and this takes one space; name a .toml file in it")
    elif not path.is_file() and not path.suffix:
        raise InputError(f"{space} is neither a space file nor a bundled space; {suggestion(str(space), bundled)}")
    if path.suffix in SUFFIXES.values():
        raise InputError(f"{space} is a kernel, not a space file; write one for it with: autotune init {space}")
    require_file(path, "SPACE", MAX_FILE_BYTES)
    try:
        data = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{space} is not UTF-8 text; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{space} is not valid TOML: {error}") from None
    return read_space(data, path.stem, str(space), path.parent, sizes, defines)


def read_space(
    data: Mapping[str, Any], name: str, origin: str, folder: Path, sizes: Overrides = None, defines: Overrides = None
) -> Space:
    table, files = Table(data, f"{origin}: ", KEYS), DataFiles(folder)
    table.data["sizes"] = _overridden(table.table("sizes"), sizes, "--size").data
    table.data["defines"] = _overridden(table.table("defines"), defines, "--define").data
    space = _space(table, name, folder, files)
    if len(others := table.entries("also")) > MAX_ALSO:
        raise table.error("also", f"give at most {MAX_ALSO} of these tables, not {len(others)}")
    return replace(space, also=tuple(_space(_also(table, *other), name, folder, files) for other in others))


def _also(space: Table, given: object, where: str) -> Table:
    """The space's keys, with the sizes and the buffers' keys that an [[also]] table changes."""
    changes, sizes, buffers = (
        Table(given, f"{where}.", ("sizes", "buffers")),
        space.data["sizes"],
        space.data["buffers"],
    )
    changed = changes.table("buffers", buffers)
    merged = {
        "sizes": sizes | changes.table("sizes", sizes).data,
        "buffers": {
            **buffers,
            **{n: space.table("buffers").table(n).data | changed.table(n).data for n in changed.data},
        },
    }
    return Table(space.data | merged, f"{where}: ")


def _space(table: Table, name: str, folder: Path, files: DataFiles) -> Space:
    _require_distinct_names(table)
    size_values = _sizes(table.table("sizes"))
    parameters = _parameters(table.table("parameters"))
    known = [*size_values, *parameters, *(f"device.{limit}" for limit in LIMITS)]
    define_expressions = _defines(table.table("defines"), known)
    known += define_expressions
    fixed = _fixed_values(size_values, define_expressions)
    structs, listed = read_structs(table.table("structs")), table.table("buffers")
    buffers = {n: read_buffer(given, listed.where(n), known, fixed, files, structs) for n, given in listed.data.items()}
    options, include_folders = _options(table, known, folder)
    if not table.entries("launch"):
        raise table.error("launch", "this key is missing; add a [[launch]] table")
    space = Space(
        name=name,
        origin=table.prefix.removesuffix(": "),
        folder=folder.absolute(),
        source=_source(table, name, folder, include_folders),
        parameters=parameters,
        buffers=buffers,
        launches=tuple(read_launch(*entry, known, buffers, structs) for entry in table.entries("launch")),
        sizes=size_values,
        defines=define_expressions,
        default=_default(table.table("default", parameters), parameters, fixed),
        constraints=table.expressions("constraints", known),
        options=options,
        cache=table.choice("cache", ("cold", "warm")),
        bytes=table.expression("bytes", known),
        flops=table.expression("flops", known),
        structs=structs,
        repeat=read_repeat(table, known, buffers),
        captured_on=text(table.data["captured_on"], table.where("captured_on"))
        if "captured_on" in table.data
        else None,
        program=folder / text(table.data["program"], table.where("program")) if "program" in table.data else None,
        also=(),
        declined={},
        given_inputs={},
        varies=_varies(table.table("varies", size_values)),
        rewrites=rewrites_named(table.data.get("rewrites", False), table.where("rewrites")),
        **_hooks(table, folder, fixed, [*parameters, *define_expressions], buffers),
    )
    _require_comparable_outputs(space, table)
    if space.cache == "cold" and space.has_images:
        raise table.error("cache", "an image is copied into place before each launch, so it is warm; remove this key")
    return for_language(space)


def _require_distinct_names(table: Table) -> None:
    section_of: dict[str, str] = {}
    for section in ("sizes", "parameters", "defines", "buffers"):
        for name in table.table(section).data:
            if section_of.setdefault(name, section) != section:
                raise table.error(f"{section}.{name}", f"[{section_of[name]}] has this name too; rename one")


def _overridden(table: Table, overrides: Overrides, option: str) -> Table:
    for name, value in (overrides or {}).items():
        if name not in table.data:
            raise InputError(f"{option} {name}: {table.prefix[:-1]} has no such name; {suggestion(name, table.data)}")
        table.data[name] = value
    return table


def _sizes(table: Table) -> dict[str, int | float]:
    sizes: dict[str, int | float] = {}
    for name, given in table.data.items():
        sizes[name] = expression(given, table.where(name), sizes).number(sizes)
    return sizes


def _varies(table: Table) -> dict[str, int]:
    return {name: expression(step, table.where(name), ()).count({}) for name, step in table.data.items()}


def _parameters(table: Table) -> dict[str, tuple[Value, ...]]:
    if len(table.data) > MAX_PARAMETERS:
        raise InputError(f"{table.prefix[:-1]}: give at most {MAX_PARAMETERS} parameters; move the rest to [defines]")
    return {name: _values(given, table.where(name)) for name, given in table.data.items()}


def _values(given: Any, where: str) -> tuple[Value, ...]:
    if isinstance(given, str | Mapping) or not isinstance(given, Collection):
        raise InputError(f"{where}: expected a list of values, such as [1, 2, 4], not {given!r}")
    if not 1 <= len(given) <= MAX_VALUES:
        raise InputError(f"{where}: give 1 to {MAX_VALUES} values, not {len(given)}")
    return tuple(dict.fromkeys(_one_line(plain_value(value, where), where) for value in given))


def _one_line(value: Value, where: str) -> Value:
    """It becomes a macro, in a compiler's options and in a header."""
    if isinstance(value, str) and (not value.isprintable() or value.endswith("\\")):
        raise InputError(f"{where}: {value!r} cannot be a macro's value; keep it to one line of plain text")
    return value


def _defines(table: Table, known: list[str]) -> dict[str, Expression]:
    defines: dict[str, Expression] = {}
    for name, given in table.data.items():
        defines[name] = _define(plain_value(given, table.where(name)), table.where(name), [*known, *defines])
    return defines


def _define(value: Value, where: str, known: list[str]) -> Expression:
    """An expression over known names is worked out. Anything else, such as a type, is C for the kernel to read."""
    try:
        return expression(value, where, known)
    except InputError:
        words = set(re.findall(r"\b[A-Za-z_]\w*", str(value)))
        misspelt = any(difflib.get_close_matches(word, known, cutoff=0.75) for word in words - set(known))
        if misspelt and len(words) > 1:
            raise
        return Expression(repr(_one_line(value, where)), where)


def _fixed_values(sizes: Mapping[str, Value], defines: Mapping[str, Expression]) -> dict[str, Value]:
    """The sizes, and the defines that depend on no parameter and no device."""
    fixed = dict(sizes)
    for name, define in defines.items():
        if define.names <= fixed.keys():
            fixed[name] = define.value(fixed)
    return fixed


def _default(table: Table, parameters: Mapping[str, tuple[Value, ...]], fixed: Mapping[str, Value]) -> Config:
    return {name: listed_value(given, parameters[name], table.where(name), fixed) for name, given in table.data.items()}


def listed_value(given: object, values: Iterable[Value], where: str, fixed: Mapping[str, Value] | None = None) -> Value:
    """The one of a parameter's values that is meant, whether given as itself, as text or as an expression."""
    meant, scope = plain_value(given, where), {"true": True, "false": False, **(fixed or {})}
    listed = {macro_text(value): value for value in values}
    if macro_text(meant) in listed:
        return listed[macro_text(meant)]
    try:
        return {value: value for value in listed.values()}[expression(meant, where, scope).value(scope)]
    except (InputError, KeyError):
        raise InputError(f"{where}: {meant!r} is not among the parameter's values: {', '.join(listed)}") from None


def _options(table: Table, known: list[str], folder: Path) -> tuple[tuple[Template, ...], list[Path]]:
    """The compiler's options, and apart from them the folders given with -I."""
    line = template(" ".join(text(*entry) for entry in table.entries("options")), table.where("options"), known)
    rest, names = split_include_folders(line.text)
    folders = [folder / name for name in names]
    for include_folder in folders:
        if not include_folder.is_dir():
            raise table.error("options", f"there is no folder {include_folder}; -I is relative to the space file")
    return ((Template(rest, line.where),) if rest else ()), folders


def _source(table: Table, name: str, folder: Path, include_folders: list[Path]) -> KernelSource:
    language = table.choice("language", SUFFIXES)
    if "code" in table.data:
        if "source" in table.data:
            raise table.error("code", "give either `source` or `code`, not both")
        code = text(table.data["code"], table.where("code"))
        path = folder / (name + SUFFIXES[language or "opencl"])
        return read_source(path, include_folders, table.where("code"), code)
    given, where = table.required("source"), table.where("source")
    path = folder / (given if isinstance(given, Path) else text(given, where))
    return read_source(path, include_folders, where, language=language)


def _hooks(
    table: Table, folder: Path, fixed: Collection[str], tuned: list[str], buffers: Mapping[str, BufferSpec]
) -> dict[str, Hook]:
    read = [name for name, buffer in buffers.items() if buffer.access in ("read", "readwrite")]
    compared = [name for name, buffer in buffers.items() if buffer.access != "scratch"]
    offers = {
        "reference": ([*fixed, *read], tuned),
        "inputs": ([*fixed, "rng"], [*tuned, *read]),
        "verify": ([*fixed, *compared], [*tuned, "inputs", "outputs", "expected"]),
    }
    return {
        key: read_hook(table.data[key], folder, table.where(key), *offer)
        for key, offer in offers.items()
        if key in table.data
    }


def _require_comparable_outputs(space: Space, table: Table) -> None:
    outputs = {name: buffer for name, buffer in space.buffers.items() if buffer.access in ("write", "readwrite")}
    if not outputs:
        raise table.error("buffers", 'nothing could be verified; give a buffer access = "write" or "readwrite"')
    for name, buffer in outputs.items():
        if buffer.answer and space.reference:
            raise table.error(f"buffers.{name}.answer", "the space has a `reference` too; remove one of them")
        if (tuned := space.parameters_behind(buffer.names)) and not (space.reference or space.verify):
            problem = f"this output depends on {min(tuned)}, so the default's output cannot be the answer"
            raise table.error(f"buffers.{name}", f'{problem}; add a `reference`, or make it access = "scratch"')
