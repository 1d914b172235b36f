"""Turn the log of sampled work-groups into the catalogue's counters for a whole launch."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from autotune.device import Device
from autotune.source import Location
from autotune.space.elements import Array
from autotune.trace.compiler import Emitted, emitted
from autotune.trace.footprints import GroupFootprints, shared_atomics
from autotune.trace.log import ratio
from autotune.trace.memory_model import (
    IDLE,
    PAGE_BYTES,
    SECTOR_BYTES,
    Waves,
    bank_passes,
    blocks_touched,
    instructions,
    lanes_apart,
    turns_taken,
)
from autotune.trace.operations import OPERATION_COUNTERS
from autotune.trace.sampling import Trace
from autotune.trace.sites import AccessShape, Blind, ImageAccess, Site, Span, TracedLoop

Amounts = Iterator[tuple[str, float]]

_DIRECTIONS = ("load", "store")
_BUSY_LANES, _ALL_LANES = "busy_lanes", "all_lanes"  # these add up, and give divergence at the end
_USUAL_UNROLLING = 8  # of a loop of known length, which a compiler may find too long to unroll in full
_HIDDEN_CYCLES = 48  # a chain this short overlaps with the code around its loop
_COUNTING_CYCLES = 2  # a loop's own counter makes a chain this long
_HIDDEN = {
    Blind.IMAGE_LOADS: r"global_load_(sectors|lines)|load_(footprint_bytes|fresh_bytes|pages|jumps)|round_trips",
    Blind.IMAGE_STORES: r"global_store_(sectors|lines)|store_(footprint_bytes|fresh_bytes|pages|jumps)",
    Blind.LOADS: r".*load.*|local_(requests|passes)|bank_conflicts|divergence|round_trips|constant_turns",
    Blind.ARITHMETIC: r".*_ops|divergence|special_steps|conversions|chain_cycles",
}


@dataclass
class Tally:
    """Amounts that add up over sites, regions and launches."""

    totals: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    lines: dict[Location, defaultdict[str, float]] = field(default_factory=dict)
    blind: set[tuple[Location, Blind]] = field(default_factory=set)

    def add(self, location: Location, amounts: Amounts) -> None:
        for name, amount in amounts:
            self.totals[name] += amount
            self.add_to_line(location, name, amount)

    def add_to_line(self, location: Location, name: str, amount: float) -> None:
        self.lines.setdefault(location, defaultdict(float))[name] += amount

    def include(self, other: "Tally", times: float) -> None:
        for name, amount in other.totals.items():
            self.totals[name] += amount * times
        for location, amounts in other.lines.items():
            for name, amount in amounts.items():
                self.add_to_line(location, name, amount * times)
        self.blind |= other.blind

    def counters(self, device: Device) -> dict[str, float]:
        amounts = dict.fromkeys(_known_counters(device), 0.0) | self.totals
        return _known(_counters_of(amounts), {kind for _, kind in self.blind})

    def counters_of_line(self, line: Location) -> dict[str, float]:
        return _known(_counters_of(self.lines[line]), {kind for location, kind in self.blind if location == line})


def _known(counters: dict[str, float], blind: set[Blind]) -> dict[str, float]:
    return {name: n for name, n in counters.items() if not any(re.fullmatch(_HIDDEN[kind], name) for kind in blind)}


def _counters_of(amounts: dict[str, float]) -> dict[str, float]:
    counters = {name: float(round(amount)) for name, amount in amounts.items() if name not in (_BUSY_LANES, _ALL_LANES)}
    if amounts.get(_ALL_LANES):
        counters["divergence"] = max(0.0, round(1 - amounts[_BUSY_LANES] / amounts[_ALL_LANES], 6))
    return counters


def _known_counters(device: Device) -> list[str]:
    """The amounts that a trace establishes on this device, so that none of them seen means zero."""
    names = [
        f"{space}_{direction}{unit}"
        for space in ("global", "local")
        for direction in _DIRECTIONS
        for unit in ("s", "_bytes")
    ]
    names += ["constant_load_bytes", "global_atomics", "local_atomics", "load_footprint_bytes", "store_footprint_bytes"]
    names += ["barriers", "indexed_private_accesses", "double_ops", *OPERATION_COUNTERS]
    names += ["conversions", "special_steps", "loop_turns", "chain_cycles", "chased_loads", "reloads", "round_trips"]
    names += ["merged_loads", "merged_stores", "merged_local_accesses", "atomics_per_line"]
    names += [f"{direction}_{unit}" for direction in _DIRECTIONS for unit in ("fresh_bytes", "pages", "jumps")]
    if device.wave_width:
        names += ["global_atomic_turns", "local_atomic_turns"]
        names += ["constant_turns"] * (device.kind == "gpu")
        names += ["strided_loads", "strided_stores", "strided_local_accesses"] * (device.kind == "cpu")
        names += [f"global_{direction}_{unit}" for direction in _DIRECTIONS for unit in ("requests", *_blocks(device))]
        names += ["local_requests", "wave_ops", *(["local_passes", "bank_conflicts"] if device.kind == "gpu" else [])]
    return names


def _blocks(device: Device) -> dict[str, int]:
    sizes = {
        "sectors": SECTOR_BYTES * (device.kind == "gpu"),
        "lines": device.limits.get("global_mem_cacheline_size", 0),
    }
    return {name: size for name, size in sizes.items() if size}


def _directions(site: Site) -> list[str]:
    return {"update": list(_DIRECTIONS), "atomic": []}.get(site.operation, [site.operation])


class LaunchCounter:
    def __init__(
        self, trace: Trace, local_size: tuple[int, ...], device: Device, pixel_bytes: Mapping[int, int]
    ) -> None:
        self._trace, self._log, self._device, self._pixel_bytes = trace, trace.log, device, pixel_bytes
        self._waves = Waves(trace.log, local_size, device, device.wave_width) if device.wave_width else None
        self._sample_runs = trace.log.runs_by_group @ trace.weights
        # The census saw more groups than the log did, so it corrects the log region by region.
        self._correction = ratio(trace.runs, self._sample_runs)
        self._emitted = emitted(trace, device)
        self._line_bytes = device.limits.get("global_mem_cacheline_size") or 64

    def tally(self) -> Tally:
        tally = Tally(blind=set(self._log.kernel.blind))
        for index in np.flatnonzero(self._trace.runs):
            self._add_region(tally, int(index))
        for loop in self._log.kernel.loops.values():
            tally.add(loop.location, _loop_counts(loop, *self._trace.runs[[loop.entry, loop.body]]))
        for direction in _DIRECTIONS:
            self._add_footprints(tally, direction)
        self._add_contention(tally)
        return tally

    def _add_region(self, tally: Tally, index: int) -> None:
        region, runs = self._log.kernel.regions[index], self._trace.runs[index]
        wave_runs = self._waves.runs(index) * self._trace.weights * self._correction[index] if self._waves else None
        for (location, name), count in region.tally.items():
            tally.add(location, iter([(name, count * runs)]))
            if name in OPERATION_COUNTERS and wave_runs is not None:
                tally.add(location, iter([("wave_ops", count * wave_runs.sum()), *self._lanes(count, runs, wave_runs)]))
        for number in region.sites:
            site = self._log.kernel.sites[number]
            tally.add(site.location, _access_counts(site, self._emitted[number], runs))
            if wave_runs is not None:
                tally.add(site.location, self._lanes(1, runs, wave_runs))
                tally.add(site.location, self._request_counts(number, wave_runs))
        for image in region.images:
            tally.add(image.location, self._image_counts(image, runs, wave_runs))
            tally.blind.add((image.location, Blind.IMAGE_LOADS if image.operation == "load" else Blind.IMAGE_STORES))

    def _image_counts(self, access: ImageAccess, runs: float, wave_runs: Array | None) -> Amounts:
        yield f"global_{access.operation}s", runs
        yield f"global_{access.operation}_bytes", runs * (access.bytes or self._pixel_bytes[access.argument])
        if wave_runs is not None:
            yield f"global_{access.operation}_requests", wave_runs.sum()
            yield from self._lanes(1, runs, wave_runs)

    def _lanes(self, count: int, runs: float, wave_runs: Array) -> Amounts:
        yield _BUSY_LANES, count * runs
        yield _ALL_LANES, count * wave_runs.sum() * (self._device.wave_width or 0)

    def _request_counts(self, number: int, wave_runs: Array) -> Amounts:
        """Each logged request stands for an equal share of all that its group's waves made."""
        site, made = self._log.kernel.sites[number], self._emitted[number]
        if not self._waves or (site.space == "constant" and self._device.kind != "gpu"):
            return
        places, group = self._waves.addresses(site.region, self._log.accesses(number))
        weights = made.kept * ratio(wave_runs, np.bincount(group, minlength=self._log.groups))[group]
        if site.atomic:
            yield f"{site.space}_atomic_turns", float(turns_taken(places) @ weights)
            return
        if site.space == "constant":
            yield "constant_turns", float(blocks_touched(places, 1, 1) @ weights)
            return
        shape = site.shape
        if made.width > shape.alignment and len(shape.parts) == 1:
            shape = AccessShape((Span(0, max(made.width, shape.bytes)),), made.width)
            places = np.where(places == IDLE, IDLE, places // made.width * made.width)
        for piece in instructions(shape, self._device):
            addresses = np.where(places == IDLE, IDLE, places + piece.offset - shape.parts[0].offset)
            for name, costs in self._costs(site, addresses, piece):
                amount = float(costs @ weights) * site.shape.bytes / shape.bytes
                yield from ((name.format(direction), amount) for direction in _directions(site))

    def _costs(self, site: Site, addresses: Array, piece: Span) -> Iterator[tuple[str, Array]]:
        """What each request adds to each counter, whose name has {} for the direction."""
        yield "global_{}_requests" if site.space == "global" else "local_requests", np.ones(len(addresses))
        if self._device.kind == "cpu":
            name = "strided_{}s" if site.space == "global" else "strided_local_accesses"
            yield name, lanes_apart(addresses, site.shape.bytes)
        if site.space == "global":
            for unit, block_bytes in _blocks(self._device).items():
                yield f"global_{{}}_{unit}", blocks_touched(addresses, piece.bytes, block_bytes)
        elif self._device.kind == "gpu":
            needed, fewest = bank_passes(addresses, piece.bytes)
            yield "local_passes", needed
            yield "bank_conflicts", needed - fewest

    def _add_footprints(self, tally: Tally, direction: str) -> None:
        """Lines may touch the same bytes, so their footprints can add up to more than the kernel's."""
        by_line = defaultdict(list)
        for number, site in enumerate(self._log.kernel.sites):
            if site.space == "global" and direction in _directions(site) and self._trace.runs[site.region]:
                by_line[site.location].append(number)
        footprints = {location: dict(self._footprint(sites, direction)) for location, sites in by_line.items()}
        for location, amounts in footprints.items():
            for name, amount in amounts.items():
                tally.add_to_line(location, name, amount)
        every_site = [number for sites in by_line.values() for number in sites]
        whole = (
            dict(self._footprint(every_site, direction)) if len(by_line) > 1 else next(iter(footprints.values()), {})
        )
        for name, amount in whole.items():
            tally.totals[name] += amount

    def _footprint(self, numbers: list[int], direction: str) -> Amounts:
        regions, footprint = [self._log.kernel.sites[n].region for n in numbers], GroupFootprints(self._log, numbers)
        weights = self._trace.weights * ratio(self._trace.runs[regions].sum(), self._sample_runs[regions].sum())

        def fresh_bytes(block_bytes: int) -> float:
            """Some group must be the first to touch each block, although the two that were compared share it."""
            touched = float(footprint.bytes_by_group(block_bytes) @ weights)
            fresh = touched * footprint.fresh_share(block_bytes, self._trace.neighbours)
            return max(fresh, min(touched, footprint.span_bytes))

        yield f"{direction}_footprint_bytes", float(footprint.bytes_by_group() @ weights)
        yield f"{direction}_fresh_bytes", fresh_bytes(SECTOR_BYTES if self._device.kind == "gpu" else self._line_bytes)
        yield f"{direction}_pages", fresh_bytes(PAGE_BYTES) / PAGE_BYTES

    def _add_contention(self, tally: Tally) -> None:
        """A cache serves the atomics on one line in turn, whatever their addresses within it."""
        sites = self._log.kernel.sites
        if atomics := [number for number, site in enumerate(sites) if site.atomic and site.space == "global"]:
            chance = shared_atomics(self._trace, atomics, self._line_bytes)
            tally.totals["atomics_per_line"] += chance * tally.totals["global_atomics"]


def _loop_counts(loop: TracedLoop, entries: float, iterations: float) -> Amounts:
    """The first iteration waits for no other."""
    later = max(0, iterations - entries)
    yield "loop_turns", later / (_USUAL_UNROLLING if loop.unrolled == math.inf else loop.unrolled or 1)
    if loop.chain_cycles > _COUNTING_CYCLES:
        yield "chain_cycles", max(0, later * loop.chain_cycles - entries * _HIDDEN_CYCLES)
    if loop.chased_loads:
        yield "chased_loads", later * loop.chased_loads


def _access_counts(site: Site, made: Emitted, runs: float) -> Amounts:
    if site.operation == "atomic":
        yield f"{site.space}_atomics", runs
    for direction in _directions(site):
        yield f"{site.space}_{direction}_bytes", runs * site.shape.bytes
        if site.space == "constant":
            continue
        yield f"{site.space}_{direction}s", runs
        shares = {f"merged_{direction}s" if site.space == "global" else "merged_local_accesses": 1 - made.kept}
        shares |= {"reloads": made.reloads, "round_trips": made.round_trips} if direction == "load" else {}
        shares |= {f"{direction}_jumps": made.jumps}
        yield from ((name, runs * share) for name, share in shares.items() if share)
