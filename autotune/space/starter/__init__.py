"""Write a first space file for a kernel. It guesses, and says where.

`macros` gets the source to parse. `guess` settles the launch and the sizes, `parameters` picks what is safe to tune,
and `draft` writes it all down.
"""

import os
import re
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from autotune.errors import InputError, suggestion
from autotune.source.files import KernelSource, read_source
from autotune.source.kernels import KernelDefinition
from autotune.source.syntax import deep_trees
from autotune.space.starter.draft import Draft
from autotune.space.starter.guess import Guess
from autotune.space.starter.macros import Macros
from autotune.space.writing import toml

_REVIEW = "Review each line marked `guess`, then run: autotune check FILE"
_RAW_STRING_MARK = re.compile(r'^[ \t]*(R"\w*\(|\)\w*";?)[ \t]*$', re.MULTILINE)


@dataclass(frozen=True)
class Starter:
    text: str
    kernel: str
    kernels: list[str]  # all in the file
    unread: str | None  # the first thing that the parser could not read


def starter_space(kernel_path: Path, space_path: Path, kernel_name: str | None = None) -> Starter:
    source = read_source(kernel_path, [], "KERNEL")
    code = _RAW_STRING_MARK.sub("", source.text)
    if code == source.text:
        path = Path(os.path.relpath(kernel_path, space_path.parent)).as_posix()
        return _starter(source, kernel_path, kernel_name, f"source = {toml(path)}")
    with tempfile.TemporaryDirectory() as folder:
        copy = replace(source, files=source.files | {source.name: code}).write(Path(folder))
        origin = f"# The file holds C++ raw strings, so this is a copy of their text.\ncode = {toml(code)}"
        return _starter(read_source(copy, [], "KERNEL"), kernel_path, kernel_name, origin)


def _starter(source: KernelSource, path: Path, name: str | None, origin: str) -> Starter:
    with deep_trees():
        macros = Macros(source, name)
        names = list(dict.fromkeys([*macros.kernels(), *macros.outline.kernels]))
        kernel = _chosen(macros, name, names, path)
        lines = [f"# A starting point from {path.name}. {_REVIEW}", origin, *Draft(Guess(kernel, macros)).lines(), ""]
    return Starter("\n".join(lines), kernel.name, names, kernel.parsed.first_error)


def _chosen(macros: Macros, name: str | None, names: list[str], path: Path) -> KernelDefinition:
    found, error = macros.kernels(), macros.parsed().first_error
    cause = f" ({error})" if error else ""
    if not found:
        fix = "give a file with `__kernel void name(...)` in it, and not behind a false #ifdef"
        raise InputError(
            f"{path} declares no kernel{cause}; " + (f"{fix}, or try --kernel {names[0]}" if names else fix)
        )
    if name and name not in found:
        fix = "define the macros that its #if asks for" if name in names else suggestion(name, names)
        raise InputError(f"--kernel {name}: {path} has no such kernel; {fix}")
    kernel = found[name] if name else found.get(path.stem, next(iter(found.values())))
    if not all(parameter.name for parameter in kernel.parameters):
        raise InputError(f"{path}: a parameter of {kernel.name} has no name{cause}; mend its declaration")
    return kernel
