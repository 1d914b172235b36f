"""The one front end for kernel source, which `init`, the checks of a space and the tracer share.

`files` finds the includes and `outline` reads tokens, both without knowing any macro's value. For one configuration,
`front_end` runs `preprocess` (pcpp) and then `syntax` (libclang).
"""

from typing import NamedTuple

from autotune.errors import AutotuneError


class Location(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class SourceError(AutotuneError):
    """The source holds something that cannot be read or followed."""
