"""The user's Python functions: the reference, the input maker and the custom check."""

import ast
import ctypes
import functools
import hashlib
import inspect
import io
import pickle
import sys
import traceback
import types
import uuid
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle

from autotune.errors import InputError, suggestion
from autotune.source.files import require_file
from autotune.space.imports import Imports

Function = Callable[..., Any]


@dataclass(frozen=True)
class Hook:
    function: Function
    names: frozenset[str]  # what its signature asks for
    digest: str
    where: str
    files: tuple[Path, ...]  # known before it runs; `imports` adds those that it turns out to read
    imports: Imports
    load: Callable[[], Function] | None = None  # makes the function again, from its file's text

    def __call__(self, offered: Mapping[str, Any]) -> Any:
        with self.imports.active():
            return self.function(**{name: offered[name] for name in self.names})

    def failure(self, error: BaseException) -> InputError:
        return InputError(f"{self.where}: {_describe(error)}")

    @functools.cached_property
    def portable(self) -> Callable[[], Function] | None:
        """What gives the function in another process; None if it holds something that cannot leave this one."""
        with self.imports.active():
            pickled = _pickled(self.function)
        return functools.partial(pickle.loads, pickled) if pickled else self.load

    def require_portable(self) -> None:
        if not self.portable:
            fix = 'put it in a file, and name it as "file.py:function"'
            raise InputError(f"{self.where}: it holds an open file or a handle, so it cannot go to a cluster; {fix}")

    def __reduce__(self) -> tuple[Any, ...]:
        self.require_portable()
        return _arrived, (self.portable, self.names, self.digest, self.where, self.files, self.imports.folders)


def _arrived(
    load: Callable[[], Function],
    names: frozenset[str],
    digest: str,
    where: str,
    files: tuple[Path, ...],
    folders: list[str],
) -> Hook:
    """It loads at its first call, which has its own modules in place and reports a failure as the function's."""
    loaded = functools.cache(load)
    hook = Hook(lambda **given: loaded()(**given), names, digest, where, files, Imports(folders))
    vars(hook)["portable"] = load
    return hook


def read_hook(given: object, folder: Path, where: str, offered: Collection[str], by_name: Collection[str]) -> Hook:
    """`**keywords` in the signature takes all that is `offered`, but not what must be asked for `by_name`."""
    function: Function
    if callable(given):
        function, files, imports, load = given, _files_behind(given), Imports([]), None
        identity = _pickled(given) or _code_of(given)
    elif isinstance(given, str) and given.rpartition(":")[2].isidentifier() and ":" in given:
        file, _, name = given.rpartition(":")
        require_file(path := folder / file, where)
        imports = Imports([str(path.resolve().parent)])
        load = functools.partial(_load, path.absolute(), path.read_bytes(), name, where)
        with imports.active():
            function = load()
        files, identity = _with_sibling_imports(path), name.encode()
    else:
        raise InputError(f'{where}: expected "file.py:function", not {given!r}')
    digest = hashlib.sha256(identity + b"".join(file.read_bytes() for file in files)).hexdigest()
    return Hook(function, _wanted(function, where, offered, by_name), digest, where, files, imports, load)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: object) -> Any:
        if isinstance(value, ctypes.CDLL):  # which would travel as an address that means nothing there
            raise pickle.PicklingError
        return super().reducer_override(value)


def _pickled(function: Function) -> bytes | None:
    try:
        _Pickler(file := io.BytesIO()).dump(function)
    except Exception:  # each kind of handle objects in its own way
        return None
    return file.getvalue()


def _code_of(function: Function) -> bytes:
    """Stands for a function whose data cannot be hashed. A finished study's winner is verified again in any case."""
    try:
        return inspect.getsource(function).encode()
    except (OSError, TypeError):
        return uuid.uuid4().bytes


def _wanted(function: Function, where: str, offered: Collection[str], by_name: Collection[str]) -> frozenset[str]:
    known, names = [*offered, *by_name], set[str]()
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            names.update(offered)
        elif name in known:
            names.add(name)
        elif parameter.default is parameter.empty and parameter.kind is not parameter.VAR_POSITIONAL:
            raise InputError(f"{where}: the function asks for the unknown name {name!r}; {suggestion(name, known)}")
    return frozenset(names)


def _load(path: Path, text: bytes, name: str, where: str) -> Function:
    """Not an import: a module that is in no table travels to the workers whole, and is never stale."""
    module = sys.modules["autotune_hook"] = types.ModuleType("autotune_hook")  # where its dataclasses look
    module.__file__ = str(path)
    try:
        exec(compile(text, path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(f"{where}: {path} does not load: {_describe(error)}") from None
    finally:
        del sys.modules["autotune_hook"]
    functions = {key: value for key, value in vars(module).items() if callable(value)}
    if name not in functions:
        raise InputError(f"{where}: {path} has no function {name!r}; {suggestion(name, functions)}")
    function: Function = functions[name]
    return function


def _files_behind(function: Function) -> tuple[Path, ...]:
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
