"""What the layer wrote: each kernel's counts and times, as `layer/layer.h` lays them out, and copied launches."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntFlag
from pathlib import Path

import msgspec
import numpy as np

from autotune.space.elements import Array

HEADER_BYTES = 4096  # in front of a buffer's contents
_WATCHED = 64  # arguments
_COUNTS = ("launches", "timed", "timed_ns", "sampled", "sampled_ns")
_CLASS = [*((name, "u8") for name in ("key", *_COUNTS, "last_ns")), ("squared_ns", "f8")]
_RECORD = np.dtype(
    [
        ("program", "u8"),
        ("obstacles", "u8"),
        ("copying_ns", "u8"),
        ("own", "u8", 5),
        ("source", "u8"),
        ("replaced", "u8"),
        ("refusals", "u8"),
        ("varying", "u8"),
        ("first", "u8", _WATCHED + 3),
        ("steps", "u8", 3),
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


class Snapshot(msgspec.Struct):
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
class LaunchClass:
    """Launches whose sizes and scalars have the same magnitudes."""

    launches: int = 0
    timed: int = 0
    timed_ns: int = 0
    sampled: int = 0  # those of the timed ones that were picked at random
    sampled_ns: int = 0
    squared_ns: float = 0  # the sum of each launch's time, squared


@dataclass
class LoggedKernel:
    """One kernel of one source, over all processes."""

    name: str
    program: int  # 0 for one with no source
    obstacles: Obstacle = Obstacle(0)  # noqa: RUF009
    copying_ns: int = 0
    classes: dict[int, LaunchClass] = field(default_factory=lambda: defaultdict(LaunchClass))
    snapshots: list[Snapshot] = field(default_factory=list)
    source: int = 0  # a hash of the text and options, by which `run` knows it
    replaced: int = 0  # launches, under `run`
    refusals: int = 0
    values: list[set[int]] = field(default_factory=lambda: [set() for _ in range(_WATCHED + 3)])  # some of each one's
    steps: list[int] = field(default_factory=lambda: [0, 0, 0])  # what every global size is a multiple of

    def scalar_varies(self, argument: int) -> bool:
        return argument >= _WATCHED or len(self.values[argument]) > 1

    def size_varies(self, axis: int) -> bool:
        return len(sizes := self.values[_WATCHED + axis]) > 1 or 0 in sizes

    def add_values(self, record: np.void) -> None:
        for at, value in enumerate(record["first"].tolist() if record["steps"][0] else ()):
            self.values[at] |= {value, value + (int(record["varying"]) >> at & 1)}
        self.steps = list(map(math.gcd, self.steps, record["steps"].tolist()))

    @property
    def launches(self) -> int:
        return sum(one.launches for one in self.classes.values())

    @property
    def timed(self) -> int:
        return sum(one.timed for one in self.classes.values())

    @property
    def time_ns(self) -> float | None:
        return sum(map(self.class_time_ns, self.classes)) if self.timed else None

    def class_time_ns(self, key: int) -> float:
        """Launches that were not timed take the mean of the sampled ones, which leaves out the slow first few."""
        own = self.classes[key]
        if not own.timed:  # the program ended before they did
            return own.launches * sum(one.timed_ns for one in self.classes.values()) / max(self.timed, 1)
        mean_ns = own.sampled_ns / own.sampled if own.sampled else own.timed_ns / own.timed
        return own.timed_ns + max(own.launches - own.timed, 0) * mean_ns

    def by_merit(self) -> list[Snapshot]:
        """The most typical of the costly launches first. Then one of each other class, and then the rest."""

        def merit(snapshot: Snapshot) -> tuple[float, int, int]:
            total_ns = self.class_time_ns(snapshot.class_key)
            typical_ns = self.classes[snapshot.class_key].squared_ns / (total_ns + 1)  # the mean, weighted by time
            # In coarse steps, or noise would decide. Of equals the later is better, since it has warm data.
            distance = round(abs(math.log2((snapshot.time_ns + 1) / (typical_ns + 1))))
            return total_ns * (1 if snapshot.changes else 0.1), -distance, snapshot.number

        turns: dict[int, Iterator[int]] = defaultdict(itertools.count)
        return sorted(sorted(self.snapshots, key=merit, reverse=True), key=lambda one: next(turns[one.class_key]))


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
            kernel = kernels.setdefault((program, name), LoggedKernel(name, program, source=int(record["source"])))
            kernel.replaced += int(record["replaced"])
            kernel.refusals |= int(record["refusals"])
            kernel.add_values(record)
            kernel.obstacles |= int(record["obstacles"])
            kernel.copying_ns += int(record["copying_ns"])
            for counts, field_name in itertools.product(classes[classes["key"] != 0], (*_COUNTS, "squared_ns")):
                vars(kernel.classes[int(counts["key"])])[field_name] += counts[field_name].item()
            for snapshot in snapshots[file.stem]:
                snapshot.class_key = int(classes[snapshot.class_number]["key"])
                kernel.snapshots.append(snapshot)
    return sorted((k for k in kernels.values() if k.launches), key=lambda k: (-(k.time_ns or 0), k.name))
