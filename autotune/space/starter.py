"""Write a first space file for a kernel. It guesses, and says where."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from autotune.config import Value
from autotune.errors import InputError, suggestion
from autotune.source.files import KernelSource, read_source
from autotune.source.front_end import FrontEnd
from autotune.source.kernels import KernelDefinition, kernels_in
from autotune.source.outline import Outline
from autotune.source.preprocess import CONDITIONALS
from autotune.source.syntax import Node, Parsed, deep_trees
from autotune.space.elements import Element, element_in_kernel

_GROUP_WORDS = ("BLOCK", "GROUP", "WG", "LOCAL_SIZE", "TILE", "THREADS")
_GROUP_SIZES = [32, 64, 128, 256], [4, 8, 16, 32], [1, 2, 4, 8]  # by the number of dimensions
_COMPILERS_OWN = ("_", "cl_", "CL_", "CLK_", "FP_", "ATOMIC_", "atomic_", "memory_order", "memory_scope")
# There is no device to ask, so the source is read as for one of OpenCL 1.2 with doubles.
_PREDEFINED = {"cl_khr_fp64": "1", "__OPENCL_VERSION__": "120", "__OPENCL_C_VERSION__": "120", "CL_VERSION_1_2": "120"}
_NEVER_AFTER_A_NUMBER = {"(", "[", ".", "->", "=", "+=", "++"}
_REVIEW = "Review each line marked `guess`, then run: autotune check FILE"
_MOST_READINGS = 4  # each with the next of every macro's values, to reach the other branches of each #if


def starter_space(kernel_path: Path, space_path: Path, kernel_name: str | None = None) -> str:
    source = read_source(kernel_path, [], "KERNEL")
    with deep_trees():
        macros = _Macros(source)
        kernel = _chosen(macros.readings[0], kernel_name, kernel_path)
        return _Draft(kernel, macros).text(kernel_path, space_path)


class _Macros:
    """Those that a space can set: the source gives them a value only under #ifndef, or never."""

    def __init__(self, source: KernelSource) -> None:
        self._source, self.outline = source, Outline(source.files.values())
        outline = self.outline
        self._undefined = [n for n in outline.names if n not in outline.bodies and not n.startswith(_COMPILERS_OWN)]
        unrolled = {
            word
            for line in outline.lines
            if (line.directive, line.words[:1]) == ("pragma", ["unroll"])
            for word in line.words[1:]
        }
        self.fixed = {name: text for name, text in outline.defaults.items() if not text.isdecimal()}
        self._numbers = {*outline.defaults.keys() - self.fixed.keys(), *outline.in_conditions, *unrolled}
        self.readings = self._read()
        while self._learn_from_errors():
            self.readings = self._read()

    @property
    def numbers(self) -> list[str]:
        return [name for name in (*self.outline.defaults, *self._undefined) if name in self._numbers]

    def values(self, name: str, dimensions: int) -> list[int]:
        outline = self.outline
        compared = [int(word) for word in outline.following(name, "==") if word.isdecimal()]
        if self._is_switch(name) or "PAD" in name.upper():
            values = compared if len(set(compared)) > 1 else [0, 1, *compared]
        else:
            values = _GROUP_SIZES[dimensions - 1] if _names_a_group(name) else [1, 2, 4, 8]
        return sorted({*values, *([int(outline.defaults[name])] if name in outline.defaults else [])})

    def default(self, name: str, values: Sequence[int]) -> int:
        return int(self.outline.defaults.get(name, values[len(values) // 3]))

    def _is_switch(self, name: str) -> bool:
        if ")" in self.outline.following("if", "(", name) + self.outline.following("if", "(", "!", name):
            return True
        uses = (line for line in self.outline.lines if name in line.words[line.directive == "define" :])
        return all(line.directive in CONDITIONALS for line in uses)

    def _read(self) -> list[Parsed]:
        """The source under the defaults first, and then under other values."""
        values = {name: self.values(name, dimensions=2) for name in self.numbers}
        default = {name: self.default(name, listed) for name, listed in values.items()}
        branching = self.outline.in_conditions & values.keys()
        others = [{name: values[name][at % len(values[name])] for name in branching} for at in range(_MOST_READINGS)]
        configs = dict.fromkeys(tuple((default | changes).items()) for changes in ({}, *others))
        return [self._parsed({name: str(value) for name, value in config}) for config in configs]

    def _parsed(self, numbers: Mapping[str, str]) -> Parsed:
        home = self._source.home
        folders = [home / folder for folder in self._source.include_folders]
        return FrontEnd(home / self._source.name, folders, (), {**_PREDEFINED, **self.fixed, **numbers}).parsed

    def _learn_from_errors(self) -> bool:
        """A name that the parser misses must come from outside. Returns whether there was a new one."""
        missed = {error.missing_name: error for parsed in self.readings for error in parsed.errors}
        unknown = [name for name in self._undefined if name not in self.fixed and name not in self._numbers]
        pasted = missed.keys() - set(self._undefined) if self.outline.pastes_tokens else set()
        after = {
            n: set(self.outline.following(n))
            for n in unknown
            if n in missed or any(w.endswith(n) for w in pasted if n.isupper())
        }
        numbers = {name for name, words in after.items() if name not in missed or not words & _NEVER_AFTER_A_NUMBER}
        # Types first, since a variable of an unknown type is missed too.
        if types := [
            n for n in after if n in missed and (missed[n].is_of_type or any(map(str.isidentifier, after[n])))
        ]:
            self.fixed |= dict.fromkeys(types, "float")
        else:
            self._numbers |= numbers
        return bool(types or numbers)


class _Draft:
    def __init__(self, kernel: KernelDefinition, macros: _Macros) -> None:
        self._kernel, self._macros, self._dimensions = kernel, macros, kernel.dimensions
        # A macro that only its own guard names, or only other kernels, would change nothing as a parameter.
        used, given = macros.outline.used(kernel.name.__eq__), macros.outline.defaults
        self._parameters = {name: macros.values(name, self._dimensions) for name in macros.numbers if name in used}
        self._defines = {name: text for name, text in macros.fixed.items() if name in used or name not in given}
        self._defines |= {name: "1" for name in macros.numbers if name not in used and name not in given}
        self._local = self._local_size()
        self._scalars = [parameter for parameter in kernel.parameters if not parameter.type.target]
        self._whole = [s for s in self._scalars if (element := self._element(s)) and element.dtype.kind != "f"]
        self._sizes: dict[str, Value] = {scalar.name: self._size(scalar) for scalar in self._scalars}
        self._extents = self._spanned_sizes()
        # The second size of a one-dimensional kernel that works on rows, as in `data[row * columns + at]`.
        factors = [scalar.name for scalar in self._whole[1:] if kernel.multiplies_by(scalar)]
        self._row_length = factors[:1] if self._dimensions == 1 else []

    def text(self, kernel_path: Path, space_path: Path) -> str:
        if not self._parameters:
            raise InputError(f"{kernel_path} has nothing to tune; replace a constant with a macro such as TILE")
        default = {name: self._macros.default(name, values) for name, values in self._parameters.items()}
        buffers = [p for p in self._kernel.parameters if p.type.target and p.type.target.space != "local"]
        sections = [
            f"# A starting point from {kernel_path.name}. {_REVIEW}",
            f"source = {_toml(Path(os.path.relpath(kernel_path, space_path.parent)).as_posix())}",
            '# reference = "reference.py:reference"   # without one, the default configuration\'s output is the answer',
            'constraints = []   # such as "TILE % ROWS == 0"',
            _table("sizes", self._sizes, "guess"),
            _table("parameters", self._parameters, "guess; each reaches the kernel as -DNAME=value"),
            _table("default", default, "the configuration that you use today"),
            *([_table("defines", self._defines, "fixed macros")] if self._defines else []),
            "\n[buffers]   # guess: the shapes and access",
            *map(self._buffer, buffers),
            self._launch(),
        ]
        return "\n".join(sections) + "\n"

    def _local_size(self) -> list[str]:
        """A kernel that cooperates takes its group's size from its macros. Any other gets new parameters for it."""
        if required := self._kernel.required_group_size([*self._parameters, *self._defines]):
            return required[: self._dimensions]
        named = list(filter(_names_a_group, self._parameters))
        if named and self._kernel.calls("get_local_id", "get_group_id"):
            return (named + named[-1:] * 2)[: self._dimensions]
        added = [f"GROUP_{axis}" for axis in "XYZ"[: self._dimensions]]
        self._parameters |= dict.fromkeys(added, _GROUP_SIZES[self._dimensions - 1])
        return added

    def _size(self, scalar: Node) -> Value:
        if scalar not in self._whole:
            return 1.0
        return 2**20 if self._dimensions == len(self._whole) == 1 else 128 if self._dimensions == 3 else 1024

    def _spanned_sizes(self) -> list[str]:
        """The size that each dimension seems to span."""
        if not (names := [scalar.name for scalar in self._whole]):
            names = ["n" if all(parameter.name != "n" for parameter in self._kernel.parameters) else "extent"]
            self._sizes[names[0]] = (2**20, 1024, 128)[self._dimensions - 1]
        return (names + names[-1:] * 2)[: self._dimensions]

    def _element(self, parameter: Node) -> Element | None:
        is_known = not self._kernel.parsed.errors_in(parameter)  # the parser takes an unknown type for int
        return element_in_kernel((parameter.type.target or parameter.type).name) if is_known else None

    def _type(self, parameter: Node) -> str:
        """A macro that gives the type stays a name, so that changing it changes both the kernel and the space."""
        spelling = (parameter.type.target or parameter.type).name
        macro = next((word for word in parameter.words(self._defines) if self._defines.get(word) == spelling), None)
        return f"{{{macro}}}" if macro else str(self._element(parameter) or "float32")

    def _access(self, pointer: Node) -> str:
        forms = filter(None, (kernels_in(parsed).get(self._kernel.name) for parsed in self._macros.readings))
        kinds = {kind for form in forms for p in form.parameters if p.name == pointer.name for kind in form.accesses(p)}
        return "".join(sorted(kinds)) or "read"

    def _buffer(self, pointer: Node) -> str:
        held = (pointer.type.target or pointer.type).name
        fields = {"type": self._type(pointer), "shape": [*self._row_length, *self._extents][::-1]}
        table = ", ".join(
            f"{key} = {_toml(value)}" for key, value in (fields | {"access": self._access(pointer)}).items()
        )
        return f"{pointer.name} = {{ {table} }}" + (
            "" if self._element(pointer) else f"   # guess: what a {held} holds"
        )

    def _argument(self, parameter: Node) -> str:
        if not (target := parameter.type.target):
            return f"{self._type(parameter)}({parameter.name})"
        return f"local({target.bytes or 8} * {' * '.join(self._local)})" if target.space == "local" else parameter.name

    def _launch(self) -> str:
        items = [f"round_up({extent}, {size})" for extent, size in zip(self._extents, self._local, strict=True)]
        guess = "one work-item for each " + ("row" if self._row_length else "element")
        if self._row_length and not self._kernel.calls("get_global_id"):
            items, guess = [f"{self._extents[0]} * {self._local[0]}"], "one work-group for each row"
        arguments = list(map(self._argument, self._kernel.parameters))
        return (
            f"\n[[launch]]\nkernel = {_toml(self._kernel.name)}\nglobal = {_toml(items)}   # guess: {guess}"
            f"\nlocal = {_toml(self._local)}   # guess\narguments = {_toml(arguments)}"
        )


def _chosen(parsed: Parsed, name: str | None, path: Path) -> KernelDefinition:
    cause = f" ({parsed.first_error})" if parsed.first_error else ""
    if not (found := kernels_in(parsed)):
        fix = "give a file with `__kernel void name(...)` in it, and not behind a false #ifdef"
        raise InputError(f"{path} declares no kernel{cause}; {fix}")
    if name and name not in found:
        raise InputError(f"--kernel {name}: {path} has no such kernel; {suggestion(name, found)}")
    kernel = found[name] if name else found.get(path.stem, next(iter(found.values())))
    if not all(parameter.name for parameter in kernel.parameters):
        raise InputError(f"{path}: a parameter of {kernel.name} has no name{cause}; mend its declaration")
    return kernel


def _names_a_group(name: str) -> bool:
    return name.upper() == "TS" or any(word in name.upper() for word in _GROUP_WORDS)


def _table(name: str, entries: Mapping[str, object], note: str) -> str:
    return "\n".join([f"\n[{name}]   # {note}", *(f"{key} = {_toml(value)}" for key, value in entries.items())])


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)  # the same as TOML, for text, numbers and lists
