"""A copied launch's buffers: which arguments share one, what each holds, and its contents as .npy files."""

import io
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from autotune.capture import UncapturableError
from autotune.capture.log import HEADER_BYTES, LoggedMemory, Snapshot
from autotune.space.elements import Array, Element, element_named
from autotune.space.images import CHANNEL_TYPES, FIRST_CHANNEL_TYPE, FIRST_ORDER, ORDERS, ImageFormat, ImageKind

_KINDS: dict[int, ImageKind] = dict(enumerate(("2d", "3d", "2d_array", "1d", "1d_array", "1d_buffer"), 0x10F1))


@dataclass(frozen=True)
class MemoryRegion:
    """Memory objects that overlap, such as a buffer and its sub-buffer. Most have only one."""

    launch: Snapshot
    members: tuple[int, ...]

    @property
    def _memories(self) -> list[LoggedMemory]:
        return [self.launch.memories[member] for member in self.members]

    @property
    def start(self) -> int:
        return min(memory.offset for memory in self._memories)

    @property
    def size(self) -> int:
        return max(memory.offset + memory.size for memory in self._memories) - self.start

    @property
    def changes(self) -> bool:
        return any(self.launch.file(member, True) != self.launch.file(member, False) for member in self.members)

    @property
    def image(self) -> ImageFormat | None:
        memory = self._memories[0]
        if memory.type not in _KINDS:
            return None
        order = dict(enumerate(ORDERS, FIRST_ORDER)).get(memory.format[0])
        channel_type = dict(enumerate(CHANNEL_TYPES, FIRST_CHANNEL_TYPE)).get(memory.format[1])
        image = ImageFormat(_KINDS[memory.type], order, channel_type) if order and channel_type else None
        if not image or element_named(image.pixel).bytes * math.prod(memory.region) != memory.size:
            raise UncapturableError(f"an image has a format that spaces lack ({', '.join(map(hex, memory.format))})")
        return image

    def shape(self, element: Element) -> list[int]:
        """A last element that is cut short is completed with zeros."""
        return self._memories[0].region[::-1] or [-(-self.size // element.bytes)]

    def span(self, member: int) -> tuple[int, int] | None:
        """In bytes; None for the whole."""
        memory = self.launch.memories[member]
        return (
            None if memory.size == self.size else (memory.offset - self.start, memory.offset - self.start + memory.size)
        )

    def lanes(self, element: Element, after: bool) -> Array:
        """As a space holds it on the host."""
        shape = self.shape(element)
        stored = self.launch.contents(self.members[0], after)
        if len(stored) != (size := math.prod(shape) * element.bytes):
            stored = np.zeros(size, np.uint8)
            for member, memory in zip(self.members, self._memories, strict=True):
                stored[memory.offset - self.start :][: memory.size] = self.launch.contents(member, after)
        lanes = stored.view(element.dtype).reshape(*shape, element.stored_lanes)
        return lanes[..., : element.lanes] if element.lanes > 1 else lanes[..., 0]


def regions(launch: Snapshot) -> list[MemoryRegion]:
    found: list[MemoryRegion] = []
    for member, memory in sorted(enumerate(launch.memories), key=lambda pair: (pair[1].root, pair[1].offset)):
        last = found[-1] if found else None
        if last and launch.memories[last.members[0]].root == memory.root and memory.offset < last.start + last.size:
            found[-1] = MemoryRegion(launch, (*last.members, member))
        else:
            found.append(MemoryRegion(launch, (member,)))
    return sorted(found, key=lambda region: min(region.members))


def same_values(one: Array, other: Array) -> int:
    """How many are the same to the bit."""
    kind = f"u{one.dtype.itemsize}"
    return int(np.count_nonzero(one.view(kind) == other.view(kind)))


class ArrayFiles:
    """Writes each distinct state of one buffer once. The layer's own file becomes the .npy, at no cost in room."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._saved: list[tuple[Array, str]] = []

    def saved(self, lanes: Array, element: Element, name: str) -> str:
        """Returns its path from the folder's parent."""
        array = element.records(lanes)
        for other, path in self._saved:
            if (other.dtype, other.shape) == (array.dtype, array.shape) and _same_bytes(other, array):
                return path
        target, header, own = self._folder / f"{name}.npy", _header(array), getattr(lanes, "filename", None)
        if header and own and array.flags.c_contiguous and Path(own).exists():
            with Path(own).open("r+b") as file:
                file.write(header)
            Path(own).rename(target)
        else:
            target.touch(0o600)
            np.save(target, array)
        self._saved.append((array, f"{self._folder.name}/{target.name}"))
        return self._saved[-1][1]


def _header(array: Array) -> bytes | None:
    """Padded to the room that the layer left, as the format allows; None if it needs more."""
    np.lib.format.write_array_header_1_0(usual := io.BytesIO(), np.lib.format.header_data_from_array_1_0(array))
    magic, text, room = usual.getvalue()[:8], usual.getvalue()[10:].rstrip(), HEADER_BYTES - 10
    return magic + room.to_bytes(2, "little") + text.ljust(room - 1) + b"\n" if len(text) < room else None


def _same_bytes(one: Array, other: Array) -> bool:
    """In steps, since most arrays that differ do so early."""
    a, b = (np.ascontiguousarray(array).reshape(-1).view(np.uint8) for array in (one, other))
    return all(np.array_equal(a[at : at + 2**20], b[at : at + 2**20]) for at in range(0, len(a), 2**20))
