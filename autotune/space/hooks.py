"""The user's Python functions: the reference, the input maker and the custom check."""

import ast
import hashlib
import inspect
import runpy
import sys
import traceback
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle

from autotune.errors import InputError, suggestion
from autotune.space.sources import require_file


@dataclass(frozen=True)
class Hook:
    function: Callable[..., Any]
    names: frozenset[str]  # what its signature asks for
    digest: str
    where: str
    files: tuple[Path, ...] = ()

    def __call__(self, offered: Mapping[str, Any]) -> Any:
        return self.function(**{name: offered[name] for name in self.names})

    def failure(self, error: BaseException) -> InputError:
        return InputError(f"{self.where}: {_describe(error)}")


def read_hook(given: object, folder: Path, where: str, offered: Collection[str], by_name: Collection[str]) -> Hook:
    """`**keywords` in the signature takes all that is `offered`, but not what must be asked for `by_name`."""
    function: Callable[..., Any]
    if callable(given):
        function, files = given, _files_behind(given)
        identity = cloudpickle.dumps(given)
    elif isinstance(given, str) and given.rpartition(":")[2].isidentifier() and ":" in given:
        file, _, name = given.rpartition(":")
        function, files = _load(folder / file, name, where), _with_sibling_imports(folder / file)
        identity = name.encode()
    else:
        raise InputError(f'{where}: expected "file.py:function", not {given!r}')
    digest = hashlib.sha256(identity + b"".join(file.read_bytes() for file in files)).hexdigest()
    return Hook(function, _wanted(function, where, offered, by_name), digest, where, files)


def _wanted(
    function: Callable[..., Any], where: str, offered: Collection[str], by_name: Collection[str]
) -> frozenset[str]:
    known, names = [*offered, *by_name], set[str]()
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            names.update(offered)
        elif name in known:
            names.add(name)
        elif parameter.default is parameter.empty and parameter.kind is not parameter.VAR_POSITIONAL:
            raise InputError(f"{where}: the function asks for the unknown name {name!r}; {suggestion(name, known)}")
    return frozenset(names)


def _load(path: Path, name: str, where: str) -> Callable[..., Any]:
    require_file(path, where)
    if (home := str(path.resolve().parent)) not in sys.path:
        sys.path.append(home)  # for its own imports, here and in the workers
    try:
        # Not an import: a module that is in no table travels to the workers whole, and is never stale.
        module = runpy.run_path(str(path), run_name="autotune_hook")
    except (Exception, SystemExit) as error:
        raise InputError(f"{where}: {path} does not load: {_describe(error)}") from None
    functions = {key: value for key, value in module.items() if callable(value)}
    if name not in functions:
        raise InputError(f"{where}: {path} has no function {name!r}; {suggestion(name, functions)}")
    function: Callable[..., Any] = functions[name]
    return function


def _files_behind(function: Callable[..., Any]) -> tuple[Path, ...]:
    """A function from an imported module is pickled by name alone, so its file stands for its code."""
    module = inspect.getmodule(function)
    file = getattr(module, "__file__", None) or ""
    is_imported = module is not None and module.__name__ != "__main__"
    return _with_sibling_imports(Path(file)) if is_imported and file.endswith(".py") else ()


def _with_sibling_imports(path: Path) -> tuple[Path, ...]:
    files = [path]
    for file in files:
        for node in ast.walk(ast.parse(file.read_bytes())):
            modules = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            modules += [node.module] if isinstance(node, ast.ImportFrom) and node.module else []
            siblings = [path.parent / f"{module.replace('.', '/')}.py" for module in modules]
            files += [sibling for sibling in siblings if sibling.is_file() and sibling not in files]
    return tuple(files)


def _describe(error: BaseException) -> str:
    """One line, pointing at the user's own code."""
    ours = (str(Path(__file__).parents[1]), "<frozen")
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(ours)]
    place = f" (line {frames[0].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{place}"
