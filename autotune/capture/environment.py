"""The program's environment: the layer, a loader that takes layers, and the runtimes that `autotune devices` sees."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from autotune.capture.library import layer_library
from autotune.device.runtimes import unregistered_runtimes
from autotune.errors import InputError, NoResultError

_LOADER = "libOpenCL.so.1"
_IN_MEMORY = "/dev/shm"  # the layer's counts are mapped files, which a full disk must not reach


def program_words(command: Sequence[str | Path], verb: str) -> list[str]:
    if isinstance(command, str) or not command:
        raise InputError(f"give the program and its arguments, as in: autotune {verb} -- ./app input.dat")
    if sys.platform != "linux":
        raise NoResultError(f"{verb} works only on Linux; use `autotune init` and `autotune export --format source`")
    return list(map(str, command))


def log_folder() -> tempfile.TemporaryDirectory[str]:
    place = _IN_MEMORY if os.access(_IN_MEMORY, os.W_OK) else None
    return tempfile.TemporaryDirectory(prefix="autotune-", dir=place, ignore_cleanup_errors=True)


def layer_environment(program: str, log: Path, settings: Mapping[str, str]) -> dict[str, str]:
    """The program keeps its own platforms in their order, and those that it would not have seen come last."""
    variables = {
        "OPENCL_LAYERS": _joined([*_listed("OPENCL_LAYERS"), str(layer_library(log))]),
        "AUTOTUNE_LAYER_LOG": str(log),
        **settings,
        "PYOPENCL_NO_CACHE": "1",  # its cache holds binaries, which hide the source
    }
    named, registered = _listed("OCL_ICD_FILENAMES"), _registered()
    added = [name for name in unregistered_runtimes() if name not in (*named, *registered)]
    variables |= {"AUTOTUNE_LAYER_ADDED_RUNTIMES": _joined(added), "OCL_ICD_FILENAMES": _joined([*named, *added])}
    loader = _loader_of(program)
    if b"OPENCL_LAYERS" not in loader:
        # CUDA's loader, for one. Unlike pyopencl's, it lists platforms as it finds them.
        variables["AUTOTUNE_LAYER_ALL_RUNTIMES"] = _joined([*named, *registered, *added])
        variables["LD_LIBRARY_PATH"] = _joined([str(_stand_in(log / "loader")), *_listed("LD_LIBRARY_PATH")])
    elif b"OCL_ICD_FILENAMES" not in loader:  # ocl-icd before 2.3.2
        variables |= {"OCL_ICD_VENDORS": str(_vendors(log / "vendors", [*registered, *named, *added]))}
        variables["OCL_ICD_FILENAMES"] = ""
    return {name: value for name, value in {**os.environ, **variables}.items() if value or name not in variables}


def _listed(variable: str) -> list[str]:
    return list(filter(None, os.environ.get(variable, "").split(os.pathsep)))


def _joined(names: Sequence[str]) -> str:
    return os.pathsep.join(dict.fromkeys(names))


def _registered() -> list[str]:
    """The libraries that .icd files name, in the order of their folder, as loaders read it."""
    given = os.environ.get("OCL_ICD_VENDORS")
    usual = Path(os.environ.get("OPENCL_VENDOR_PATH") or "/etc/OpenCL/vendors")
    if given and not Path(given).is_dir() and not given.endswith(".icd"):
        return [given]
    places = [Path(given) if Path(given).exists() else usual / given] if given else [usual, _condas_vendors()]
    files = [file for place in places for file in (place.iterdir() if place.is_dir() else [place])]
    return [file.read_text(errors="replace").strip() for file in files if file.suffix == ".icd" and file.is_file()]


def _condas_vendors() -> Path:
    return Path(os.environ.get("CONDA_PREFIX") or sys.base_prefix, "etc/OpenCL/vendors")


def _loader_of(program: str) -> bytes:
    """The contents of the loader that it links, or else of the one that it would find; empty if there is none."""
    for file, preloaded in (shutil.which(program) or program, ""), (sys.executable, _LOADER):
        if ldd := shutil.which("ldd"):
            environment = os.environ | {"LD_PRELOAD": preloaded}
            linked = subprocess.run([ldd, "--", file], capture_output=True, env=environment, stdin=subprocess.DEVNULL)
            if found := re.search(rb"libOpenCL\.so\S* => (.+) \(0x", linked.stdout):
                return Path(os.fsdecode(found[1])).read_bytes()
    return b""


def _stand_in(folder: Path) -> Path:
    """A folder in which the usual names lead to the loader of pyopencl's wheel."""
    folder.mkdir()
    package = importlib.util.find_spec("pyopencl")
    for loader in Path(package.origin).parent.glob(".libs/libOpenCL*") if package and package.origin else ():
        for name in (_LOADER, "libOpenCL.so"):
            (folder / name).symlink_to(loader)
        break
    return folder


def _vendors(folder: Path, libraries: Sequence[str]) -> Path:
    """A folder lists its files in an order of its own, so they are filled in that order."""
    folder.mkdir()
    distinct = list(dict.fromkeys(libraries))
    for number in range(len(distinct)):
        (folder / f"{number}.icd").touch()
    for file, library in zip(folder.iterdir(), distinct, strict=True):
        file.write_text(f"{library}\n")
    return folder
