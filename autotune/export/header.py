"""The winner as a header, for C, C++ and OpenCL C."""

import re

from autotune.config import config_text
from autotune.study.record import LaunchSizes, Study


def header(study: Study) -> str:
    recipe, prefix = study.finished.recipe, macro_prefix(study.description.space)
    about = f"{study.description.space} on {study.device.name}"
    sizes = f", {config_text(study.description.sizes)}" if study.description.sizes else ""
    macros = {f"{prefix}_{name}": text for name, text in recipe.macros.items()}
    macros |= {f"{prefix}_BUILD_OPTIONS": c_string(" ".join(recipe.options))}
    for at, launch in enumerate(recipe.launches):
        macros |= _launch_macros(f"{prefix}_LAUNCH{at}", launch)
    lines = [
        f"/* Written by autotune for {c_comment(about + sizes)}. */",
        f"#ifndef {prefix}_AUTOTUNE_H",
        f"#define {prefix}_AUTOTUNE_H\n",
        *(f"#define {name} {text}" for name, text in macros.items()),
        "\n#ifndef AUTOTUNE_NO_SHORT_NAMES",
        *(f"#define {name} {text}" for name, text in recipe.macros.items()),
        "#endif\n",
        "#endif\n",
    ]
    return "\n".join(lines)


def _launch_macros(prefix: str, launch: LaunchSizes) -> dict[str, str]:
    macros = {f"{prefix}_KERNEL": c_string(launch.kernel), f"{prefix}_DIMENSIONS": str(len(launch.global_size))}
    for kind, sizes in (("GLOBAL", launch.global_size), ("LOCAL", launch.local_size or [])):
        macros |= {f"{prefix}_{kind}_{axis}": str(size) for axis, size in zip("XYZ", sizes, strict=False)}
    return macros


def macro_prefix(space: str) -> str:
    name = re.sub(r"[^A-Z0-9]+", "_", space.upper()).strip("_")
    return name if name[:1].isalpha() else f"KERNEL_{name}".rstrip("_")


def c_string(text: str) -> str:
    """Octal escapes for all that could end the string, or start a trigraph."""
    return (
        '"' + "".join(chr(b) if 32 <= b < 127 and chr(b) not in '"\\?' else f"\\{b:03o}" for b in text.encode()) + '"'
    )


def c_comment(text: str) -> str:
    return re.sub(r"[^\w ,.=()+:@-]", "_", text, flags=re.ASCII)
