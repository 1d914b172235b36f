"""A study's temporary folder, which goes even if the tuner is killed outright."""

import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

_KEEPER = """
import shutil, sys
sys.stdin.read()
shutil.rmtree(sys.argv[1], ignore_errors=True)
"""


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

    @property
    def holds(self) -> list[int]:
        """The descriptors for a child that writes in the folder to inherit."""
        assert self._keeper.stdin
        return [self._keeper.stdin.fileno()] if os.name == "posix" else []

    def close(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        self._keeper.kill()
        self._keeper.communicate()
