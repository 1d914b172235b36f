"""NVIDIA's hardware counters: of a CUDA launch itself, or of an OpenCL program's PTX replayed through CUDA."""

from collections.abc import Iterable

from autotune.counters.nvidia.passes import PassCounter, counters_of
from autotune.counters.nvidia.replay import Replay
from autotune.counters.sources import BatchSource, Launchable
from autotune.device import Device
from autotune.measurement import Reading


class CudaCounters:
    def __init__(self, device: Device) -> None:
        self._counter = PassCounter(device)

    def read(self, instance: Launchable) -> Reading:
        return self.read_all([instance])[0]

    def read_all(self, instances: Iterable[Launchable]) -> list[Reading]:
        runs, sweep = [], None
        for instance in instances:
            instance.restore()
            runs.append(instance.repeatable())
            sweep = instance.sweep
        return [Reading(counters_of(metrics)) for metrics in self._counter.count(runs, sweep)]


def open_source(device: Device) -> BatchSource:
    return CudaCounters(device) if device.backend == "cuda" else Replay(device)
