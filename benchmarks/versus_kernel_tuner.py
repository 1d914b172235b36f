"""Compare with Kernel Tuner on the same device, kernels and spaces. Both verify every configuration, from cold caches.

    python benchmarks/versus_kernel_tuner.py throughput [KERNEL...] [--limit 120]
    python benchmarks/versus_kernel_tuner.py wall-time|energy [KERNEL...] [--seeds 3] [--limit 120]
    python benchmarks/versus_kernel_tuner.py coverage [KERNEL...] --cuda FOLDER

The kernels are bundled ones, or with `--cuda` those of cuda_examples.py. Needs `pip install kernel_tuner`.
"""

import argparse
import collections
import contextlib
import io
import os
import random
import re
import statistics
import tempfile
import time
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
from cuda_examples import SPACES, example_space

import autotune
from autotune.config import config_key
from autotune.device.runtimes import register_runtimes
from autotune.device.selection import choose_device
from autotune.measure import Form
from autotune.measure.evaluator import DeviceEvaluator
from autotune.measure.inputs import make_inputs, reference_outputs
from autotune.space.plan import BufferArgument
from autotune.store.records import Contender
from autotune.study.energy import read_in_rounds
from autotune.study.problem import DeviceProblem, Target
from autotune.study.rounds import time_interleaved

# Kernel Tuner times one launch, and `reduction` has two.
GPU_SIZES = {"transpose": 4096, "matmul": 2048, "convolution": 4096, "black_scholes": 2**22, "wave3d": 258}
NEAR = 1.05
TIMINGS, READINGS = 20, 4


class SearchEndedError(Exception):
    """Only the searches are compared, so a study's ending is cut off."""


def run_kernel_tuner(problem, strategy, seed, objective="time", **budget):
    """Each evaluation as (seconds since the start, configuration, its time or energy)."""
    import kernel_tuner
    from kernel_tuner.observers import BenchmarkObserver

    class Clock(BenchmarkObserver):
        def get_results(self):
            return {"seconds": time.monotonic() - started}

    arguments, keys = kernel_tuner_call(problem)
    observers = [Clock(), *([energy_observer()] if objective != "time" else [])]
    random.seed(seed)
    np.random.seed(seed)
    started = time.monotonic()  # its inputs and answer are made by now, while ours are made on the clock
    with contextlib.redirect_stdout(io.StringIO()):
        results, _ = kernel_tuner.tune_kernel(
            *arguments,
            **keys,
            observers=observers,
            objective=objective,
            objective_higher_is_better=False,
            strategy=strategy,
            strategy_options=budget,
        )
    print(f"  Kernel Tuner made {len(results)} evaluations in {time.monotonic() - started:.0f} s")
    timed = {r["seconds"]: r for r in results if "seconds" in r}  # a configuration that it meets again is listed again
    return [(at, {name: r[name] for name in problem.space.parameters}, r[objective]) for at, r in timed.items()]


def energy_observer():
    from kernel_tuner.observers import nvml

    nvml.nvml.restore_defaults = lambda self: None  # it would set the power limit
    return nvml.NVMLObserver(["nvml_energy"], device=0)


def kernel_tuner_call(problem):
    import kernel_tuner

    space, device = problem.space, problem.device

    def plan(values):
        return space.plan({name: values[name] for name in space.parameters}, device)

    def groups(values):
        launch = plan(values).launches[-1]
        return tuple(items // size for items, size in zip(launch.global_size, launch.local_size, strict=True))

    def spelt_out(constraint):
        fixed = default.values | space.fixed_scope(device) | {name: name for name in space.parameters}
        return re.sub(r"[A-Za-z_][\w.]*", lambda word: str(fixed.get(word[0], word[0])), constraint)

    default = plan(problem.default)
    launch, (inputs, _) = default.launches[-1], make_inputs(space, default)
    arrays = {name: np.zeros(b.shape, b.element.dtype) for name, b in default.buffers.items()} | inputs
    values = [
        arrays[a.name] if isinstance(a, BufferArgument) else np.frombuffer(a.data, a.element.dtype)[0]
        for a in launch.passed
    ]
    # It launches one name, which a macro gives to whichever kernel a configuration chooses.
    renamed = {
        name: lambda values, name=name: "chosen" if plan(values).launches[0].kernel == name else name
        for name in re.findall(r"void (\w+)\(", space.source.text)
        if space.launches[0].kernel.names
    }
    source = space.source.write(Path(tempfile.mkdtemp()))
    head = "chosen" if renamed else launch.kernel, space.source.text, groups, values
    keys = {
        "grid_div_x": [],
        "grid_div_y": [],
        "grid_div_z": [],
        "block_size_names": [size.text for size in space.launches[0].local_size if size.text in space.parameters],
        "defines": {name: lambda values, name=name: plan(values).macros[name] for name in default.macros} | renamed,
        "compiler_options": [f"-I{source.parent / folder}" for folder in (".", *space.source.include_folders)],
        "quiet": True,
    }
    if device.backend == "cuda":
        # Its other back end on NVRTC misses a launch that fails, and then stops at the wrong result.
        os.environ["CUPY_CACHE_DIR"] = tempfile.mkdtemp()
        keys["compiler_options"] += ["--std=c++17"]
        keys |= {"lang": "cupy", "cmem_args": {b.symbol: arrays[n] for n, b in space.buffers.items() if b.symbol}}
    else:
        import pyopencl as cl

        keys |= {"lang": "OpenCL", "platform": [one.name for one in cl.get_platforms()].index(device.platform)}
    names = [getattr(argument, "name", None) for argument in launch.passed]
    if space.reference:
        answers = reference_outputs(space.reference, default, inputs, must_be_complete=True)
    else:
        after = zip(names, kernel_tuner.run_kernel(*head, dict(problem.default), **keys), strict=True)
        answers = {name: array for name, array in after if name and default.buffers[name].is_output}

    def verify(expected, results, atol):
        return space.verify.function(outputs=dict(zip(names, results, strict=True)), expected=answers)

    return (*head, {name: list(values) for name, values in space.parameters.items()}), keys | {
        "restrictions": [spelt_out(c.text) for c in space.constraints if space.parameters_behind(c.names)],
        "answer": [answers.get(name) for name in names],
        "atol": 1e-3 * max(1, *(float(np.abs(answer).max()) for answer in answers.values())),
        "verify": verify if space.verify else None,
    }


def run_autotune(problem, seed, limit_s=np.inf, whole=False, **options):
    """As for Kernel Tuner. A whole study also gives its winner, last."""
    started, search_began = time.monotonic(), []

    def progress(report):
        if report.stage == "searching" and not search_began:
            search_began.append(time.monotonic() - started)
        if search_began and not whole and (report.stage != "searching" or time.monotonic() - started > limit_s):
            raise SearchEndedError

    db = Path(tempfile.mkdtemp()) / "versus.db"
    with contextlib.suppress(SearchEndedError):
        autotune.tune(problem.space, device=problem.device, seed=seed, db=db, progress=progress, **options)
    ended, study = time.monotonic() - started, autotune.load_study(db=db)
    correct = sorted((trial for trial in study.trials if trial.measurement.ok), key=lambda trial: trial.elapsed_s)
    run = [(search_began[0] + t.elapsed_s, t.config, t.measurement.time_ms) for t in correct]
    return [*run, (ended, study.best, study.time_ms)] if whole else run


def coverage(problem, **_):
    """A whole study, and beside it a few configurations in Kernel Tuner."""
    started, db = time.monotonic(), Path(tempfile.mkdtemp()) / "versus.db"
    study = autotune.tune(problem.space, device=problem.device, trials=16, db=db)
    counts = collections.Counter(str(trial.measurement.status) for trial in study.trials)
    print(f"  autotune: {dict(counts)} in {time.monotonic() - started:.0f} s; {study.time_ms:.4g} ms")
    for trial in {t.measurement.status: t for t in study.trials if not t.measurement.ok}.values():
        print(f"    {trial.config}: {trial.measurement.reason[:200]}")
    print(f"  Kernel Tuner: {len(run_kernel_tuner(problem, 'random_sample', 0, max_fevals=2))} of 2 verified")


def throughput(problem, limit_s, **_):
    counts = (40, 400) if problem.device.kind == "gpu" else (20, 20)
    runs = {
        "Kernel Tuner": run_kernel_tuner(problem, "random_sample", 0, max_fevals=counts[0], time_limit=limit_s),
        "autotune": run_autotune(problem, 0, limit_s, trials=counts[1], strategy="random", counters="none"),
    }
    rates = {name: (len(run) - 1) / (run[-1][0] - run[0][0]) for name, run in runs.items()}
    for name, run in runs.items():
        print(f"  {name}: {rates[name]:.2f} verified configurations a second ({len(run)}), from {run[0][0]:.1f} s")
    print(f"  {rates['autotune'] / rates['Kernel Tuner']:.1f}x")


def wall_time(problem, seeds, limit_s, strategy):
    theirs = [leaders(run_kernel_tuner(problem, strategy, s, time_limit=limit_s, max_fevals=2000)) for s in seeds]
    ours = [leaders(run_autotune(problem, s, limit_s, trials=200)) for s in seeds]
    judge(theirs, ours, retimed(problem, [config for run in theirs + ours for _, config in run]), limit_s)


def energy(problem, seeds, limit_s, strategy):
    """Our leader is the fastest trial while we search, then the least reading so far, and at last the winner."""
    budget = {"time_limit": limit_s, "max_fevals": 2000}
    theirs = [leaders(run_kernel_tuner(problem, strategy, s, "nvml_energy", **budget), 1.2) for s in seeds]
    ours = [our_energy_leaders(problem, seed) for seed in seeds]
    distinct = {config_key(config): config for run in theirs + ours for _, config in run}
    with contextlib.closing(problem.evaluator()) as evaluator:
        read = read_in_rounds(evaluator, entered(evaluator, distinct), READINGS)
    for one in (one for one in read if one.measurement.ok):
        readings = np.array(one.measurement.energy.samples_mj)
        print(f"  {one.measurement.time_ms:.4g} ms, {readings.round(1)} mJ: {np.ptp(readings) / readings.mean():.1%}")
    energies_mj = {key: one.measurement.energy_mj or np.inf for key, one in zip(distinct, read, strict=True)}
    judge(theirs, ours, energies_mj, limit_s)
    print("  counting only the winner of our whole study:")
    judge(theirs, [run[-1:] for run in ours], energies_mj, limit_s)


def our_energy_leaders(problem, seed):
    started, readings, read_energy = time.monotonic(), [], DeviceEvaluator.read_energy

    def watched(evaluator, config):
        measured = read_energy(evaluator, config)
        readings.append((time.monotonic() - started, config, measured.energy_mj or np.inf))
        return measured

    with mock.patch.object(DeviceEvaluator, "read_energy", watched):
        *trials, winner = run_autotune(problem, seed, whole=True, objective="energy")
    print(f"  our search ends at {trials[-1][0]:.1f} s; readings at {[round(at, 1) for at, *_ in readings]} s")
    return [*leaders(trials, 1.2), *leaders(readings, 1.2), winner[:2]]


def judge(theirs, ours, costs, limit_s):
    least = min(costs.values())
    reached = [
        [next((at for at, config in run if costs[config_key(config)] <= NEAR * least), np.inf) for run in runs]
        for runs in (theirs, ours)
    ]
    for name, seconds, runs in zip(("Kernel Tuner", "autotune"), reached, (theirs, ours), strict=True):
        last = [costs[config_key(run[-1][1])] / least for run in runs]
        led = np.round([run[-1][0] for run in runs], 1)
        print(f"  {name}: {np.round(seconds, 1)} s; its last leader, from {led} s, over the best: {np.round(last, 2)}")
    print(f"  {verdict(*map(statistics.median, reached), limit_s)}")


def verdict(theirs_s, ours_s, limit_s):
    if ours_s == np.inf:
        return "neither gets there" if theirs_s == np.inf else "only Kernel Tuner gets there"
    return f"{theirs_s / ours_s:.1f}x sooner" if theirs_s < np.inf else f"over {limit_s / ours_s:.1f}x sooner"


def leaders(run, within=1.5):
    """Each configuration that led by the tuner's own timing and came near its best, with when it took the lead."""
    best_ms = np.minimum.accumulate([time_ms for *_, time_ms in run])
    return [
        (at, config) for (at, config, ms), best in zip(run, best_ms, strict=True) if ms == best < within * best_ms[-1]
    ]


def entered(evaluator, configs):
    evaluator.prebuild(list(configs.values()), Form.PLAIN)
    return [Contender(config, evaluator.retime(config)) for config in configs.values()]


def retimed(problem, configs):
    """The same timings judge both tuners. One alone is too noisy to tell 5% on a CPU, so their samples are pooled."""
    distinct = {config_key(config): config for config in configs}
    with contextlib.closing(problem.evaluator()) as evaluator:
        entrants = entered(evaluator, distinct)
        timings = [time_interleaved(evaluator, entrants) for _ in range(TIMINGS if problem.device.kind == "cpu" else 1)]
    return {
        key: statistics.median(sample for timed in results for sample in timed.measurement.samples_ms or [np.inf])
        for key, *results in zip(distinct, *timings, strict=True)
    }


def problem_for(kernel, device, cuda_folder):
    if cuda_folder:
        return DeviceProblem(Target(example_space(kernel, cuda_folder), device))
    return DeviceProblem(Target(kernel, device, {"n": GPU_SIZES[kernel]} if device.kind == "gpu" else None))


def main():
    measures = {"throughput": throughput, "wall-time": wall_time, "energy": energy, "coverage": coverage}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("kernels", nargs="*")
    parser.add_argument("--device")
    parser.add_argument("--cuda", metavar="FOLDER", help="holds checkouts named kernel_tuner and benchmark_hub")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--limit", type=float, default=120, help="seconds for each run")
    parser.add_argument(
        "--strategy", default="dual_annealing", help="Kernel Tuner's; the default is its best by replay"
    )
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    os.environ |= {"CUDA_CACHE_DISABLE": "1", "PYOPENCL_NO_CACHE": "1", "POCL_CACHE_DIR": tempfile.mkdtemp()}
    register_runtimes()
    device = choose_device(given.device, language="cuda" if given.cuda else "opencl")
    bundled = ["transpose"] if given.measure == "throughput" else GPU_SIZES
    for kernel in given.kernels or (SPACES if given.cuda else bundled):
        print(f"{kernel} on {device.name}", flush=True)
        try:
            problem = problem_for(kernel, device, given.cuda)
            measures[given.measure](problem, seeds=range(given.seeds), limit_s=given.limit, strategy=given.strategy)
        except Exception as error:  # either tuner may refuse a kernel
            print(f"  {type(error).__module__}.{type(error).__name__}: {str(error)[:400]}")


if __name__ == "__main__":
    main()
