"""Turn the log of sampled work-groups into the catalogue's counters for a whole launch."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from autotune.device import Device
from autotune.source import Location
from autotune.space.elements import Array
from autotune.trace.log import Accesses, Log, distinct, grain_bytes, ratio
from autotune.trace.memory_model import IDLE, SECTOR_BYTES, Waves, bank_passes, blocks_touched, instructions
from autotune.trace.operations import OPERATION_COUNTERS
from autotune.trace.sampling import Trace
from autotune.trace.sites import Blind, ImageAccess, Site, Span

Amounts = Iterator[tuple[str, float]]

_DIRECTIONS = ("load", "store")
_BUSY_LANES, _ALL_LANES = "busy_lanes", "all_lanes"  # these add up, and give divergence at the end
_GROUP_SHIFT = 50  # above a place's offset and object
_COARSEST_GRAIN_BYTES = 128
_HIDDEN = {
    Blind.IMAGE_LOADS: r"global_load_(sectors|lines)|load_footprint_bytes",
    Blind.IMAGE_STORES: r"global_store_(sectors|lines)|store_footprint_bytes",
    Blind.LOADS: r".*load.*|local_(requests|passes)|bank_conflicts|divergence",
    Blind.ARITHMETIC: r".*_ops|divergence",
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
    if device.wave_width:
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

    def tally(self) -> Tally:
        tally = Tally(blind=set(self._log.kernel.blind))
        for index in np.flatnonzero(self._trace.runs):
            self._add_region(tally, int(index))
        for direction in _DIRECTIONS:
            self._add_footprints(tally, direction)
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
            tally.add(site.location, _access_counts(site, runs))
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
        site = self._log.kernel.sites[number]
        if not self._waves or site.space == "constant" or site.operation == "atomic":
            return
        places, group = self._waves.addresses(site.region, self._log.accesses(number))
        weights = ratio(wave_runs, np.bincount(group, minlength=self._log.groups))[group]
        for piece in instructions(site.shape, self._device):
            addresses = np.where(places == IDLE, IDLE, places + piece.offset - site.shape.parts[0].offset)
            for name, costs in self._costs(site, addresses, piece):
                yield from ((name.format(direction), float(costs @ weights)) for direction in _directions(site))

    def _costs(self, site: Site, addresses: Array, piece: Span) -> Iterator[tuple[str, Array]]:
        """What each request adds to each counter, whose name has {} for the direction."""
        yield "global_{}_requests" if site.space == "global" else "local_requests", np.ones(len(addresses))
        if site.space == "global":
            for unit, block_bytes in _blocks(self._device).items():
                yield f"global_{{}}_{unit}", blocks_touched(addresses, piece.bytes, block_bytes)
        elif self._device.kind == "gpu":
            needed, fewest = bank_passes(addresses, piece.bytes)
            yield "local_passes", needed
            yield "bank_conflicts", needed - fewest

    def _add_footprints(self, tally: Tally, direction: str) -> None:
        """Lines may touch the same bytes, so their footprints can add up to more than the kernel's."""
        by_line, name = defaultdict(list), f"{direction}_footprint_bytes"
        for number, site in enumerate(self._log.kernel.sites):
            if site.space == "global" and direction in _directions(site) and self._trace.runs[site.region]:
                by_line[site.location].append(number)
        footprints = {location: self._footprint(sites) for location, sites in by_line.items()}
        for location, footprint in footprints.items():
            tally.add_to_line(location, name, footprint)
        every_site = [number for sites in by_line.values() for number in sites]
        tally.totals[name] += self._footprint(every_site) if len(by_line) > 1 else sum(footprints.values())

    def _footprint(self, numbers: list[int]) -> float:
        regions = [self._log.kernel.sites[number].region for number in numbers]
        correction = ratio(self._trace.runs[regions].sum(), self._sample_runs[regions].sum())
        return float(footprint_bytes(self._log, numbers) @ self._trace.weights * correction)


def _access_counts(site: Site, runs: float) -> Amounts:
    if site.operation == "atomic":
        yield f"{site.space}_atomics", runs
    for direction in _directions(site):
        yield f"{site.space}_{direction}_bytes", runs * site.shape.bytes
        if site.space != "constant":
            yield f"{site.space}_{direction}s", runs


def footprint_bytes(log: Log, sites: Sequence[int]) -> Array:
    """Past a cap, the footprint is taken to keep growing as it did in the second half of the log."""
    logged = {site: log.accesses(site) for site in sites}
    whole = _distinct_bytes(log, logged)
    capped = [site for site in sites if log.is_capped(site)]
    if not capped:
        return whole
    early = {site: logged[site].where(logged[site].run < log.cap(site) // 2) for site in capped}
    growth = whole - _distinct_bytes(log, logged | early)
    at_half, at_cap, at_end = (sum(_asked_bytes(log, site, share) for site in capped) for share in (0.5, 1, np.inf))
    return np.asarray(whole + growth * ratio(np.asarray(at_end - at_cap), np.asarray(at_cap - at_half)))


def _asked_bytes(log: Log, index: int, share_of_cap: float) -> Array:
    site = log.kernel.sites[index]
    runs = np.minimum(log.runs[site.region], np.floor(max(log.cap(index), 1) * share_of_cap))
    return np.asarray(runs.reshape(log.groups, -1).sum(axis=1) * site.shape.bytes)


def _distinct_bytes(log: Log, logged: dict[int, Accesses]) -> Array:
    spans = []
    for site, accesses in logged.items():
        parts = log.kernel.sites[site].shape.parts
        places = distinct(accesses.item // log.group_size << _GROUP_SHIFT | accesses.place)
        spans += [(places + part.offset - parts[0].offset, part.bytes) for part in parts]
    grain = min(grain_bytes(places, [size], _COARSEST_GRAIN_BYTES) for places, size in spans)
    cells = distinct(
        np.concatenate([np.add.outer(np.arange(0, size, grain), places).ravel() for places, size in spans])
    )
    return np.bincount(cells >> _GROUP_SHIFT, minlength=log.groups) * grain
