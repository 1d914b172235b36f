"""CUPTI's range profiler, which NVIDIA's Python bindings leave out. Fields are as in its C headers."""

import ctypes
from collections.abc import Callable, Sequence
from ctypes import c_char_p, c_int, c_size_t, c_uint8, c_uint16, c_uint32, c_void_p
from typing import Any

from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib

from autotune.counters.sources import UnavailableError

_RANGE_PROFILER, _AUTO_RANGE, _USER_REPLAY = 0, 1, 3
_MAX_PASSES = 64
_NOT_PERMITTED = (
    "the driver gives hardware counters to administrators only; run as one, or load the nvidia module with"
    " NVreg_RestrictProfilingToAdminUsers=0 (Windows: NVIDIA Control Panel, Manage GPU Performance Counters)"
)
_STATUS_ADVICE = {
    26: "another profiler holds the counters; stop it (DCGM: dcgmi profile --pause)",
    33: "this virtual GPU has no hardware counters",
    35: _NOT_PERMITTED,
    40: "the host of this virtual GPU must enable profiling for it",
}


class RangeProfiler:
    def __init__(self, context: int, device_index: int, metrics: Sequence[str]) -> None:
        """Metrics that this chip lacks are left out."""
        try:
            self._library = ctypes.CDLL(load_nvidia_dynamic_lib("cupti").abs_path)
        except (DynamicLibNotFoundError, OSError):
            raise UnavailableError("CUPTI is missing; pip install 'opencl-autotune[nvidia]'") from None
        self._call("ProfilerInitialize")
        self._host = self._open_host(c_void_p(context), device_index)
        if not self._add(metrics):
            metrics = [metric for metric in metrics if self._add([metric])]
            self._host = self._open_host(c_void_p(context), device_index)  # added singly, each took a pass of its own
            self._add(metrics)
        self._metrics = metrics
        self._names = (c_char_p * len(self._metrics))(*(metric.encode() for metric in self._metrics))
        size = self._call("ProfilerHostGetConfigImageSize", host=self._host, size=c_size_t()).size
        self._config = ctypes.create_string_buffer(size)
        self._call("ProfilerHostGetConfigImage", host=self._host, size=c_size_t(size), image=_address(self._config))
        self._profiler = c_void_p(self._call("RangeProfilerEnable", context=c_void_p(context), made=c_void_p()).made)

    def count(self, one_pass: Callable[[], None], launches: int) -> list[dict[str, float]]:
        """The metrics of each launch that `one_pass` makes. It is called once for each pass that they need."""
        size = self._call(
            "RangeProfilerGetCounterDataSize", profiler=self._profiler, **self._metric_fields(),
            max_ranges=c_size_t(launches), max_tree_nodes=c_uint32(launches), size=c_size_t(),
        ).size  # fmt: skip
        self._data = ctypes.create_string_buffer(size)  # CUPTI holds on to it
        data = {"data_size": c_size_t(size), "data": _address(self._data)}
        self._call("RangeProfilerCounterDataImageInitialize", profiler=self._profiler, **data)
        self._call(
            "RangeProfilerSetConfig", profiler=self._profiler, config_size=c_size_t(len(self._config)),
            config=_address(self._config), **data, range=c_int(_AUTO_RANGE), replay=c_int(_USER_REPLAY),
            ranges_per_pass=c_size_t(launches), levels=c_uint16(1), min_level=c_uint16(1), first_pass=c_size_t(0),
            target_level=c_uint16(1),
        )  # fmt: skip
        if not any(self._run_pass(one_pass) for _ in range(_MAX_PASSES)):
            raise UnavailableError(f"CUPTI did not finish in {_MAX_PASSES} passes")
        dropped = self._call("RangeProfilerDecodeData", profiler=self._profiler, dropped=c_size_t()).dropped
        seen = self._call("RangeProfilerGetCounterDataInfo", **self._data_fields(), ranges=c_size_t()).ranges
        if dropped or seen != launches:
            raise UnavailableError(f"CUPTI saw {seen + dropped} launches where {launches} were made")
        return [self._evaluate(launch) for launch in range(launches)]

    def _run_pass(self, one_pass: Callable[[], None]) -> bool:
        self._call("RangeProfilerStart", profiler=self._profiler)
        try:
            one_pass()
        finally:
            fields = {"next_pass": c_size_t(), "next_level": c_size_t(), "was_last": c_uint8()}
            stopped = self._call("RangeProfilerStop", profiler=self._profiler, **fields)
        return bool(stopped.was_last)

    def _evaluate(self, launch: int) -> dict[str, float]:
        values = (ctypes.c_double * len(self._metrics))()
        self._call(
            "ProfilerHostEvaluateToGpuValues", host=self._host, **self._data_fields(), range_index=c_size_t(launch),
            **self._metric_fields(), values=_address(values),
        )  # fmt: skip
        return {metric: value for metric, value in zip(self._metrics, values, strict=True) if value >= 0}  # not NaN

    def _data_fields(self) -> dict[str, Any]:
        return {"data": _address(self._data), "data_size": c_size_t(len(self._data))}

    def _open_host(self, context: c_void_p, device_index: int) -> c_void_p:
        chip = self._call("DeviceGetChipName", index=c_size_t(device_index), chip=c_void_p()).chip
        size = self._call("ProfilerGetCounterAvailability", context=context, size=c_size_t(), image=c_void_p()).size
        self._available = ctypes.create_string_buffer(size)
        image = _address(self._available)
        self._call("ProfilerGetCounterAvailability", context=context, size=c_size_t(size), image=image)
        fields = {"type": c_int(_RANGE_PROFILER), "chip": c_void_p(chip), "available": image, "made": c_void_p()}
        return c_void_p(self._call("ProfilerHostInitialize", **fields).made)

    def _add(self, metrics: Sequence[str]) -> bool:
        names = (c_char_p * len(metrics))(*(metric.encode() for metric in metrics))
        try:
            self._call(
                "ProfilerHostConfigAddMetrics", host=self._host, names=_address(names), count=c_size_t(len(names))
            )
        except UnavailableError:
            return False
        return True

    def _metric_fields(self) -> dict[str, Any]:
        return {"names": _address(self._names), "count": c_size_t(len(self._metrics))}

    def _call(self, function: str, **fields: Any) -> Any:
        """Each function takes one struct: its size without trailing padding, a reserved pointer, then the fields."""
        layout = [("struct_size", c_size_t), ("reserved", c_void_p), *((name, type(v)) for name, v in fields.items())]
        struct = type(function, (ctypes.Structure,), {"_fields_": layout})
        last = getattr(struct, layout[-1][0])
        parameters = struct(last.offset + last.size, None, *fields.values())
        if not hasattr(self._library, f"cupti{function}"):
            raise UnavailableError("this CUPTI is older than 12.6; pip install --upgrade 'opencl-autotune[nvidia]'")
        if status := getattr(self._library, f"cupti{function}")(ctypes.byref(parameters)):
            unknown = f"cupti{function} failed with status {status}; counters need a Turing or later GPU and driver 580"
            raise UnavailableError(_STATUS_ADVICE.get(status, unknown))
        return parameters


def _address(array: ctypes.Array[Any]) -> c_void_p:
    return c_void_p(ctypes.addressof(array))
