"""How hardware serves one wave's memory instruction. The tracer observes addresses; all of this is a model.

Functions take the addresses of many requests as [request, lane], with IDLE for a lane that takes no part.
"""

import math

import numpy as np

from autotune.counters.trace.arrays import starts_a_run
from autotune.counters.trace.layout import Array
from autotune.counters.trace.sites import Part, Shape
from autotune.hardware import Device

IDLE = -1
SECTOR_BYTES = 32
BANKS, BANK_BYTES = 32, 4
WIDEST_GPU_ACCESS_BYTES = 16


def instructions(shape: Shape, device: Device) -> list[Part]:
    """The machine accesses that make up one in the source.

    NVIDIA's must be aligned to their size, so vloadN on a scalar pointer becomes N of them.
    """
    if device.kind != "gpu":
        return list(shape.parts)
    pieces = []
    for offset, size in shape.parts:
        step = math.gcd(WIDEST_GPU_ACCESS_BYTES, *([shape.alignment, offset] if device.is_nvidia else []))
        pieces += [Part(offset + start, min(step, size - start)) for start in range(0, size, step)]
    return pieces


def blocks_touched(addresses: Array, size: int, block_bytes: int) -> Array:
    """How many sectors or cache lines each request touches."""
    return np.asarray(_distinct_blocks(addresses, size, block_bytes)[1].sum(axis=1))


def bank_passes(addresses: Array, size: int) -> tuple[Array, Array]:
    """The passes that each request to local memory needs, and the fewest that it could.

    A pass moves one word from each bank, to every lane that wants that word. So a wave is served in phases:
    32 lanes at a time for 4-byte accesses, 16 for 8-byte ones and 8 for 16-byte ones. Wide accesses take half
    as many phases when lanes share their addresses in pairs.
    """
    lanes = BANKS >> math.ceil(math.log2(math.ceil(size / BANK_BYTES)))
    addresses = np.pad(addresses, [(0, 0), (0, -addresses.shape[1] % BANKS)], constant_values=IDLE)
    paired = _lanes_pair_up(addresses) if lanes < BANKS else np.zeros(len(addresses), bool)
    needed, fewest = np.zeros((2, len(addresses)), np.int64)
    for chosen, phase_lanes in ((~paired, lanes), (paired, 2 * lanes)):
        if chosen.any():
            passes = _phase_passes(addresses[chosen].reshape(-1, phase_lanes), size).reshape(chosen.sum(), -1)
            needed[chosen], fewest[chosen] = passes.sum(axis=1), (passes > 0).sum(axis=1)
    return needed, fewest


def _lanes_pair_up(addresses: Array) -> Array:
    """Whether every lane shares its address with lane ^ 1, or every lane with lane ^ 2."""
    lane = np.arange(addresses.shape[1])
    partners = [addresses[:, lane ^ distance] for distance in (1, 2)]
    agree = [((addresses == other) | (addresses == IDLE) | (other == IDLE)).all(axis=1) for other in partners]
    return np.asarray(agree[0] | agree[1])


def _phase_passes(addresses: Array, size: int) -> Array:
    """The most distinct words that any one bank must deliver."""
    words, wanted = _distinct_blocks(addresses, size, BANK_BYTES)
    slots = np.arange(len(words))[:, None] * BANKS + (words & BANKS - 1)
    return np.asarray(np.bincount(slots[wanted], minlength=len(words) * BANKS).reshape(-1, BANKS).max(axis=1))


def _distinct_blocks(addresses: Array, size: int, block_bytes: int) -> tuple[Array, Array]:
    """The blocks that each row overlaps, in order, and a mask that picks each of them once."""
    first = addresses // block_bytes  # IDLE stays IDLE
    last = np.where(addresses == IDLE, IDLE, (addresses + size - 1) // block_bytes)
    spans = range(int((last - first).max(initial=0)) + 1)
    blocks = np.sort(np.hstack([np.minimum(first + step, last) for step in spans]), axis=1)
    return blocks, starts_a_run(blocks) & (blocks != IDLE)
