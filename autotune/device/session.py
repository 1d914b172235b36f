"""The object in the worker that runs kernels. It is the only user of the device while a launch is timed."""

import statistics
from collections import OrderedDict

import pyopencl as cl

from autotune.config import config_key
from autotune.counters.build_log import log_counters
from autotune.device.compiler import Binary, Compiler
from autotune.device.flush import CacheFlush
from autotune.device.rig import DeviceRig
from autotune.device.setup import Setup
from autotune.device.signature import ARGUMENT_INFO_OPTION, check_signature
from autotune.device.workload import Workload
from autotune.measurement import Measurement, Reading, Status, TrialError
from autotune.space.plan import Plan

_PROGRAMS_KEPT = 48


class Session:
    def __init__(self, setup: Setup) -> None:
        self.space, self.device = setup.space, setup.device
        self._compiler = Compiler(setup.device, setup.source_path, setup.include_folders, setup.compile_timeout_s)
        self._workload = Workload(self.space, self._compiler.queue, setup.folder)
        self._flush = CacheFlush(self._compiler.queue, self.device) if self.space.is_cold(self.device) else None
        self._programs: OrderedDict[str, tuple[cl.Program, str]] = OrderedDict()

    def check_arguments(self, plan: Plan) -> None:
        program, _ = self._programs[config_key(plan.config)] = self._compiler.build(plan, ARGUMENT_INFO_OPTION)
        for launch, spec in zip(plan.launches, self.space.launches, strict=True):
            check_signature(program, plan, launch, spec.where)

    def measure(
        self, plan: Plan, timeout_s: float, binary: Binary | None, best_ms: float | None, samples: int | None
    ) -> Measurement:
        _, log = self._program(plan, binary)
        try:
            rig = self.rig(plan, timeout_s)
            samples_ms = rig.time(best_ms, samples)
        except TrialError as error:
            raise type(error)(error.status, error.reason, log) from None
        readings = {"build": Reading(_build_counters(rig, log))}
        return Measurement(Status.OK, None, statistics.median(samples_ms), samples_ms, readings, rig.timeline(), log)

    def unwritten(self) -> dict[str, int]:
        return self._workload.answer.unwritten

    def rig(self, plan: Plan, timeout_s: float) -> DeviceRig:
        return DeviceRig(self._compiler, self._workload, plan, self._program(plan)[0], timeout_s, self._flush)

    def _program(self, plan: Plan, binary: Binary | None = None) -> tuple[cl.Program, str]:
        key = config_key(plan.config)
        if key not in self._programs:
            self._programs[key] = (self._compiler.load(binary), binary.log) if binary else self._compiler.build(plan)
        self._programs.move_to_end(key)
        if len(self._programs) > _PROGRAMS_KEPT:
            self._programs.popitem(last=False)
        return self._programs[key]


def _build_counters(rig: DeviceRig, log: str) -> dict[str, float]:
    """For a pipeline, those of its largest launch."""
    at = rig.plan.largest_launch
    private = rig.kernels[at].get_work_group_info(cl.kernel_work_group_info.PRIVATE_MEM_SIZE, rig.queue.device)
    reported = {"local_mem_bytes": rig.local_mem_bytes(at)}
    if not rig.device.is_pocl:  # which answers 1024 for every kernel
        reported["private_mem_bytes"] = private
    return reported | log_counters(log, rig.plan.launches[at].kernel)
