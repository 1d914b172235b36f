"""A winner as a header, for C, C++ and OpenCL C. A build with nothing to do imports this, so it needs no numpy."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from autotune.config import Value, config_text, macro_text
from autotune.errors import InputError

if TYPE_CHECKING:
    from autotune.study.record import Study

BANNER = "/* Written by autotune"
_CLOSED_QUOTES = re.compile(r"""(?:[^"']|"[^"]*"|'[^']*')*""")
_ESCAPES_ITS_LINE = re.compile(r"[^ -~]|[\\#]|/[/*]|\*/|\?\?|%:")


@dataclass(frozen=True)
class Constants:
    """One winner, as the preprocessor sees it."""

    device: str
    sizes: Mapping[str, Value]
    macros: Mapping[str, str]
    options: str
    launches: Sequence[tuple[str, Sequence[int], Sequence[int]]]  # the kernel, its global and its local size


def header(study: "Study") -> str:
    recipe, about = study.finished.recipe, study.description
    launches = [(launch.kernel, launch.global_size, launch.local_size or []) for launch in recipe.launches]
    winner = Constants(study.device.name, about.sizes, recipe.macros, " ".join(recipe.options), launches)
    return header_text(about.space, winner, short_names=True)


def header_text(name: str, winner: Constants, short_names: bool, body: str = "") -> str:
    prefix = macro_prefix(name)
    about = ", ".join(filter(None, [f"{name} on {winner.device}", config_text(winner.sizes)]))
    parts = [
        f"{BANNER} for {c_comment(about)}. */\n#ifndef {prefix}_AUTOTUNE_H\n#define {prefix}_AUTOTUNE_H",
        "\n".join(f"#define {prefix}_{macro} {text}" for macro, text in _macros(winner).items()),
        body,
        _short_names(winner.macros) if short_names else "",
        "#endif\n",
    ]
    return "\n\n".join(filter(None, parts))


def _macros(winner: Constants) -> dict[str, str]:
    macros = {"TUNED_DEVICE": c_string(winner.device), "BUILD_OPTIONS": c_string(winner.options)}
    macros |= {f"TUNED_{c_name(name)}": macro_text(size) for name, size in winner.sizes.items()}
    for at, (kernel, global_size, local_size) in enumerate(winner.launches):
        macros |= {f"LAUNCH{at}_KERNEL": c_string(kernel), f"LAUNCH{at}_DIMENSIONS": str(len(global_size))}
        for kind, sizes in (("GLOBAL", global_size), ("LOCAL", local_size)):
            macros |= {f"LAUNCH{at}_{kind}_{axis}": str(size) for axis, size in zip("XYZ", sizes, strict=False)}
    for name in macros.keys() & winner.macros.keys():
        raise InputError(f"a header uses the name {name} for itself; rename that parameter or define")
    return {c_name(name): _macro_body(text) for name, text in winner.macros.items()} | macros


def _short_names(macros: Mapping[str, str]) -> str:
    lines = [
        "/* A name that is already defined is left alone. One that two of these headers share is withdrawn. */",
        "#ifndef AUTOTUNE_NO_SHORT_NAMES",
    ]
    for name, text in macros.items():
        lines += [f"#if defined(AUTOTUNE_GAVE_{name})", f"#undef {name}", f"#elif !defined({name})"]
        lines += [f"#define AUTOTUNE_GAVE_{name}", f"#define {name} {_macro_body(text)}", "#endif"]
    return "\n".join([*lines, "#endif"])


def _macro_body(text: str) -> str:
    """A value is C, such as a type's name. One that would spill out of its #define becomes a string."""
    return c_string(text) if _ESCAPES_ITS_LINE.search(text) or not _CLOSED_QUOTES.fullmatch(text) else text


def macro_prefix(space: str) -> str:
    name = re.sub(r"[^A-Z0-9]+", "_", space.upper()).strip("_")
    return name if name[:1].isalpha() else f"KERNEL_{name}".rstrip("_")


def c_name(name: str) -> str:
    if not (name.isidentifier() and name.isascii()):
        raise InputError(f"{name!r} cannot be a name in C; rename it with letters, digits and underscores")
    return name


def c_string(text: str) -> str:
    """Octal escapes for all that could end the string, or start a trigraph."""
    return (
        '"' + "".join(chr(b) if 32 <= b < 127 and chr(b) not in '"\\?' else f"\\{b:03o}" for b in text.encode()) + '"'
    )


def c_comment(text: str) -> str:
    return re.sub(r"[^\w ,.=()+:@-]", "_", text, flags=re.ASCII)
