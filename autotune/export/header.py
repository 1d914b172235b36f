"""A winner as a header, for C, C++ and OpenCL C. A build with nothing to do imports this, so it needs no numpy."""

import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from autotune.config import Value, config_text, macro_text
from autotune.errors import InputError
from autotune.files import OutputKind, starts_like

if TYPE_CHECKING:
    from autotune.store.records import Study

BANNER = "/* Written by autotune"
HEADER = OutputKind("a header", starts_like(re.escape(BANNER)))
# What an application writes to use a build's look-up, and what that look-up calls. As macros they would break it.
_OWN_WORDS = re.compile(
    r"autotune_\w*|AUTOTUNE_\w*|kernel|dimensions|global_size|local_size|options|launch_count|launches|macro_count"
    r"|macros|name|value|valid|type|number|text|memset|pow|snprintf|strchr|strcmp|strlen|strncmp|strspn"
    r"|rewritten|source|launch|replaces|memcmp"
)
_CLOSED_QUOTES = re.compile(r"""(?:[^"']|"[^"]*"|'[^']*')*""")
_ESCAPES_ITS_LINE = re.compile(r"[^ -~]|[\\#]|/[/*]|\*/|\?\?|%:")


@dataclass(frozen=True)
class Constants:
    """One winner, as the preprocessor sees it."""

    device: str
    sizes: Mapping[str, Value]
    macros: Mapping[str, str]
    options: str
    launches: Sequence[tuple[str, Sequence[int], Sequence[int], int | None]]  # the fields of a LaunchSizes
    in_templates: Mapping[str, str] = field(default_factory=dict)  # a short name would replace the template's own


def header(study: "Study", name: str | None = None) -> str:
    recipe, about = study.finished.recipe, study.description
    launches = [(x.kernel, x.global_size, x.local_size or [], x.shared_bytes) for x in recipe.launches]
    winner = Constants(
        study.device.name, about.sizes, recipe.macros, " ".join(recipe.options), launches, recipe.in_templates
    )
    warnings = "\n".join(f"/* Warning: {c_comment(warning)} */" for warning in study.warnings)
    return header_text(name or about.space, winner, short_names=True, body=warnings)


def header_text(name: str, winner: Constants, short_names: bool, body: str = "") -> str:
    prefix = macro_prefix(name)
    about = ", ".join(filter(None, [f"{name} on {winner.device}", config_text(winner.sizes)]))
    parts = [
        f"{BANNER} for {c_comment(about)}. */",
        _guard(prefix),
        "\n".join(f"#define {prefix}_{macro} {text}" for macro, text in _macros(winner).items()),
        body,
        _short_names(winner.macros) if short_names else "",
        "#endif\n",
    ]
    return "\n\n".join(filter(None, parts))


def _guard(prefix: str) -> str:
    """An ordinary guard would skip another space's header of the same name, whose kernel would get this one's sizes."""
    return f"""\
#if !defined(__INCLUDE_LEVEL__) || __INCLUDE_LEVEL__
#pragma once
#endif
#ifdef {prefix}_AUTOTUNE_H
#error "two different headers use the prefix {prefix}; write one of them with another --name (NAME in CMake)"
#else
#define {prefix}_AUTOTUNE_H"""


def _macros(winner: Constants) -> dict[str, str]:
    macros = {"TUNED_DEVICE": c_string(winner.device), "BUILD_OPTIONS": c_string(winner.options)}
    for at, (kernel, global_size, local_size, shared_bytes) in enumerate(winner.launches):
        macros |= {f"LAUNCH{at}_KERNEL": c_string(kernel), f"LAUNCH{at}_DIMENSIONS": str(len(global_size))}
        kinds = {"GLOBAL": global_size, "LOCAL": local_size}
        if shared_bytes is not None:
            macros[f"LAUNCH{at}_SHARED_BYTES"] = str(shared_bytes)
            kinds["GRID"] = list(map(operator.floordiv, global_size, local_size))
        for kind, sizes in kinds.items():
            macros |= {f"LAUNCH{at}_{kind}_{axis}": str(size) for axis, size in zip("XYZ", sizes, strict=False)}
    sizes_tuned = {f"TUNED_{c_name(name)}": macro_text(size) for name, size in winner.sizes.items()}
    users: dict[str, str] = {}
    for name, text in [*winner.macros.items(), *winner.in_templates.items(), *sizes_tuned.items()]:
        while name in (*macros, *users, "AUTOTUNE_H"):
            name += "_"
        users[c_name(name)] = _macro_body(text)
    return users | macros


def _short_names(macros: Mapping[str, str]) -> str:
    lines = [
        "/* A name that is already defined is left alone. One that two of these headers share is withdrawn. */",
        "#ifndef AUTOTUNE_NO_SHORT_NAMES",
    ]
    for name, text in macros.items():
        only_kernels = " && (defined(__OPENCL_VERSION__) || defined(__OPENCL_C_VERSION__))"
        is_free = f"!defined({name}){only_kernels if _OWN_WORDS.fullmatch(name) else ''}"
        lines += [f"#if defined(AUTOTUNE_GAVE_{name})", f"#undef {name}", f"#elif {is_free}"]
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
    return c_bytes(text.encode())


def c_bytes(data: bytes) -> str:
    """Octal escapes for all that could end the string, or start a trigraph."""
    return '"' + "".join(chr(b) if 32 <= b < 127 and chr(b) not in '"\\?' else f"\\{b:03o}" for b in data) + '"'


def c_comment(text: str) -> str:
    return re.sub(r"[^\w ,.=()+:@-]", "_", text, flags=re.ASCII)
