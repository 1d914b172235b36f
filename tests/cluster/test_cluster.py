"""A real scheduler and real worker processes, all on the loopback address."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import psutil
import pytest

import autotune

distributed = pytest.importorskip("distributed")


@pytest.fixture
def cluster(tmp_path, device):
    """A scheduler with no workers yet. `.join()` starts one, in a folder of its own."""
    workers = []

    def join(on=device):
        folder = tmp_path / f"worker{len(workers)}"
        folder.mkdir()
        command = [sys.executable, "-m", "distributed.cli.dask_worker", made.scheduler_address, "--host", "127.0.0.1"]
        command += ["--no-nanny", "--nthreads", "1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        environment = os.environ | {"AUTOTUNE_DEVICE": str(on.index)}
        workers.append(subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.DEVNULL))
        return workers[-1]

    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as made:
        made.join = join
        yield made
        for worker in workers:
            worker.kill()
            worker.wait()


def wait_for(condition, tuning):
    while not condition():
        assert not tuning.done(), tuning.result()
        time.sleep(0.02)


def trials():
    return sum(summary.trials for summary in autotune.list_studies())


def test_a_study_outlives_its_first_worker_and_takes_on_a_late_one(cluster, twice, device, all_devices, tmp_path):
    body = "dst[i] = 2 * src[i] + 0 * V;"
    space = autotune.load_space(twice(body, f"GROUP = [16]\nV = {list(range(12))}", reference="2 * src"))
    for file in tmp_path.glob("twice.*"):
        file.unlink()  # workers need no shared disk
    first = cluster.join()
    threads = ThreadPoolExecutor()  # not waited for: a failure ends the cluster, and that ends the study
    tuning = threads.submit(autotune.tune, space, cluster=cluster.scheduler_address, trials=12, counters="none")
    wait_for(lambda: trials() >= 2, tuning)
    first.kill()
    for stranger in [other for other in all_devices if other.identity != device.identity][:1]:
        cluster.join(stranger)
    cluster.join()
    study = tuning.result(timeout=120)
    assert study.device.identity == device.identity
    assert sorted(trial.config["V"] for trial in study.trials if trial.measurement.ok) == list(range(12))
    assert study.finished.best.measurement.ok
    assert (
        len({"vectorized" in trial.measurement.build_log for trial in study.trials}) == 1
    )  # one runtime built them all


def test_repeated_devices_on_one_machine(twice, device, calibrated_db):
    """The machine has one such device, so it stands in for its own twin."""
    twin = replace(device, index=device.index - len(autotune.devices()))
    listening = set()

    def look(_):
        listening.update(c.laddr.ip for c in psutil.Process().net_connections() if c.status == "LISTEN")

    study = autotune.tune(twice(), device=[device, twin], trials=3, progress=look)
    assert listening <= {"127.0.0.1"}
    assert [trial.measurement.ok for trial in study.trials] == [True] * 3
    assert study.counters(study.finished.best.measurement)["global_load_bytes"] == 1024


def test_unlike_devices_never_share_a_study(twice, device):
    with pytest.raises(autotune.InputError, match="times cannot mix"):
        autotune.tune(twice(), device=[device, replace(device, index=9, driver="newer")])
    with pytest.raises(autotune.InputError, match="the same device"):
        autotune.tune(twice(), device=[device, device])


def test_a_bad_address_is_bad_input(cli, twice):
    assert "dask scheduler" in cli("tune", twice(), "--cluster", "nonsense://127.0.0.1", status=2).stderr
    assert "needs certificates" in cli("tune", twice(), "--cluster", "tls://127.0.0.1:1", status=2).stderr
