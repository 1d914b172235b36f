"""Give a space the parameters of its rewrites on one device, whose compiler is asked about its macros if need be."""

from collections.abc import Mapping
from dataclasses import replace

from autotune.backends import BuildError, DeviceError
from autotune.device import Device
from autotune.device.selection import SURVEY
from autotune.measure.builders import COMPILER
from autotune.measure.setup import Setup
from autotune.measurement import TrialError
from autotune.options import Rewrites
from autotune.rewritten import rewrites_named
from autotune.source import SourceError
from autotune.space.model import Space
from autotune.space.plan import Plan
from autotune.workers.pool import worker_pool


def rewritable(space: Space, device: Device, rewrites: Rewrites = None) -> Space:
    space = (
        space.written if rewrites is None else replace(space.written, rewrites=rewrites_named(rewrites, "--rewrites"))
    )
    if not space.rewrites:
        return space
    from autotune.rewrites.space import with_rewrites  # it loads libclang

    return with_rewrites(space, device, _CompilerMacros(device))


def binary_of(space: Space, plan: Plan, device: Device) -> bytes:
    """For a program to load without compiling."""
    with worker_pool() as pool, pool.folder.subfolder() as folder:
        setup = Setup.in_folder(folder, space, device)
        with pool.borrowed(device.index, COMPILER, *setup.for_compiler) as worker:
            return bytes(worker.call("binary", plan))


class _CompilerMacros:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._known: dict[tuple[tuple[str, ...], str], str | None] = {}

    def __call__(self, options: tuple[str, ...], names: tuple[str, ...]) -> Mapping[str, str]:
        """An extension's macro is defined where the device lists it. Any other takes a process of its own."""
        self._known |= {
            (options, n): "1" if n in self._device.extensions else None for n in names if n.startswith("cl_")
        }
        if unknown := tuple(name for name in names if (options, name) not in self._known):
            answers = self._ask(options, unknown)
            self._known |= {(options, name): answers.get(name) for name in unknown}
        return {name: value for name in names if (value := self._known[options, name]) is not None}

    def _ask(self, options: tuple[str, ...], names: tuple[str, ...]) -> Mapping[str, str]:
        with worker_pool() as pool, pool.borrowed(self._device.index, SURVEY) as survey:
            try:
                answers: dict[str, str] | None = survey.call("predefined_macros", self._device.identity, options, names)
            except (BuildError, DeviceError, TrialError) as error:
                raise SourceError(f"the compiler does not say what {names[0]} is: {error}") from None
        if answers is None:
            raise SourceError(f"it tests {names[0]}, which only the machine with the device knows")
        return answers
