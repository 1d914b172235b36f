"""A built program, on its way from a compiling worker to the one that runs it."""

import hashlib
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Binary:
    data: bytes
    log: str


class BuildLogs:
    """NVIDIA's assembler reports registers only the first time that it meets a binary, and many configurations
    differ only in how they are launched."""

    def __init__(self) -> None:
        self._longest: dict[bytes, str] = {}

    def completed(self, binary: Binary) -> Binary:
        """With the fullest log seen for the same code."""
        code = hashlib.sha256(binary.data).digest()
        self._longest[code] = max(self._longest.get(code, ""), binary.log, key=len)
        return replace(binary, log=self._longest[code])
