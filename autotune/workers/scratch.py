"""A command's temporary folder, which goes even if the tuner is killed outright."""

import contextlib
import errno
import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path

from autotune.errors import AutotuneError

_KEEPER = """
import shutil, sys
sys.stdin.read()
shutil.rmtree(sys.argv[1], ignore_errors=True)
"""
_LEAST_FREE_BYTES = 2**20


@contextlib.contextmanager
def temporary_files() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        folder = tempfile.tempdir or os.environ.get("TMPDIR", "/tmp")
        fix = "free some space there, or name another in TMPDIR"
        raise AutotuneError(f"the temporary folder {folder} cannot be written ({error.strerror}); {fix}") from None


def write_shared(path: Path, content: bytes) -> None:
    """Another worker that looks meanwhile finds it whole, or not at all."""
    (partial := path.with_name(f"{path.name}.{os.getpid()}")).write_bytes(content)
    partial.replace(path)


class ScratchFolder:
    """A small process removes it once every holder of a pipe is gone: this process, and those given `holds`."""

    def __init__(self) -> None:
        self.path = Path(tempfile.gettempdir()) / f"autotune-{uuid.uuid4().hex}"
        self._keeper = subprocess.Popen(  # before the folder exists, so that it is never unwatched
            [sys.executable, "-I", "-S", "-c", _KEEPER, str(self.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self.path.mkdir(mode=0o700)

    @contextlib.contextmanager
    def subfolder(self) -> Iterator[Path]:
        with temporary_files():
            folder = tempfile.TemporaryDirectory(dir=self.path, ignore_cleanup_errors=True)
        with folder as name:
            yield Path(name)

    def require_space(self, complaint: str) -> None:
        """A compiler that has no room for its files fails as if the kernel were at fault."""
        with temporary_files(), tempfile.TemporaryFile(dir=self.path) as probe:
            if (full := os.strerror(errno.ENOSPC)) in complaint:
                raise OSError(errno.ENOSPC, full)
            probe.write(bytes(_LEAST_FREE_BYTES))
            probe.flush()

    @property
    def holds(self) -> list[int]:
        """The descriptors for a child that writes in the folder to inherit."""
        assert self._keeper.stdin
        return [self._keeper.stdin.fileno()] if os.name == "posix" else []

    def close(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        self._keeper.kill()
        self._keeper.communicate()
