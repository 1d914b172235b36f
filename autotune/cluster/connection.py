"""Reach a cluster, or start one inside this process for several local devices."""

import contextlib
import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace

from distributed import Client, LocalCluster, Security
from distributed.comm.addressing import resolve_address

from autotune.cluster.evaluator import ClusterEvaluator
from autotune.cluster.plugin import own_device
from autotune.device import LANGUAGES, Device
from autotune.device.selection import choose_device, list_devices
from autotune.device.sharing import device_lock, lock_key
from autotune.errors import InputError, NoResultError
from autotune.formats import is_recording
from autotune.log import logger
from autotune.study.problem import Problem, Target, open_problem

_CONNECT_S = 10
_THREADS = 16  # each only waits for a process that compiles or runs a kernel

Spread = Iterator[tuple[Problem, ClusterEvaluator]]


@contextlib.contextmanager
def on_cluster(target: Target, address: str) -> Spread:
    if address.startswith("tls://"):
        _require_certificates(address)
    try:
        resolve_address(address)  # a client that fails on a malformed one is slow and noisy to close
        client = Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        fix = "start one with `dask scheduler`, and give the address that it prints"
        raise InputError(f"--cluster {address}: no scheduler answers ({error}); {fix}") from None
    with client:
        if not client.nthreads():
            logger.info("waiting for a worker to join {}", address)
            client.wait_for_workers(1)
        problem = open_problem(
            target if is_recording(target.space) else replace(target, device=_device(client, target))
        )
        with contextlib.closing(ClusterEvaluator(client, problem, {})) as evaluator:
            yield problem, evaluator


@contextlib.contextmanager
def on_devices(target: Target, wanted: Sequence[str | int | Device]) -> Spread:
    present, language = list_devices(), target.language
    devices = [choose_device(given, present, language=language) for given in wanted]
    if len({device.index for device in devices}) < len(devices):
        raise InputError("--device: two of these are the same device; give each by its index")
    if len({device.identity for device in devices}) > 1:
        raise InputError("--device: these differ in model or driver, so their times cannot mix; tune each by itself")
    problem = open_problem(replace(target, device=devices[0]))
    with contextlib.ExitStack() as stack:
        for _, device in sorted(
            {lock_key(device): device for device in devices}.items()
        ):  # in one order, or two could deadlock
            stack.enter_context(device_lock(device))
        client = stack.enter_context(Client(stack.enter_context(_own_cluster(len(devices))), set_as_default=False))
        yield (
            problem,
            stack.enter_context(contextlib.closing(ClusterEvaluator(client, problem, dict(enumerate(devices))))),
        )


def _require_certificates(address: str) -> None:
    fix = "set ca-file, client.cert and client.key under distributed.comm.tls in Dask's configuration"
    try:
        context = Security().get_connection_args("client")["ssl_context"]
    except OSError as error:
        raise InputError(f"--cluster {address}: the certificates cannot be read ({error}); {fix}") from None
    if context is None:
        raise InputError(f"--cluster {address} needs certificates; {fix}")


def _own_cluster(workers: int) -> LocalCluster:
    """Threads of this process, so that nothing else can send them work. Their status pages stay on the loopback."""
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=_THREADS,
        processes=False,
        protocol="inproc://",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        memory_limit=0,
        silence_logs=logging.ERROR,
    )


def _device(client: Client, target: Target) -> Device:
    """The kind that most workers have, among those whose name holds `--device`."""
    language = target.language
    lookups = [
        client.submit(own_device, language, workers=[worker], pure=False) for worker in sorted(client.nthreads())
    ]
    found = [device for device in client.gather(lookups) if device]
    if not (matching := [device for device in found if device.answers_to(str(target.device or ""))]):
        seen = ", ".join(sorted({device.name for device in found})) or "none; run `autotune devices` there"
        raise NoResultError(f"no worker has such a device for {LANGUAGES[language]}; the workers have: {seen}")
    commonest: Device = max(matching, key=lambda device: sum(other.identity == device.identity for other in matching))
    return commonest
