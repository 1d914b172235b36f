"""Run a user's Python apart from other spaces' modules, and note which files it reads."""

import contextlib
import functools
import importlib
import os
import sys
import sysconfig
import threading
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

_SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/lib", "/usr/lib", "/usr/share", "~/.cache", "~/.config")
_LIBRARY_FOLDERS = {"site-packages", "dist-packages", "__pycache__"}
_WRITES = os.O_WRONLY | os.O_CREAT | os.O_TRUNC

_one_at_a_time = threading.RLock()  # sys.path and sys.modules belong to the whole process
_listening = threading.local()  # other threads open files for reasons of their own


class Imports:
    """The search path and modules of one Python file, which are in `sys` only while its code runs."""

    def __init__(self, folders: list[str]) -> None:
        """With no folders, as for a function given in code, it shares the program's own modules."""
        self.folders = folders
        self._modules: dict[str, ModuleType] = {}
        self._opened: dict[str, bool] = {}  # and whether for writing

    @property
    def files(self) -> list[Path]:
        """The user's own modules and data files, read so far."""
        read = [Path(name) for name, is_written in dict(self._opened).items() if not is_written]
        return sorted(path.parent.resolve() / path.name for path in read if _is_users(path) and path.is_file())

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        with _one_at_a_time, self._apart() if self.folders else contextlib.nullcontext(), self._watched():
            yield

    @contextlib.contextmanager
    def _apart(self) -> Iterator[None]:
        usual_path, usual_bytecode = list(sys.path), sys.dont_write_bytecode
        hidden = {name: sys.modules.pop(name) for name in list(sys.modules) if self._has_own(name)}
        known = set(sys.modules)
        sys.modules.update(self._modules)
        sys.path[:0] = self.folders
        sys.dont_write_bytecode = True  # which would overlook an edit within the same second
        importlib.invalidate_caches()
        try:
            yield
        finally:
            self.folders = list(dict.fromkeys([*self.folders, *(p for p in sys.path if p not in usual_path)]))
            own = [name for name in sys.modules.keys() - known if self._holds(_place(name))]
            self._modules = {name: sys.modules.pop(name) for name in own}
            sys.modules.update(hidden)
            sys.path[:], sys.dont_write_bytecode = usual_path, usual_bytecode

    def _holds(self, place: Path | None) -> bool:
        return bool(place and _is_users(place) and any(place.is_relative_to(Path(f).absolute()) for f in self.folders))

    def _has_own(self, name: str) -> bool:
        """Whether a module that the program has loaded would stand in for one of this file's."""
        top = name.partition(".")[0]
        if top == "__main__" or top not in self._names:
            return name in self._modules
        return _is_users(_place(name))

    @functools.cached_property
    def _names(self) -> set[str]:
        home = Path(self.folders[0])
        return {path.stem for pattern in ("*.py", "*/") for path in home.glob(pattern)}

    @contextlib.contextmanager
    def _watched(self) -> Iterator[None]:
        _listen()
        known = set(sys.modules)
        _listening.opened = self._opened
        try:
            yield
        finally:
            _listening.opened = None
            for name in sys.modules.keys() - known:  # with its bytecode cached, a module's own file is never opened
                if self._holds(place := _place(name)) or (place and not self.folders):
                    self._opened.setdefault(str(place), False)


@functools.cache
def _listen() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if (
        event not in ("open", "ctypes.dlopen", "sqlite3.connect")
        or (opened := getattr(_listening, "opened", None)) is None
    ):
        return
    if isinstance(arguments[0], str | bytes | os.PathLike):
        name = os.path.abspath(os.fsdecode(arguments[0]))  # noqa: PTH100 (it also drops "..")
        opened[name] = opened.get(name, False) or (event == "open" and bool(arguments[2] & _WRITES))


def _place(module: str) -> Path | None:
    """Its file, or the folder of a package that has none."""
    found = getattr(sys.modules.get(module), "__dict__", {})  # another thread's import may have failed since
    place = found.get("__file__") or next(iter(found.get("__path__") or ()), None)
    return Path(place).absolute() if isinstance(place, str) else None


def _is_users(path: Path | None) -> bool:
    return path is not None and not (_LIBRARY_FOLDERS & {*path.parts} or any(map(path.is_relative_to, _not_users())))


@functools.cache
def _not_users() -> list[Path]:
    python = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib")]
    folders = [*python, Path(sys.prefix, "lib"), Path(sys.base_prefix, "lib"), Path(__file__).parents[1], *_SYSTEM]
    return [Path(os.path.expanduser(str(folder))) for folder in folders]  # noqa: PTH111 (a user may have no home)
