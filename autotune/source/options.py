"""A compiler's options, taken apart."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

# Generated code may warn, PoCL can lose the log unless it optimises, and the tracer sets its own register limit.
_DROPPED_FLAGS = ("-Werror", "-cl-opt-disable", "-cl-nv-maxrregcount")


@dataclass(frozen=True)
class CompilerOptions:
    macros: dict[str, str]
    folders: list[Path]
    flags: tuple[str, ...]  # what is left for the device, which gets expanded source


def read_options(options: Sequence[str], dropped: tuple[str, ...] = _DROPPED_FLAGS) -> CompilerOptions:
    macros, folders, flags = {}, [], []
    words = iter([word for option in options for word in shlex.split(option)])
    for word in words:
        if word[:2] not in ("-D", "-U", "-I"):
            flags += [word] if not word.startswith(dropped) else []
            continue
        name, equals, text = (operand := word[2:] or next(words, "")).partition("=")
        if word[:2] == "-D":
            macros[name] = text if equals else "1"
        elif word[:2] == "-U":
            macros.pop(name, None)
        else:
            folders.append(Path(operand))
    return CompilerOptions(macros, folders, tuple(flags))


def compiler_flags(options: Sequence[str]) -> list[str]:
    """What a compiler still needs once the source is expanded. Generated code may warn."""
    return list(read_options(options, dropped=("-Werror",)).flags)
