"""Compare with Kernel Tuner on the same device, kernels and spaces. Both verify every configuration, from cold caches.

    python benchmarks/versus_kernel_tuner.py throughput
    python benchmarks/versus_kernel_tuner.py wall-time [KERNEL...] [--seeds 3] [--limit 120]

Needs `pip install kernel_tuner`.
"""

import argparse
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

import numpy as np

import autotune
from autotune.config import config_key
from autotune.device.runtimes import register_runtimes
from autotune.device.selection import choose_device
from autotune.measure.inputs import make_inputs, reference_outputs
from autotune.space.plan import BufferArgument
from autotune.store.records import Contender
from autotune.study.problem import DeviceProblem, Target
from autotune.study.rounds import time_interleaved

# Kernel Tuner times one launch, and `reduction` has two.
GPU_SIZES = {"transpose": 4096, "matmul": 2048, "convolution": 4096, "black_scholes": 2**22, "wave3d": 258}
NEAR = 1.05
TIMINGS = 20


class SearchEndedError(Exception):
    """Only the searches are compared, so a study's ending is cut off."""


def run_kernel_tuner(problem, strategy, seed, **budget):
    """Each evaluation as (seconds since the start, configuration, its time)."""
    import kernel_tuner
    import pyopencl as cl
    from kernel_tuner.observers import BenchmarkObserver

    space, device = problem.space, problem.device
    started = time.monotonic()

    class Clock(BenchmarkObserver):
        def get_results(self):
            return {"seconds": time.monotonic() - started}

    def plan(values):
        return space.plan({name: values[name] for name in space.parameters}, device)

    def groups(values):
        [launch] = plan(values).launches
        return tuple(items // size for items, size in zip(launch.global_size, launch.local_size, strict=True))

    def spelt_out(constraint):
        fixed = default.values | space.fixed_scope(device) | {name: name for name in space.parameters}
        return re.sub(r"[A-Za-z_][\w.]*", lambda word: str(fixed.get(word[0], word[0])), constraint)

    default = plan(problem.default)
    inputs, _ = make_inputs(space, default)
    answers = reference_outputs(space.reference, default, inputs, must_be_complete=True)
    arrays = {name: np.zeros_like(answer) for name, answer in answers.items()} | inputs
    given = default.launches[0].arguments
    # It launches one name, which a macro gives to whichever kernel a configuration chooses.
    renamed = {
        name: lambda values, name=name: "chosen" if plan(values).launches[0].kernel == name else name
        for name in re.findall(r"void (\w+)\(", space.source.text)
        if space.launches[0].kernel.names
    }
    source = space.source.write(Path(tempfile.mkdtemp()))
    random.seed(seed)
    np.random.seed(seed)
    with contextlib.redirect_stdout(io.StringIO()):
        results, _ = kernel_tuner.tune_kernel(
            "chosen" if renamed else default.launches[0].kernel,
            space.source.text,
            groups,
            [
                arrays[a.name] if isinstance(a, BufferArgument) else np.frombuffer(a.data, a.element.dtype)[0]
                for a in given
            ],
            {name: list(values) for name, values in space.parameters.items()},
            grid_div_x=[],
            grid_div_y=[],
            grid_div_z=[],
            block_size_names=[size.text for size in space.launches[0].local_size if size.text in space.parameters],
            restrictions=[spelt_out(c.text) for c in space.constraints if space.parameters_behind(c.names)],
            defines={name: lambda values, name=name: plan(values).macros[name] for name in default.macros} | renamed,
            answer=[answers.get(a.name) if isinstance(a, BufferArgument) else None for a in given],
            atol=1e-3,
            lang="OpenCL",
            platform=[platform.name for platform in cl.get_platforms()].index(device.platform),
            compiler_options=[f"-I{source.parent}"],
            observers=[Clock()],
            strategy=strategy,
            strategy_options=budget,
            quiet=True,
        )
    timed = [result for result in results if "seconds" in result]
    return [(r["seconds"], {name: r[name] for name in space.parameters}, r["time"]) for r in timed]


def run_autotune(problem, seed, limit_s=np.inf, **options):
    started, search_began = time.monotonic(), []

    def progress(report):
        if report.stage == "searching" and not search_began:
            search_began.append(time.monotonic() - started)
        if search_began and (report.stage != "searching" or time.monotonic() - started > limit_s):
            raise SearchEndedError

    db = Path(tempfile.mkdtemp()) / "versus.db"
    with contextlib.suppress(SearchEndedError):
        autotune.tune(problem.space, device=problem.device, seed=seed, db=db, progress=progress, **options)
    correct = [trial for trial in autotune.load_study(db=db).trials if trial.measurement.ok]
    correct.sort(key=lambda trial: trial.elapsed_s)
    return [(search_began[0] + t.elapsed_s, t.config, t.measurement.time_ms) for t in correct]


def throughput(device):
    problem = problem_for("transpose", device)
    counts = (40, 400) if device.kind == "gpu" else (20, 20)
    runs = {
        "Kernel Tuner": run_kernel_tuner(problem, "random_sample", 0, max_fevals=counts[0]),
        "autotune": run_autotune(problem, 0, trials=counts[1], strategy="random", counters="none"),
    }
    rates = {name: (len(run) - 1) / (run[-1][0] - run[0][0]) for name, run in runs.items()}
    for name, run in runs.items():
        print(f"{name}: {rates[name]:.1f} verified configurations a second, after {run[0][0]:.1f} s to the first")
    print(f"{rates['autotune'] / rates['Kernel Tuner']:.1f}x")


def wall_time(device, kernels, seeds, limit_s, strategy):
    for kernel in kernels:
        problem = problem_for(kernel, device)
        theirs = [
            leaders(run_kernel_tuner(problem, strategy, s, time_limit=limit_s, max_fevals=2000)) for s in range(seeds)
        ]
        ours = [leaders(run_autotune(problem, s, limit_s, trials=200)) for s in range(seeds)]
        times_ms = retimed(problem, [config for run in theirs + ours for _, config in run])
        goal_ms = NEAR * min(times_ms.values())
        reached = [
            [next((at for at, config in run if times_ms[config_key(config)] <= goal_ms), np.inf) for run in runs]
            for runs in (theirs, ours)
        ]
        print(f"{kernel}: {verdict(*map(statistics.median, reached), limit_s)}")
        for name, seconds, runs in zip(("Kernel Tuner", "autotune"), reached, (theirs, ours), strict=True):
            last = [times_ms[config_key(run[-1][1])] * NEAR / goal_ms for run in runs]
            print(f"  {name}: {np.round(seconds, 1)} s; its last leader over the best known: {np.round(last, 2)}")


def verdict(theirs_s, ours_s, limit_s):
    if ours_s == np.inf:
        return "neither gets there" if theirs_s == np.inf else "only Kernel Tuner gets there"
    return f"{theirs_s / ours_s:.1f}x sooner" if theirs_s < np.inf else f"over {limit_s / ours_s:.1f}x sooner"


def leaders(run):
    """Each configuration that led by the tuner's own timing and came near its best, with when it took the lead."""
    best_ms = np.minimum.accumulate([time_ms for *_, time_ms in run])
    return [(at, config) for (at, config, ms), best in zip(run, best_ms, strict=True) if ms == best < 1.5 * best_ms[-1]]


def retimed(problem, configs):
    """The same timings judge both tuners. One alone is too noisy to tell 5% on a CPU, so their samples are pooled."""
    distinct = {config_key(config): config for config in configs}
    with contextlib.closing(problem.evaluator()) as evaluator:
        entrants = [Contender(config, evaluator.retime(config)) for config in distinct.values()]
        timings = [time_interleaved(evaluator, entrants) for _ in range(TIMINGS if problem.device.kind == "cpu" else 1)]
    return {
        key: statistics.median(sample for timed in results for sample in timed.measurement.samples_ms or [np.inf])
        for key, *results in zip(distinct, *timings, strict=True)
    }


def problem_for(kernel, device):
    return DeviceProblem(Target(kernel, device, {"n": GPU_SIZES[kernel]} if device.kind == "gpu" else None))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["throughput", "wall-time"])
    parser.add_argument("kernels", nargs="*", default=list(GPU_SIZES))
    parser.add_argument("--device")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--limit", type=float, default=120, help="seconds for each run")
    parser.add_argument(
        "--strategy", default="dual_annealing", help="Kernel Tuner's; the default is its best by replay"
    )
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    os.environ |= {"CUDA_CACHE_DISABLE": "1", "PYOPENCL_NO_CACHE": "1", "POCL_CACHE_DIR": tempfile.mkdtemp()}
    register_runtimes()
    device = choose_device(arguments.device)
    print(device.name)
    if arguments.measure == "throughput":
        throughput(device)
    else:
        wall_time(device, arguments.kernels, arguments.seeds, arguments.limit, arguments.strategy)


if __name__ == "__main__":
    main()
