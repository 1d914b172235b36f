from dataclasses import replace

import numpy as np
import psutil
import pytest

import autotune
from autotune.backends import open_runtime
from autotune.errors import NoResultError
from autotune.measurement import TrialError
from autotune.workers.pool import worker_pool

OS = "importlib:import_module", "os"


def test_a_forked_worker_has_its_parents_variables_and_folder_as_they_are_now(tmp_path, monkeypatch):
    monkeypatch.setenv("SET_SINCE", "yes")
    with worker_pool() as pool, pool.borrowed(None, *OS) as worker:
        assert (worker.call("getenv", "SET_SINCE"), worker.call("getcwd")) == ("yes", str(tmp_path.resolve()))
        assert "autotune.workers.forks" in psutil.Process(worker.call("getppid")).cmdline()


def test_a_forked_workers_end_is_reported():
    with worker_pool() as pool, pool.borrowed(None, *OS) as worker:
        with pytest.raises(TrialError, match="status 7"):
            worker.call("_exit", 7)
        with pytest.raises(TrialError, match="Abort"):
            worker.call("abort")


def test_a_worker_serves_one_device_only_and_ends_with_the_pool():
    def pid(pool, device):
        with pool.borrowed(device, *OS) as worker:
            return worker.call("getpid")

    with worker_pool() as pool:
        blank, first, again, other = (pid(pool, device) for device in (None, 0, 0, 1))
    assert blank == first == again != other
    assert not psutil.pid_exists(first) and not psutil.pid_exists(other) and not pool.folder.path.exists()


def test_a_study_that_takes_over_anothers_builders_gets_its_own_includes(twice, device, tmp_path):
    space = twice('#include "factor.h"\n dst[i] = FACTOR * src[i];', "GROUP = [16, 32]", 'cache = "warm"', "2 * src")
    (tmp_path / "factor.h").write_text("#define FACTOR 2\n")
    with worker_pool():
        first = autotune.tune(space, device=replace(device, kind="gpu"), counters="none")
        (tmp_path / "factor.h").write_text("#define FACTOR (GROUP == 16 ? 2 : 3)\n")
        second = autotune.tune(space, device=replace(device, kind="gpu"), counters="none")
    statuses = [[trial.measurement.status for trial in study.trials] for study in (first, second)]
    assert statuses == [["ok", "ok"], ["ok", "wrong_result"]]


def test_what_one_worker_has_built_another_loads(device, tmp_path, monkeypatch):
    if device.is_pocl:
        pytest.skip("PoCL has a cache of its own")
    import pyopencl as cl

    source, made_from, make = "__kernel void k(__global int *x) { *x = N; }", [], cl.Program
    open_runtime(device, tmp_path).compile(source, ["-DN=1"])
    monkeypatch.setattr(cl, "Program", lambda context, *parts: made_from.append(parts[0]) or make(context, *parts))
    names = [open_runtime(device, tmp_path).compile(source, [f"-DN={n}"]).kernel_names for n in (1, 2)]
    assert (names, [part == source for part in made_from]) == ([["k"], ["k"]], [False, True])


def test_a_retired_worker_is_gone_before_the_next_study_starts_and_never_starts_again():
    with worker_pool() as pool:
        pid = (worker := pool.take(None, *OS)).call("getpid")
        pool.retire(worker)
        pool.await_retired()
        assert not psutil.pid_exists(pid)
        with pytest.raises(NoResultError, match="closed"):
            worker.call("getpid")


def test_arrays_reach_a_worker_whole_and_as_writable_as_they_were():
    values, fixed = np.arange(2**18).reshape(2**9, -1), np.frombuffer(b"fixed", np.uint8)
    with worker_pool() as pool, pool.borrowed(None, "importlib:import_module", "operator") as worker:
        for array in (values, values.T, values[::2], fixed):
            assert np.array_equal(worker.call("pos", array), array)
            assert worker.call("call", lambda arrived: arrived.flags.writeable, array) == array.flags.writeable
