"""A processor's hardware counters, through Linux's `perf stat` attached to this worker and all its threads."""

import csv
import os
import shutil
import signal
import subprocess
from collections.abc import Callable, Mapping

from autotune.counters.sources import Launchable, UnavailableError
from autotune.device import Device
from autotune.measurement import Reading

EVENTS = {
    "instructions": "instructions",
    "cycles": "cycles",
    "branch-misses": "branch_misses",
    "cache-references": "cache_references",
    "cache-misses": "cache_misses",
}
_FULLY_COUNTED_PERCENT = 99


class Perf:
    def __init__(self, events: Mapping[str, str] = EVENTS) -> None:
        if not (executable := shutil.which("perf")):
            raise UnavailableError("Linux's perf is missing; install it (Debian: sudo apt install linux-perf)")
        self._executable, self._events = executable, events
        if not self.count(lambda: sum(range(10_000))):
            raise UnavailableError(
                "this machine exposes no hardware events; a virtual one needs its PMU passed through"
            )

    def read(self, instance: Launchable) -> Reading:
        instance.restore()
        instance.warm_or_sweep()
        counters = self.count(instance.run)
        if (references := counters.pop("cache_references", None)) is not None and "cache_misses" in counters:
            counters["cache_hits"] = max(0.0, references - counters["cache_misses"])
        return Reading(counters)

    def count(self, work: Callable[[], object]) -> dict[str, float]:
        """Events in user space while `work` runs. One that had to share its counter is left out."""
        (their_commands, commands), (replies, their_replies) = os.pipe(), os.pipe()
        events = ",".join(f"{event}:u" for event in self._events)
        control = ["--delay=-1", f"--control=fd:{their_commands},{their_replies}"]
        command = [self._executable, "stat", "-x,", "-e", events, "-p", str(os.getpid()), *control]
        with subprocess.Popen(
            command, pass_fds=(their_commands, their_replies), stderr=subprocess.PIPE, text=True,
            env=os.environ | {"LC_ALL": "C"},
        ) as perf:  # fmt: skip
            os.close(their_replies)
            try:
                if attached := _ask(commands, replies, b"enable\n"):
                    work()
                    _ask(commands, replies, b"disable\n")
            finally:
                perf.send_signal(signal.SIGINT)
                report = perf.communicate()[1]
                for descriptor in (their_commands, commands, replies):
                    os.close(descriptor)
        if not attached:
            said = next((line for line in report.splitlines() if line.strip() not in ("", "Error:")), "no message")
            raise UnavailableError(f"perf does not attach ({said}); try: sudo sysctl kernel.perf_event_paranoid=2")
        return parse_report(report, self._events)


def open_source(device: Device) -> Perf:
    return Perf()


def parse_report(report: str, events: Mapping[str, str]) -> dict[str, float]:
    """Rows are value, unit, event, run time, percent of the time counted. A hybrid CPU has one for each core type."""
    rows: dict[str, list[tuple[float, float]]] = {}
    for value, _, event, _, percent, *_ in (row for row in csv.reader(report.splitlines()) if len(row) >= 5):
        name = next((events[part] for part in event.replace(":", "/").split("/") if part in events), None)
        if name and not value.startswith("<"):  # <not supported> or <not counted>
            rows.setdefault(name, []).append((float(value), float(percent)))
    # perf scales each row up to the whole time, so the parts are scaled back before they are added.
    return {
        name: sum(value * percent / 100 for value, percent in parts)
        for name, parts in rows.items()
        if sum(percent for _, percent in parts) >= _FULLY_COUNTED_PERCENT
    }


def _ask(commands: int, replies: int, command: bytes) -> bool:
    os.write(commands, command)
    return bool(os.read(replies, 16))
