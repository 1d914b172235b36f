"""Write a first space file for a kernel. It guesses, and says where."""

import json
import os
import re
from collections import Counter
from pathlib import Path

from autotune.config import Value
from autotune.errors import InputError, suggestion
from autotune.space.elements import element_in_kernel
from autotune.space.scan import (
    Declared,
    ScannedKernel,
    code_only,
    kernels,
    overridable_macros,
    undefined_macros,
    without_other_kernels,
)
from autotune.space.sources import read_source

_GROUP_NAME = re.compile(r"BLOCK|GROUP|WG|LOCAL_SIZE|TILE|^TS$|THREADS", re.IGNORECASE)


def starter_space(kernel_path: Path, space_path: Path, kernel_name: str | None = None) -> str:
    source = read_source(kernel_path, [], "KERNEL")
    code = code_only("\n".join(source.files.values()))
    kernel = _chosen(kernels(code), kernel_name, kernel_path)
    # A macro that only its own guard and definition name, or only other kernels, would change nothing as a parameter.
    uses = Counter(re.findall(r"\w+", without_other_kernels(code, kernel.name.__eq__)))
    given = {name: text for name, text in overridable_macros(code).items() if uses[name] > 2}
    types = {argument.type for argument in kernel.arguments}
    macros = {name: given.get(name) for name in [*given, *undefined_macros(code)]}
    defines = {name: text or "float" for name, text in macros.items() if name in types or not (text or "0").isdecimal()}
    defines |= {name: "1" for name in macros if not uses[name] and name not in defines}
    parameters = {name: _values(name, text, code, kernel) for name, text in macros.items() if name not in defines}
    local = kernel.required_group[: kernel.dimensions] if kernel.required_group else _local_size(kernel, parameters)
    if not parameters:
        raise InputError(f"{kernel_path} has nothing to tune; replace a constant with a macro such as TILE")
    sizes: dict[str, Value] = {a.name: _size(a, kernel) for a in kernel.arguments if a.kind == "scalar"}
    extents, row_length = _extents(kernel, sizes), _row_length(kernel)
    default = {
        name: int(given[name]) if name in given else values[len(values) // 3] for name, values in parameters.items()
    }
    sections = [
        f"# A starting point from {kernel_path.name}. Review each line marked `guess`, then run: autotune check FILE",
        f"source = {_toml(Path(os.path.relpath(kernel_path, space_path.parent)).as_posix())}",
        '# reference = "reference.py:reference"   # without one, the default configuration\'s output is the answer',
        'constraints = []   # such as "TILE % ROWS == 0"',
        _table("sizes", sizes, "guess"),
        _table("parameters", parameters, "guess; each reaches the kernel as -DNAME=value"),
        _table("default", default, "the configuration that you use today"),
        *([_table("defines", defines, "fixed macros")] if defines else []),
        "\n[buffers]   # guess: the shapes and access",
        *(_buffer(a, [*row_length, *extents], defines) for a in kernel.arguments if a.kind not in ("scalar", "local")),
        _launch(kernel, extents, local, defines),
    ]
    return "\n".join(sections) + "\n"


def _chosen(found: list[ScannedKernel], name: str | None, path: Path) -> ScannedKernel:
    if not found:
        raise InputError(f"{path} declares no kernel; give a file with `__kernel void name(...)` in it")
    by_name = {kernel.name: kernel for kernel in found}
    if name and name not in by_name:
        raise InputError(f"--kernel {name}: {path} has no such kernel; {suggestion(name, by_name)}")
    return by_name[name] if name else by_name.get(path.stem, found[0])


def _values(name: str, given: str | None, code: str, kernel: ScannedKernel) -> list[int]:
    outside_conditions = re.sub(r"#\s*(if|elif|ifndef|define\s+" + name + r")\b[^\n]*", "", code)
    is_switch = not re.search(rf"\b{name}\b", outside_conditions) or re.search(rf"\bif\s*\(\s*!?{name}\s*\)", code)
    compared = [int(number) for number in re.findall(rf"\b{name}\s*==\s*(\d+)", code)]
    if is_switch or "PAD" in name.upper():
        values = compared if len(set(compared)) > 1 else [0, 1, *compared]
    else:
        values = _group_sizes(kernel) if _GROUP_NAME.search(name) else [1, 2, 4, 8]
    return sorted({*values, *([int(given)] if given else [])})


def _group_sizes(kernel: ScannedKernel) -> list[int]:
    return [[32, 64, 128, 256], [4, 8, 16, 32], [1, 2, 4, 8]][kernel.dimensions - 1]


def _local_size(kernel: ScannedKernel, parameters: dict[str, list[int]]) -> list[str]:
    """A kernel that cooperates takes its group's size from its macros. Any other gets new parameters for it."""
    named = [name for name in parameters if _GROUP_NAME.search(name)]
    if named and re.search(r"get_(local|group)_id", kernel.body):
        return (named + named[-1:] * 2)[: kernel.dimensions]
    added = [f"GROUP_{axis}" for axis in "XYZ"[: kernel.dimensions]]
    parameters |= dict.fromkeys(added, _group_sizes(kernel))
    return added


def _is_whole(argument: Declared) -> bool:
    element = element_in_kernel(argument.type)
    return element is not None and element.dtype.kind != "f"


def _size(argument: Declared, kernel: ScannedKernel) -> Value:
    whole_numbers = sum(a.kind == "scalar" and _is_whole(a) for a in kernel.arguments)
    is_long_vector = kernel.dimensions == 1 and whole_numbers == 1
    return (2**20 if is_long_vector else 128 if kernel.dimensions == 3 else 1024) if _is_whole(argument) else 1.0


def _extents(kernel: ScannedKernel, sizes: dict[str, Value]) -> list[str]:
    """The size that each dimension seems to span."""
    whole = [a.name for a in kernel.arguments if a.kind == "scalar" and _is_whole(a)]
    if not whole:
        whole = ["n" if all(argument.name != "n" for argument in kernel.arguments) else "extent"]
        sizes[whole[0]] = (2**20, 1024, 128)[kernel.dimensions - 1]
    return (whole + whole[-1:] * 2)[: kernel.dimensions]


def _row_length(kernel: ScannedKernel) -> list[str]:
    """The second size of a one-dimensional kernel that works on rows, as in `data[row * columns + at]`."""
    later = [a.name for a in kernel.arguments if a.kind == "scalar" and _is_whole(a)][1:]
    factors = [name for name in later if re.search(rf"\*\s*{name}\b|\b{name}\s*\*", kernel.body)]
    return factors[:1] if kernel.dimensions == 1 else []


def _type(argument: Declared, defines: dict[str, str]) -> str:
    return f"{{{argument.type}}}" if argument.type in defines else str(element_in_kernel(argument.type) or "float32")


def _buffer(argument: Declared, extents: list[str], defines: dict[str, str]) -> str:
    fields = (
        f"type = {_toml(_type(argument, defines))}, shape = {_toml(extents[::-1])}, access = {_toml(argument.kind)}"
    )
    is_known = argument.type in defines or element_in_kernel(argument.type)
    return f"{argument.name} = {{ {fields} }}" + ("" if is_known else f"   # guess: what a {argument.type} holds")


def _launch(kernel: ScannedKernel, extents: list[str], local: list[str], defines: dict[str, str]) -> str:
    def argument(declared: Declared) -> str:
        if declared.kind == "local":
            element = element_in_kernel(declared.type)
            return f"local({element.bytes if element else 8} * {' * '.join(local)})"
        return f"{_type(declared, defines)}({declared.name})" if declared.kind == "scalar" else declared.name

    items = [f"round_up({extent}, {size})" for extent, size in zip(extents, local, strict=True)]
    guess = "one work-item for each " + ("row" if _row_length(kernel) else "element")
    if _row_length(kernel) and "get_global_id" not in kernel.body:
        items, guess = [f"{extents[0]} * {local[0]}"], "one work-group for each row"
    return (
        f"\n[[launch]]\nkernel = {_toml(kernel.name)}"
        f"\nglobal = {_toml(items)}   # guess: {guess}"
        f"\nlocal = {_toml(local)}   # guess\narguments = {_toml(list(map(argument, kernel.arguments)))}"
    )


def _table(
    name: str, entries: dict[str, Value] | dict[str, list[int]] | dict[str, int] | dict[str, str], note: str
) -> str:
    return "\n".join([f"\n[{name}]   # {note}", *(f"{key} = {_toml(value)}" for key, value in entries.items())])


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)  # the same as TOML, for text, numbers and lists
