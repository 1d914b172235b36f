"""Find or build the layer. A wheel's build runs this file too, so it imports only the standard library at first."""

import hashlib
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

SOURCES = Path(__file__).with_name("layer")


def library_name() -> str:
    """After its source, so that an edit or an upgrade never meets an old build."""
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(SOURCES.glob("*.[ch]"))))
    return f"layer-{os.uname().machine}-{digest.hexdigest()[:12]}.so"


def c_compiler() -> list[str] | None:
    commands = [shlex.split(os.environ.get("CC", "")), ["cc"], ["gcc"], ["clang"]]
    return next((command for command in commands if command and shutil.which(command[0])), None)


def compile_layer(compiler: Sequence[str], target: Path, options: Sequence[str] = ()) -> None:
    """Raises CalledProcessError. It stays loaded, since drivers hold its callbacks until the process ends."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        built, sources = Path(folder, target.name), map(str, sorted(SOURCES.glob("*.c")))
        flags = [
            "-std=gnu11",
            "-O2",
            "-shared",
            "-fPIC",
            "-fvisibility=hidden",
            "-pthread",
            "-Wl,-z,nodelete",
            *options,
        ]
        subprocess.run([*compiler, *flags, *sources, "-ldl", "-o", built], check=True, capture_output=True, text=True)
        built.replace(target)


def layer_library(fallback: Path) -> Path:
    """The wheel's, else one built once in the user's cache, else one built in the `fallback` folder."""
    from platformdirs import user_cache_path

    from autotune.errors import NoResultError

    name = library_name()
    shipped, *places = (folder / name for folder in (SOURCES, user_cache_path("autotune"), fallback))
    if found := next((path for path in (shipped, *places) if path.is_file()), None):
        return found
    if not (compiler := c_compiler()):
        raise NoResultError("the capture layer is not built, and there is no C compiler; install gcc, or set CC")
    for place in places:
        try:
            compile_layer(compiler, place)
        except subprocess.CalledProcessError as error:
            raise NoResultError(f"the capture layer does not build; set CC to gcc or clang\n{error.stderr}") from None
        except OSError:  # a read-only home folder
            continue
        return place
    raise NoResultError(f"the capture layer cannot be written to {places[0].parent}; free some space there")
