"""The build's inputs, in the syntax that Make, Ninja and CMake all read."""

import re
from collections.abc import Sequence
from pathlib import Path

from autotune.files import Role, starts_like

_NO_COMMON_ESCAPE = re.compile(r"[\x00-\x1f\\;=|%]|^~|\)$")
_ALWAYS = "autotune-always-runs"  # no such file, so the step runs every time and its hashes decide
# A compiler's depfile has a source on its first line.
DEPFILE = Role(
    "a depfile",
    starts_like(r"[^\n]+: \\\r?\n(  [^\n]+\n)+([^\n]+:\r?\n)+\Z"),
    "name another file with --depfile, or replace it with --force",
)


def depfile_text(target: Path, dependencies: Sequence[Path]) -> str:
    """Each dependency is also a target, so that Make goes on when one is deleted."""
    names = list(dict.fromkeys(_escaped(path) or _ALWAYS for path in dependencies))
    rule = " \\\n  ".join([f"{_escaped(target) or 'autotune-unnamed-header'}:", *names])
    return "\n".join([rule, *(f"{name}:" for name in names)]) + "\n"


def _escaped(path: Path) -> str | None:
    drive, text = path.drive, path.as_posix()[len(path.drive) :]
    return None if _NO_COMMON_ESCAPE.search(text) else drive + re.sub(r"([ #:])", r"\\\1", text).replace("$", "$$")
