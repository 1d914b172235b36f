"""Count several configurations' runs together. Starting a pass costs far more than a launch, so they share each."""

import itertools
from collections.abc import Callable, Sequence

from autotune.backends import DeviceError
from autotune.backends.cuda import CudaRuntime
from autotune.backends.cuda.contexts import card_of
from autotune.counters.catalogue import combined
from autotune.counters.nvidia.cupti import RangeProfiler
from autotune.counters.nvidia_metrics import DURATION_NS, METRICS, from_nvidia
from autotune.counters.sources import Repeatable, UnavailableError
from autotune.device import Device

Metrics = list[dict[str, float]]  # of each launch in one run


class PassCounter:
    def __init__(self, device: Device) -> None:
        try:
            card, self.runtime = card_of(device), CudaRuntime(device)
        except DeviceError as error:
            raise UnavailableError(str(error)) from None
        self.runtime.finish()  # which makes its context current
        self._profiler = RangeProfiler(int(self.runtime.context), card, METRICS)

    def count(self, runs: Sequence[Repeatable], sweep: Callable[[], object] | None) -> list[Metrics]:
        """Before each comes a sweep, or a run to warm the cache. Their counts are thrown away."""

        def one_pass() -> None:
            for run in runs:
                run.restore()
                for step in [sweep] if sweep else [run.run, run.restore]:
                    step()
                run.run()
            self.runtime.finish()

        self.runtime.finish()  # another thread may have opened this source
        ends = list(itertools.accumulate(len(run.launches) + (1 if sweep else len(run.launches)) for run in runs))
        metrics = self._profiler.count(one_pass, ends[-1]) if runs else []
        return [metrics[end - len(run.launches) : end] for run, end in zip(runs, ends, strict=True)]


def durations_ms(metrics: Metrics) -> list[float]:
    return [launch[DURATION_NS] / 1e6 for launch in metrics]


def counters_of(metrics: Metrics) -> dict[str, float]:
    return combined(list(map(from_nvidia, metrics)), durations_ms(metrics))
