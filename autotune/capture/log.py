"""What the layer wrote: each kernel's counts and times, as `layer/layer.h` lays them out, and copied launches."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from enum import IntFlag
from pathlib import Path

import msgspec
import numpy as np

from autotune.space.elements import Array

HEADER_BYTES = 4096  # in front of a buffer's contents
_CLASS = [(name, "u8") for name in ("key", "launches", "timed", "timed_ns", "sampled", "sampled_ns", "last_ns")]
_RECORD = np.dtype(
    [
        ("program", "u8"),
        ("obstacles", "u8"),
        ("own", "u8", 5),
        ("classes", _CLASS, 64),
        ("name", "S1024"),
        ("file", "S8"),
    ]
)


class Obstacle(IntFlag):
    USES_SVM = 1
    OVER_LIMIT = 2
    NO_ROOM = 4
    UNREADABLE = 8
    WAITS_FOR_HOST = 16


class LoggedArgument(msgspec.Struct):
    size: int  # 0 if the layer never saw it set
    value: str | None = None  # hexadecimal, as is all text here
    memory: int | None = None
    sampler: tuple[int, int, int] | None = None


class LoggedMemory(msgspec.Struct):
    type: int
    format: tuple[int, int]
    region: list[int]  # of an image
    size: int
    root: int  # the same for the sub-buffers of one buffer
    offset: int


class Snapshot(msgspec.Struct, dict=True):
    """One launch, with its buffers before and after."""

    record: str
    number: int  # among the kernel's launches in its process, from 1
    time_ns: int
    device: str
    version: str
    extensions: str
    arguments: list[LoggedArgument]
    memories: list[LoggedMemory]
    local: list[int]
    offset: list[int]
    global_size: list[int] = msgspec.field(name="global")
    class_number: int = msgspec.field(name="class")
    folder: str = ""
    class_key: int = 0

    def file(self, memory: int, after: bool) -> Path:
        """A buffer that did not change has only one."""
        changed = Path(self.folder, f"{memory}.after")
        return changed if after and changed.exists() else changed.with_suffix(".before")

    def contents(self, memory: int, after: bool) -> Array:
        return np.memmap(self.file(memory, after), np.uint8, "r", HEADER_BYTES)

    @property
    def changes(self) -> bool:
        return any(Path(self.folder).glob("*.after"))

    @property
    def bytes(self) -> int:
        return sum(memory.size for memory in self.memories)


def unhexed(text: str) -> str:
    return bytes.fromhex(text).decode(errors="replace").strip()


@dataclass
class LoggedKernel:
    """One kernel of one source, over all processes."""

    name: str
    program: int  # 0 for one with no source
    obstacles: Obstacle = Obstacle(0)  # noqa: RUF009
    classes: dict[int, list[int]] = field(default_factory=dict)  # by key, the sums of `_CLASS`'s counts
    snapshots: list[Snapshot] = field(default_factory=list)

    @property
    def launches(self) -> int:
        return sum(counts[0] for counts in self.classes.values())

    @property
    def timed(self) -> int:
        return sum(counts[1] for counts in self.classes.values())

    @property
    def time_ns(self) -> float | None:
        return sum(map(self.class_time_ns, self.classes)) if self.timed else None

    def class_time_ns(self, key: int) -> float:
        """Launches that were not timed take the mean of the sampled ones, which leaves out the slow first few."""
        launches, timed, timed_ns, sampled, sampled_ns = self.classes[key]
        if not timed:  # the program ended before they did
            timed, timed_ns = self.timed, sum(counts[2] for counts in self.classes.values())
            return launches * timed_ns / max(timed, 1)
        return timed_ns + max(launches - timed, 0) * (sampled_ns / sampled if sampled else timed_ns / timed)

    def by_merit(self) -> list[Snapshot]:
        """The most typical of the costly launches first. Then one of each other class, and then the rest."""

        def merit(snapshot: Snapshot) -> tuple[float, int, int]:
            key = snapshot.class_key
            peers = [other.time_ns + 1 for other in self.snapshots if other.class_key == key]
            total_ns, launches = self.class_time_ns(key), max(self.classes[key][0], 1)
            # Most time goes to launches above the mean. Within a factor of 1.5, noise would decide.
            typical_ns = min(max(peers), 1.2 * total_ns / launches + 1)
            distance = round(abs(math.log((snapshot.time_ns + 1) / typical_ns, 2.25)))
            return total_ns * (1 if snapshot.changes else 0.1), -distance, snapshot.number

        ranked = sorted(self.snapshots, key=merit, reverse=True)
        keys = [snapshot.class_key for snapshot in ranked]
        return [
            snapshot
            for at, snapshot in sorted(enumerate(ranked), key=lambda pair: keys[: pair[0]].count(keys[pair[0]]))
        ]


def read_log(log: Path, data: Path) -> list[LoggedKernel]:
    """Those that were launched, the largest time first."""
    snapshots = defaultdict(list)
    for file in sorted(data.glob("*/0.json")):
        snapshot = msgspec.json.decode(file.read_bytes(), type=Snapshot)
        snapshot.folder = str(file.parent)
        snapshots[snapshot.record].append(snapshot)
    kernels: dict[tuple[int, str], LoggedKernel] = {}
    for file in sorted(log.glob("*.kernel")):
        for record in np.fromfile(file, _RECORD):  # none, if there was no room for it
            program, name, classes = int(record["program"]), record["name"].decode(errors="replace"), record["classes"]
            kernel = kernels.setdefault((program, name), LoggedKernel(name, program))
            kernel.obstacles |= int(record["obstacles"])
            for key, *counts, _ in classes[classes["key"] != 0].tolist():
                kernel.classes[key] = [a + b for a, b in zip(counts, kernel.classes.get(key, [0] * 5), strict=True)]
            for snapshot in snapshots[file.stem]:
                snapshot.class_key = int(classes[snapshot.class_number]["key"])
                kernel.snapshots.append(snapshot)
    return sorted((k for k in kernels.values() if k.launches), key=lambda k: (-(k.time_ns or 0), k.name))
