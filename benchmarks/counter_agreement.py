"""Compare traced counters with NVIDIA's hardware counters, over random configurations of the bundled kernels.

python benchmarks/counter_agreement.py [KERNEL...] [--configurations 20] [--alone] [--raw FILE.json]
"""

import argparse
import contextlib
import json
import statistics
import time
from pathlib import Path

import numpy as np

from autotune.calibration.known_answers import FETCHES, ITEMS, check_sources
from autotune.device.selection import choose_device
from autotune.study.problem import DeviceProblem, Target

SIZES = {
    "transpose": 2048,
    "matmul": 1024,
    "reduction": 2**22,
    "convolution": 2048,
    "black_scholes": 2**21,
    "wave3d": 130,
}
COMPARED = ("global_load_sectors", "global_store_sectors", "local_passes", "bank_conflicts")
# Hardware also counts clashes with other traffic, so a kernel with no conflict of its own reads as a few.
REAL_CONFLICTS = 0.05


def readings(kernel, device, count, alone):
    problem = DeviceProblem(Target(kernel, device, {"n": SIZES[kernel]}))
    rows = np.random.default_rng(0).choice(problem.candidates.rows, count, replace=False)
    configs = list(map(problem.candidates.config, rows))
    with contextlib.closing(problem.evaluator()) as evaluator:
        if alone:
            measured = list(map(evaluator.retime, configs))
        else:
            measured = [future.result() for future in [evaluator.submit(config) for config in configs]]
        evaluator.count([problem.default], "nvidia")  # opens CUPTI and mirrors the buffers
        for config in [config for config, measurement in zip(configs, measured, strict=True) if measurement.ok]:
            row = {"kernel": kernel, "config": config}
            for source in ("nvidia", "trace"):
                started = time.perf_counter()
                [reading] = evaluator.count([config], source)
                row[source] = {"seconds": time.perf_counter() - started, "note": reading.note, **reading.counters}
            yield row


def errors(rows, counter):
    pairs = [(row["trace"], row["nvidia"]) for row in rows if counter in row["trace"] and counter in row["nvidia"]]
    if counter == "local_passes":
        pairs = [(traced, counted) for traced, counted in pairs if traced[counter]]
    if counter == "bank_conflicts":
        pairs = [pair for pair in pairs if pair[0]["local_passes"]]
        pairs = [pair for pair in pairs if any(side[counter] > REAL_CONFLICTS * side["local_passes"] for side in pair)]
    return [abs(traced[counter] - counted[counter]) / max(counted[counter], 1) for traced, counted in pairs]


def report(name, rows):
    cells = [
        f"{statistics.median(e):.1%} of {len(e)}" if (e := errors(rows, counter)) else "none" for counter in COMPARED
    ]
    cells += [f"{statistics.median(row[source]['seconds'] for row in rows):.3f} s" for source in ("nvidia", "trace")]
    print(" | ".join([name, *cells]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--configurations", type=int, default=20)
    parser.add_argument("kernels", nargs="*", default=list(SIZES))
    parser.add_argument("--alone", action="store_true", help="start no compiling workers, which slow each pass")
    parser.add_argument("--raw", type=Path)
    arguments = parser.parse_args()
    device, everything = choose_device(None), []
    print(f"{device.name}: median error of the trace, and median cost of a reading")
    print(" | ".join(["kernel", *COMPARED, "hardware", "trace"]))
    for kernel in arguments.kernels:
        rows = list(readings(kernel, device, arguments.configurations, arguments.alone))
        report(kernel, rows)
        everything += rows
        if arguments.raw:
            arguments.raw.write_text(json.dumps(everything))
    report("all", everything)
    [read] = [
        check.value
        for check in check_sources(device, ["nvidia"])["nvidia"].checks
        if check.counter == "dram_read_bytes"
    ]
    print(f"DRAM bytes read by the known-answer kernel: {read / (4 * ITEMS * FETCHES) - 1:+.2%} off")


if __name__ == "__main__":
    main()
