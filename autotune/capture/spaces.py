"""Write one kernel's space: its source, its most typical launch, and a few others to verify against."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from autotune.capture import UncapturableError
from autotune.capture.buffers import ArrayFiles, same_values
from autotune.capture.launches import Launch
from autotune.capture.log import LoggedKernel, Snapshot, unhexed
from autotune.capture.signature import Signature
from autotune.capture.winners import BuiltKernel, files_digest
from autotune.config import PLACEHOLDER, define_options
from autotune.source.files import read_source
from autotune.space.expression import evaluate
from autotune.space.writing import StructTables, toml, toml_table, unused_name

_OTHERS, _OTHERS_BYTES = 3, 2**28
_DEFINE = re.compile(r"(?:^|\s)-D\s*([A-Za-z_]\w*)=([^\s\"'\\]+)(?!\S)", re.ASCII)


class CapturedSpace:
    def __init__(self, kernel: LoggedKernel, snapshots: list[Snapshot], signature: Signature) -> None:
        self._kernel, self._signature, self._structs = kernel, signature, StructTables()
        self._options, self._defines = _options_and_defines(signature.unit.options)
        self._main = self._launch(snapshots[0])
        if not any("write" in buffer.accesses for buffer in self._main.buffers.values()):
            raise UncapturableError("it writes to no buffer, so nothing could be verified")
        self._launches = [self._main, *self._others(snapshots[1:])]
        self._varies = self._what_varies()
        differing = {
            n for launch in self._launches for n, value in launch.numbers.items() if value != self._main.numbers[n]
        }
        self._sizes = [name for name in self._main.numbers if name in {*differing, *self._varies, *self._main.scalars}]

    def _launch(self, snapshot: Snapshot) -> Launch:
        return Launch(snapshot, self._signature, self._structs, list(self._defines))

    def _others(self, snapshots: list[Snapshot]) -> list[Launch]:
        """Those that the same [[launch]] table can describe, and that add something."""
        kept = [self._main]
        for snapshot in snapshots:
            has_room = sum(launch.snapshot.bytes for launch in kept[1:]) + snapshot.bytes <= _OTHERS_BYTES
            with contextlib.suppress(UncapturableError):
                if len(kept) <= _OTHERS and has_room and (launch := self._launch(snapshot)).form == self._main.form:
                    kept += [] if any(_has_same_inputs(launch, other) for other in kept) else [launch]
        return kept[1:]

    def _what_varies(self) -> dict[str, int]:
        """Over every launch, and not only those that were copied."""
        kernel, main = self._kernel, self._main
        scalars = (name for at, names in enumerate(main.scalars_of) if kernel.scalar_varies(at) for name in names)
        sizes = {name: kernel.steps[axis] for axis, name in enumerate(main.global_size) if kernel.size_varies(axis)}
        return dict.fromkeys(scalars, 1) | sizes

    def _built(self, source: Path) -> BuiltKernel:
        launch, unit = self._main.snapshot, self._signature.unit
        arguments = [
            given.size if text.startswith("local(") else given.value if "(" in text and not given.sampler else None
            for text, given in zip(self._main.arguments, launch.arguments, strict=True)
        ]
        macros = {name: str(evaluate(str(value), name)) for name, value in self._defines.items()}
        files = files_digest(read_source(source, [], "its source").files)
        return BuiltKernel(
            self._kernel.name, self._kernel.source, unit.found_at, files,
            [*filter(None, [self._options]), *define_options(macros)], launch.global_size, launch.local, launch.offset,
            arguments,
        )  # fmt: skip

    def write(self, folder: Path) -> str:
        """Puts its source and data in the folder. Returns the text of the space file, which belongs beside that."""
        main, kernel, files = self._main, self._kernel, {name: ArrayFiles(folder) for name in self._main.buffers}
        unit = self._signature.unit
        source = unit.write(
            folder, unused_name(kernel.name, {name.removesuffix(".cl") for name in unit.includes}) + ".cl"
        )
        keys: dict[str, object] = {
            "source": f"{folder.name}/{source.name}",
            "options": [self._options] if self._options else [],
        }
        keys |= {"captured_on": unhexed(main.snapshot.device)} | ({"cache": "warm"} if kernel.launches > 1 else {})
        (built := folder / unused_name("program.json", unit.includes)).touch(0o600)
        built.write_bytes(msgspec.json.encode(self._built(source)))
        keys |= {"program": f"{folder.name}/{built.name}", "rewrites": True}
        data = [self._data(launch, files) for launch in self._launches]
        return "\n".join([
            f"# Captured from launch {main.snapshot.number:,} of {kernel.launches:,}, with the program's own answer.",
            *(f"{key} = {toml(value)}" for key, value in keys.items() if value),
            *self._tables(),
            *self._structs.text(),
            *(toml_table(f"buffers.{name}", self._buffer(name) | data[0][name]) for name in main.buffers),
            toml_table("[launch]", self._launch_table()),
            *(self._also(launch, own, data[0]) for launch, own in zip(self._launches[1:], data[1:], strict=True)),
            "",
        ])  # fmt: skip

    def _tables(self) -> Iterator[str]:
        for name, entries, note in (
            ("sizes", {name: self._main.numbers[name] for name in self._sizes}, ""),
            ("defines", self._defines, "to tune one, give it a list under [parameters]"),
            ("varies", self._varies, "sizes that other launches change, and what each is always a multiple of"),
        ):
            if entries:
                yield toml_table(name, entries, note)

    def _terms(self, names: list[str]) -> list[object]:
        """Only what the kernel is passed, and what varies between launches, stays a name."""
        return [name if name in self._sizes else self._main.numbers[name] for name in names]

    def _access(self, name: str) -> str:
        accesses = frozenset().union(*(launch.buffers[name].accesses for launch in self._launches))
        return "".join(sorted(accesses)) or "read"

    def _buffer(self, name: str) -> dict[str, object]:
        buffer, access = self._main.buffers[name], self._access(name)
        shape = self._terms(self._main.shapes[name])
        keys: dict[str, object] = {"type": str(buffer.element), "shape": shape, "access": access}
        if image := buffer.region.image:
            # Devices may round either way in converting a float.
            keys |= {"image": vars(image)} | ({"atol": 1} if "NORM" in image.channel_type and access != "read" else {})
        return keys

    def _data(self, launch: Launch, files: dict[str, ArrayFiles]) -> dict[str, dict[str, object]]:
        """Each buffer's `fill` and `answer`. One that is only written starts poisoned instead."""
        suffix, tables = "" if launch is self._main else f".{self._launches.index(launch)}", {}
        contents = {name: (buffer.lanes(False), buffer.lanes(True)) for name, buffer in launch.buffers.items()}
        for name, (before, after) in contents.items():
            access, element, keys = self._access(name), launch.buffers[name].element, dict[str, object]()
            if access != "write":
                keys["fill"] = {"file": files[name].saved(before, element, name + suffix)}
            if access != "read":
                unwritten = same_values(before, after) if access == "write" else 0
                answer = {"file": files[name].saved(after, element, f"{name}{suffix}.answer")}
                keys["answer"] = answer | ({"unwritten": unwritten} if unwritten else {})
            tables[name] = keys
        return tables

    def _launch_table(self) -> dict[str, object]:
        main = self._main
        keys: dict[str, object] = {"kernel": self._kernel.name, "global": self._terms(main.global_size)}
        if main.local_size:
            keys["local"] = self._terms(main.local_size)
        if not all(_has_whole_groups(launch.snapshot, launch.snapshot.local) for launch in self._launches):
            keys["partial_groups"] = True
        if any(value for launch in self._launches for value in launch.snapshot.offset):
            keys["offset"] = self._terms(main.offset)

        def term(word: re.Match[str]) -> str:
            return str(self._terms([word[0]])[0]) if word[0] in main.numbers else word[0]

        parts = re.compile(r"(?:(?<=^local\()|(?<=[\[:]))\w+")
        return keys | {"arguments": [parts.sub(term, argument) for argument in main.arguments]}

    def _also(self, launch: Launch, data: dict[str, dict[str, object]], usual: dict[str, dict[str, object]]) -> str:
        sizes = {name: launch.numbers[name] for name in self._sizes if launch.numbers[name] != self._main.numbers[name]}
        keys = {f"buffers.{n}.{key}": v for n, table in data.items() for key, v in table.items() if v != usual[n][key]}
        note = f"launch {launch.snapshot.number:,}, which a winner must get right too"
        return toml_table("[also]", ({"sizes": sizes} if sizes else {}) | keys, note)


def _options_and_defines(options: str) -> tuple[str, dict[str, int | str]]:
    """Whole numbers become [defines], to be edited. So does text that the options would take for a {NAME}."""
    defines: dict[str, int | str] = {}

    def moved(option: re.Match[str]) -> str:
        name, text = option.groups()
        is_whole = re.fullmatch(r"0|-?[1-9]\d{0,17}", text)
        if not (is_whole or PLACEHOLDER.search(text)) or len(re.findall(rf"-[DU]\s*{name}\b", options)) > 1:
            return option[0]
        defines[name] = int(text) if is_whole else repr(text)
        return ""

    return _DEFINE.sub(moved, options).strip(), defines


def _has_whole_groups(launch: Snapshot, local: list[int]) -> bool:
    return not any(items % size for items, size in zip(launch.global_size, local, strict=False))


def _has_same_inputs(one: Launch, other: Launch) -> bool:
    inputs = [name for name, buffer in one.buffers.items() if "read" in buffer.accesses]
    pairs = ((one.buffers[name].lanes(False), other.buffers[name].lanes(False)) for name in inputs)
    return one.numbers == other.numbers and all(same_values(a, b) == a.size for a, b in pairs)
