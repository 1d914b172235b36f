"""Join separately compiled units into one source, which the tracer and a person can read as a whole."""

import re
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from autotune.capture import UncapturableError
from autotune.capture.programs import Unit
from autotune.source.front_end import FrontEnd, Predefined
from autotune.source.options import read_options
from autotune.source.outline import Outline
from autotune.source.syntax import Node, Parsed

_NAME = "unit.source"
_TYPES = ("TYPEDEF_DECL", "STRUCT_DECL", "UNION_DECL", "ENUM_DECL")


def joined(units: Sequence[Unit], predefined: Predefined) -> Unit:
    """Each keeps its own macros and its own static names. A header or a type that they share counts once."""
    if len(units) == 1:
        return units[0]
    names, types, parts = set[str](), set[str](), []
    for number, unit in enumerate(units, 1):
        declared = _declarations(unit, predefined)
        own = {node.name for node in declared if _is_definition(node)}
        own_types = {"".join(node.code.split()): node for node in declared if node.kind in _TYPES}
        text = _without(unit.text, [node for code, node in own_types.items() if code in types])
        macros = read_options([unit.options]).macros | {name: f"{name}_{number}" for name in sorted(own & names)}
        parts += [f"// Unit {number} of {len(units)}", *(f"#define {name} {value}" for name, value in macros.items())]
        undefined = dict.fromkeys([*macros, *Outline([unit.text]).bodies])
        parts += [text, *(f"#undef {name.partition('(')[0]}" for name in undefined), ""]
        names, types = names | own, types | own_types.keys()
    found_at = {path: digest for unit in units for path, digest in unit.found_at.items()}
    flags = [read_options([unit.options]).flags for unit in units]
    shared = [f for own in flags for f in own if f.startswith("-cl-std") or all(f in other for other in flags)]
    return Unit("\n".join(parts), _includes(units), " ".join(dict.fromkeys(shared)), found_at)


def parse_unit(unit: Unit, name: str, predefined: Predefined) -> Parsed:
    """`name` is the file's, as locations give it."""
    with tempfile.TemporaryDirectory() as folder:
        return FrontEnd(unit.write(Path(folder), name), [], [unit.options], {}, predefined).parsed


def _declarations(unit: Unit, predefined: Predefined) -> list[Node]:
    return [node for node in parse_unit(unit, _NAME, predefined).declarations if node.location.file == _NAME]


def _is_definition(node: Node) -> bool:
    return bool(node.body if node.kind == "FUNCTION_DECL" else node.kind == "VAR_DECL" and node.initializer)


def _without(text: str, nodes: Sequence[Node]) -> str:
    lines = text.split("\n")
    for node in nodes:
        for at in range(node.location.line - 1, node.source.location(node.end - 1).line):
            lines[at] = f"// {lines[at].removeprefix('// ')}"
    return "\n".join(lines)


def _includes(units: Sequence[Unit]) -> dict[str, str]:
    files = {name: text for unit in units for name, text in unit.includes.items()}
    for name in (name for unit in units for name, text in unit.includes.items() if text != files[name]):
        raise UncapturableError(f"its units include different files named {name}; rename one")
    uses = Counter(name for unit in units for name in unit.includes)
    guards = {name: "INCLUDED_" + re.sub(r"\W", "_", name, flags=re.ASCII) for name in files if uses[name] > 1}
    return files | {
        name: f"#ifndef {guard}\n#define {guard}\n{files[name]}\n#endif\n" for name, guard in guards.items()
    }
