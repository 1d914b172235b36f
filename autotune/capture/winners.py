"""A winner as the file that the layer reads, laid out as `struct winner` in `layer/layer.h`."""

import functools
import hashlib
import itertools
import struct
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from pathlib import Path

import msgspec

from autotune.device import Device
from autotune.rewritten import Assumptions, MappedAxis

FOLDER = "winners"
LAYER = "layer.so"
_SCALAR_HOLDS, _APART, _FILE_HOLDS = range(3)


class BuiltKernel(msgspec.Struct):
    """How a program built a kernel, and the launch that its space was written from."""

    kernel: str
    source: int  # the layer's hash of the text and the options
    includes: dict[str, int]  # each one's hash, by its path as the program would find it; 0 where no file may be
    files: str  # a hash of the space's own copies
    options: list[str]  # as a plan of the space has them
    global_size: list[int]
    local_size: list[int]
    offset: list[int]
    arguments: list[str | int | None]  # a scalar's bytes, the size of local memory, or None for anything else


def hashed(data: bytes) -> int:
    """FNV-1a, as in the layer."""
    return functools.reduce(lambda hash, byte: (hash ^ byte) * 1099511628211 % 2**64, data, 14695981039346656037)


def files_digest(files: Mapping[str, str]) -> str:
    return hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest()


def winner_path(space: Path, device: Device) -> Path:
    return space.parent / FOLDER / f"{space.stem}.{hashed(device.name.encode()) % 2**32:08x}.winner"


def winner_file(
    built: BuiltKernel,
    device: Device,
    assumes: Assumptions | None,
    axes: Sequence[MappedAxis] = (),
    binary: bytes = b"",
) -> bytes:
    """Without assumptions, it says that the kernel wins as written. Without a binary, only the launch changes."""
    given = assumes or Assumptions()
    paths = [path.encode(errors="surrogateescape") + b"\0" for path in built.includes]
    starts = itertools.accumulate(map(len, paths), initial=0)
    conditions = [
        *((_SCALAR_HOLDS, scalar.argument, hashed(bytes.fromhex(scalar.data))) for scalar in given.scalars),
        *((_APART, *pair) for pair in given.apart),
        *zip(itertools.repeat(_FILE_HOLDS), starts, built.includes.values()),
    ]
    numbers = [
        built.source, hashed(msgspec.json.encode(built.includes)), assumes is None, len(built.global_size),
        given.no_offset, bool(given.local_size), bool(axes), *_three(given.global_size), *_three(built.local_size),
        *(number for axis in [*axes, *[MappedAxis(0, 1, 0)] * 3][:3] for number in astuple(axis)),
        len(conditions), sum(map(len, paths)), len(binary),
    ]  # fmt: skip
    names = (text.strip().encode() for text in (built.kernel, device.name, device.driver))
    head = struct.pack(f"={len(numbers)}Q1023sx255sx255sx", *numbers, *names)
    body = b"".join([head, *(struct.pack("=3Q", *condition) for condition in conditions), *paths, binary])
    return struct.pack("=16s8xQ", b"autotune winner1", hashed(body)) + body


def _three(sizes: Sequence[int]) -> list[int]:
    return [*sizes, 0, 0, 0][:3]
