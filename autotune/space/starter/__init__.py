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
from autotune.source.cuda.names import escaped, unescaped
from autotune.source.files import KernelSource, read_kernel_text, read_source
from autotune.source.kernels import KernelDefinition
from autotune.source.syntax import deep_trees
from autotune.space.starter.draft import Draft
from autotune.space.starter.guess import Guess
from autotune.space.starter.macros import Macros
from autotune.space.writing import toml

_REVIEW = "Review each line marked `guess`, then run: autotune check FILE"
_INCLUDED = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)', re.MULTILINE)
_RAW_STRING_MARK = re.compile(r'^[ \t]*(R"\w*\(|\)\w*";?)[ \t]*$', re.MULTILINE)


@dataclass(frozen=True)
class Starter:
    text: str
    kernel: str
    kernels: list[str]  # all in the file
    unread: str | None  # the first thing that the parser could not read


def starter_space(kernel_path: Path, space_path: Path, kernel_name: str | None = None) -> Starter:
    def relative(path: Path) -> str:
        return Path(os.path.relpath(path, space_path.parent)).as_posix()

    folders = _include_folders(kernel_path)
    source = read_source(kernel_path, folders, "KERNEL")
    options = [f"options = {toml([f'-I {relative(folder)}' for folder in folders])}   # guess"] if folders else []
    if (code := _RAW_STRING_MARK.sub("", source.text)) == source.text:
        return _starter(source, kernel_path, kernel_name, [f"source = {toml(relative(kernel_path))}", *options])
    with tempfile.TemporaryDirectory() as folder:
        copy = replace(source, files=source.files | {source.name: code}).write(Path(folder))
        origin = ["# The file holds C++ raw strings, so this is a copy of their text.", f"code = {toml(code)}"]
        return _starter(read_source(copy, [], "KERNEL"), kernel_path, kernel_name, [*origin, *options])


def _include_folders(kernel_path: Path) -> list[Path]:
    """Programs often build a kernel from a folder above it, or with one named `include`."""
    home, text = kernel_path.absolute().parent, read_kernel_text(kernel_path, "KERNEL")
    near = [folder / name for folder in (home, *home.parents[:2]) for name in ("", "include")]
    found = (next((f for f in near if (f / name).is_file()), home) for name in _INCLUDED.findall(text))
    return [folder for folder in dict.fromkeys(found) if folder != home]


def _starter(source: KernelSource, path: Path, name: str | None, origin: list[str]) -> Starter:
    name = escaped(name) if name and source.language == "cuda" else name
    with deep_trees():
        macros = Macros(source, name)
        names = list(dict.fromkeys([*macros.kernels(), *macros.outline.kernels]))
        kernel = _chosen(macros, name, names, path)
        lines = [f"# A starting point from {path.name}. {_REVIEW}", *origin, *Draft(Guess(kernel, macros)).lines(), ""]
    names = list(dict.fromkeys(map(unescaped, names)))
    return Starter(unescaped("\n".join(lines)), unescaped(kernel.name), names, kernel.parsed.first_error)


def _chosen(macros: Macros, name: str | None, names: list[str], path: Path) -> KernelDefinition:
    found, error = macros.kernels(), macros.parsed().first_error
    cause = f" ({error})" if error else ""
    if not found:
        mark = "__global__" if macros.source.language == "cuda" else "__kernel"
        fix = f"give a file with `{mark} void name(...)` in it, and not behind a false #ifdef"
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
