"""Tune a kernel inside its application, on the arrays of its first call."""

from dataclasses import replace

from autotune.device import Device
from autotune.errors import InputError, NoResultError
from autotune.measure.inputs import Arrays, input_names
from autotune.options import TuneOptions
from autotune.space.model import Space
from autotune.space.plan import Plan


def callers_inputs(space: Space) -> list[str]:
    """An output that starts from a constant is filled at each call, whatever it held."""
    specs = {name: space.buffers[name] for name in input_names(space)}
    return [name for name, spec in specs.items() if spec.access != "write" or not isinstance(spec.fill, int | float)]


def on_arrays(space: Space, arrays: Arrays) -> Space:
    """A winner must still be right on the space's own inputs, and on the further ones drawn from its ranges."""
    follows = space.reference and space.reference.names >= set(callers_inputs(space))
    return replace(
        space,
        given_inputs=arrays,
        reference=space.reference if follows else None,
        buffers={name: replace(spec, answer=None) for name, spec in space.buffers.items()},
        also=(replace(space, also=()), *space.also),
    )


def require_one_layout(space: Space) -> None:
    if names := sorted(space.layout_parameters):
        raise InputError(
            f"{space.origin}: its buffers or answer depend on {', '.join(names)}, so one call's arrays do not suit"
            " every configuration; tune it with `autotune tune`, and load it without `tune`"
        )


def tuned_plan(space: Space, device: Device, options: TuneOptions, arrays: Arrays) -> Plan:
    from autotune.store import Store
    from autotune.study.problem import Target, open_problem
    from autotune.study.tuning import tune
    from autotune.workers.pool import worker_pool

    options = options.begun()
    with worker_pool(), Store(options.db, writable=True) as store:
        target = Target(on_arrays(space, arrays), as_workers_see(device), None, None, *options.timeouts_s)
        ending = tune(open_problem(target), options, store, lambda _: None).finished
    plan = space.written_plan(ending.best.config, device)
    return plan.with_rewritten(ending.recipe.rewritten) if ending.recipe.rewritten else plan


def as_workers_see(device: Device) -> Device:
    """An application's device, with its index."""
    from autotune.device.selection import list_devices

    alike = [
        found
        for found in list_devices(device.backend)
        if (found.name, found.platform) == (device.name, device.platform)
    ]
    if not alike:
        raise NoResultError("the tuner does not see this device, so it cannot verify anything on it")
    return next((found for found in alike if found.uuid == device.uuid), alike[0])
