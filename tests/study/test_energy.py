"""Real kernels, on a made-up RAPL counter whose power follows the configuration that runs."""

import contextlib
import itertools
import threading
import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import autotune
from autotune.export.documents import result_document
from autotune.measure.energy import EnergyMeter, Ticks
from autotune.measure.evaluator import DeviceEvaluator
from autotune.measure.samples import interval_of_few
from autotune.measurement import Energy
from autotune.search.energy import modelled_mj, next_to_read

WRAPS_AT_UJ = 7_000_000


@pytest.fixture
def powercap(tmp_path, monkeypatch, device):
    """One package that draws 50 W, and a part of it which must not be counted twice."""
    if device.kind != "cpu":
        pytest.skip("RAPL is a CPU's")
    for folder, name in ("intel-rapl:0", "package-0"), ("intel-rapl:0:0", "core"):
        (zone := tmp_path / "powercap" / folder).mkdir(parents=True)
        for file, text in ("name", name), ("max_energy_range_uj", WRAPS_AT_UJ), ("energy_uj", 0):
            (zone / file).write_text(f"{text}\n")
    monkeypatch.setenv("AUTOTUNE_POWERCAP", str(tmp_path / "powercap"))
    return tmp_path / "powercap"


@contextlib.contextmanager
def drawing(powercap, watts):
    stop = threading.Event()

    def count():
        while not stop.wait(0.001):
            for zone in powercap.iterdir():
                (zone / "next").write_text(str(int(time.perf_counter() * watts * 1e6) % WRAPS_AT_UJ))
                (zone / "next").replace(zone / "energy_uj")

    (thread := threading.Thread(target=count)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def test_a_reading_is_the_counters_power_for_the_time_of_one_run(powercap, make_instance, twice):
    instance = make_instance(autotune.load_space(twice()))
    with drawing(powercap, 50):
        _, energy = instance.energy(EnergyMeter(instance.runtime))
    assert energy.watts == pytest.approx(50, rel=0.25)
    assert 0 < energy.run_ms < 50


def test_without_a_sensor_it_is_refused_before_any_study(twice, tmp_path, monkeypatch, device):
    monkeypatch.setenv("AUTOTUNE_POWERCAP", str(tmp_path))
    with pytest.raises(autotune.NoResultError, match=r"no energy sensor.*no RAPL counter.*--objective time"):
        autotune.tune(twice(), objective="energy", device=replace(device, kind="cpu", extensions=(), backend="opencl"))
    assert autotune.list_studies() == []


@pytest.mark.parametrize(("jitter_s", "stall_s"), [(0.004, 0), (0.002, 0.03)])
def test_ticks_tell_the_time_better_than_the_polls_that_saw_them(jitter_s, stall_s):
    rng, ticks = np.random.default_rng(0), Ticks()
    late = rng.exponential(jitter_s, (30, 4)) + [stall_s, 0, 0, 0] * (rng.random((30, 1)) < 0.3)
    spans = [ticks.span_s([(0.1 * at + s, 70 * at) for at, s in enumerate(row)]) for row in late]
    assert spans[5:] == pytest.approx([0.3] * 25, rel=0.01)
    assert ticks.span_s([(0, 0), (0.1, 70), (0.3, 210)]) == pytest.approx(0.3, rel=0.01)  # one was missed
    assert ticks.span_s([(0, 0), (0.1, 70), (0.27, 140)]) == pytest.approx(0.2, rel=0.01)  # one was very late


@pytest.mark.parametrize(("limit", "expected"), [(700, 700), (900, 800), (100, 700)])
def test_a_burst_above_the_power_limit_is_waited_out(make_instance, twice, monkeypatch, limit, expected):
    """This counter ticks at every poll, and shows 800 W for the first half second."""
    instance, polls = make_instance(autotune.load_space(twice())), []

    def joules():
        polls.append(time.perf_counter())
        return 700 * (polls[-1] - polls[0]) + 100 * min(polls[-1] - polls[0], 0.5)

    sensor = SimpleNamespace(poll_s=0.01, has_ticks=False, limit_watts=limit, joules=joules)
    monkeypatch.setattr("autotune.measure.energy.open_sensor", lambda _: sensor)
    (meter := EnergyMeter(instance.runtime))._warm_until = np.inf
    assert instance.energy(meter)[1].watts == pytest.approx(expected, rel=0.05)


def test_the_interval_of_three_readings_holds_the_truth_95_times_in_100():
    intervals = map(interval_of_few, np.random.default_rng(0).normal(100, 1, (2000, 3)))
    assert np.mean([low < 100 < high for low, high in intervals]) == pytest.approx(0.95, abs=0.015)


@pytest.mark.parametrize("seed", range(5))
def test_the_model_finds_the_least_energy_in_few_readings(seed):
    rng = np.random.default_rng(seed)
    times = np.sort(rng.uniform(1, 1.6, 24))
    counters = [{"dram_read_bytes": rng.uniform(1e9, 4e9), "instructions": rng.uniform(1e10, 3e10)} for _ in times]
    prices = rng.lognormal(0, 0.5, 3)  # not the ones that it starts from
    truth = [prices @ list(modelled_mj(*one).values()) for one in zip(times, counters, strict=True)]
    read = {}
    while (at := next_to_read(times, counters, np.zeros((24, 1)), read)) is not None:
        read[at] = truth[at]
    assert min(read.values()) <= 1.01 * min(truth)
    assert len(read) <= 8


@pytest.fixture
def costing(powercap, calibrated_db, monkeypatch):
    """Gives each GROUP a time, and a power for each of its readings in turn."""
    measure = DeviceEvaluator._measure

    def cost(times_ms, watts):
        readings = {group: itertools.cycle(powers) for group, powers in watts.items()}

        def timed(self, config, *arguments, **keys):
            measured, time_ms = measure(self, config, *arguments, **keys), times_ms[config["GROUP"]]
            return replace(measured, time_ms=time_ms, samples_ms=[time_ms] * len(measured.samples_ms))

        def read(self, config):
            time_ms = times_ms[config["GROUP"]]
            return replace(self.retime(config), energy=Energy([time_ms * next(readings[config["GROUP"]])], [time_ms]))

        monkeypatch.setattr(DeviceEvaluator, "_measure", timed)
        monkeypatch.setattr(DeviceEvaluator, "read_energy", read)

    return cost


@pytest.mark.parametrize(("watts", "winner"), [([152, 160, 162], 64), ([165.5], 32)])
def test_the_fastest_wins_only_within_one_percent_however_wide_the_interval(costing, twice, watts, winner):
    costing({16: 4.0, 32: 1.0, 64: 1.2}, {16: [100], 32: [200], 64: watts})
    result = result_document(autotune.tune(twice(), objective="energy", counters="none"))
    assert result["best"]["config"] == result["energy"]["front"][-1]["config"] == {"GROUP": winner}
    assert ("too close to call" in result["energy"]["reasons"][-1]) == (winner == 64)


def test_the_frugal_one_wins_and_the_front_shows_the_fastest(costing, twice, cli):
    costing({16: 4.0, 32: 1.0, 64: 1.2}, {16: [100], 32: [200], 64: [100]})
    result = result_document(autotune.tune(space := twice(), objective="energy", counters="none"))
    assert (result["best"]["config"], result["best"]["energy_mj"]) == ({"GROUP": 64}, pytest.approx(120))
    assert result["energy"]["saving"] == pytest.approx(400 / 120)
    assert [one["config"]["GROUP"] for one in result["energy"]["front"]] == [32, 64]
    assert "0.60x (0.60 to 0.60) the energy: it draws 100 W against 200 W" in result["energy"]["reasons"][1]
    assert sorted(round(trial["energy_mj"]) for trial in cli("trials", "--json").json) == [120, 200, 400]
    again = autotune.tune(space, counters="none")
    assert (again.best, again.new_trials, again.ending.energy) == ({"GROUP": 32}, 0, None)


@pytest.mark.gpu
def test_readings_on_a_gpu_repeat(device):
    [profile] = autotune.profile("transpose", device=device, objective="energy", counters="none", sizes={"n": 8192})
    energy = profile.measurement.energy
    assert max(energy.samples_mj) < 1.05 * min(energy.samples_mj)
    assert energy.run_ms == pytest.approx(profile.measurement.time_ms, rel=0.1)
    assert 50 < energy.watts < 1000
