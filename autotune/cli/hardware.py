"""How devices and their calibrations are printed."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict

from autotune.calibration import PEAKS, Calibration, SourceTrust
from autotune.cli.terminal import heading, say, show_json, show_table
from autotune.counters.catalogue import CATALOGUE
from autotune.counters.sources import SOURCES
from autotune.device import Device
from autotune.device.selection import choose_device
from autotune.errors import NoResultError
from autotune.wording import digits, quantity

Faults = Mapping[str, str | None]


def show_devices(
    devices: Sequence[Device], faults: Sequence[Faults], calibrations: Sequence[Calibration | None], as_json: bool
) -> None:
    default = None
    with contextlib.suppress(NoResultError):  # only simulators
        default = choose_device(None, devices)
    states = [_source_states(*known) for known in zip(faults, calibrations, strict=True)]
    if as_json:
        listed = zip(devices, states, strict=True)
        return show_json([asdict(d) | {"default": d is default, "sources": sources} for d, sources in listed])
    for device, sources in zip(devices, states, strict=True):
        say(f"{device.index}: {device.name}{'  (default)' if device is default else ''}", "bold")
        memory = " ".join(quantity(device.limits["global_mem_size"], "B"))
        size = f"{device.limits['max_compute_units']} compute units, {memory}"
        say(f"   {device.kind}, {size}; {device.platform}, driver {device.driver}")
        rows = [(name, "works" if s["works"] else "missing", s["detail"]) for name, s in sources.items()]
        show_table(
            ["", "", ""], [("events", "works", "times, launch geometry and the build's figures"), *rows], indent=3
        )
    return None


def _source_states(faults: Faults, calibration: Calibration | None) -> dict[str, dict[str, object]]:
    states: dict[str, dict[str, object]] = {}
    for name, fault in faults.items():
        trust = calibration.sources.get(name) if calibration else None
        fault = fault or (trust.failure if trust and trust.opened else None)
        untrusted = f"; untrusted: {', '.join(trust.untrusted)}" if trust and trust.untrusted else ""
        checked = "" if trust and not trust.failure else " (not calibrated yet)"
        states[name] = {"works": not fault, "detail": fault or SOURCES[name].gives + untrusted + checked}
    return states


def show_calibration(device: Device, calibration: Calibration, as_json: bool) -> None:
    if as_json:
        return show_json({"device": device.name, **asdict(calibration)})
    say(f"Measured peaks of {device.name}", "bold")
    peaks = calibration.peaks.items()
    show_table(["", ">", ""], [(PEAKS[name][0], digits(value), PEAKS[name][1]) for name, value in peaks])
    if calibration.was_busy:
        say("Other programs were using the device, so these may be too low. They are measured again when it is idle.")
    for name, trust in calibration.sources.items():
        _show_trust(name, trust)
    return None


def _show_trust(source: str, trust: SourceTrust) -> None:
    if trust.failure:
        return say(f"\nNo {source} counters: {trust.failure}")

    def shown(counter: str, *values: float) -> str:
        return " to ".join(
            " ".join(quantity(value, CATALOGUE[counter].unit)).strip() for value in dict.fromkeys(values)
        )

    heading(f"Known answers through {source}: {sum(check.passed for check in trust.checks)} of {len(trust.checks)} met")
    rows = [
        (c.kernel, c.counter, shown(c.counter, c.value), shown(c.counter, c.low, c.high), "" if c.passed else "FAILED")
        for c in trust.checks
    ]
    show_table(["kernel", "counter", ">read", "allowed", ""], rows)
    for counter, why in trust.untrusted.items():
        say(f"{counter} is untrusted and not used: {why}")
    return None
