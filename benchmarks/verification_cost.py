"""The time that a default study spends checking configurations beyond the space's own inputs.

    python benchmarks/verification_cost.py [--trials N] [KERNEL...]

It adds up all the time that the tuner waits for those checks. On a GPU the kernels run at their GPU sizes.
"""

import argparse
import tempfile
import time
from collections import Counter
from pathlib import Path

from bundled_kernels import GPU_SIZES

import autotune
from autotune.device.selection import choose_device
from autotune.measure.evaluator import DeviceEvaluator
from autotune.measure.further_inputs import FurtherInputs
from autotune.study.verifier import Verifier

spent_s = Counter()


def add_up(owner, name, label):
    method = getattr(owner, name)

    def timed(*arguments):
        started = time.perf_counter()
        try:
            return method(*arguments)
        finally:
            spent_s[label(*arguments)] += time.perf_counter() - started

    setattr(owner, name, timed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", default=list(GPU_SIZES))
    parser.add_argument("--trials", type=int)
    arguments, device = parser.parse_args(), choose_device(None)
    add_up(FurtherInputs, "lack_of_proof", lambda _: "proof")
    add_up(FurtherInputs, "faults", lambda _, plans, depth: depth.name.lower())
    add_up(Verifier, "_findings", lambda *_: "races")
    add_up(DeviceEvaluator, "_note_files", lambda _: "files")
    with tempfile.TemporaryDirectory() as folder:
        autotune.calibrate(device, db=(db := Path(folder) / "cost.db"), quick=True)
        for kernel in arguments.kernels:
            spent_s.clear()
            sizes, started = {"n": GPU_SIZES[kernel]} if device.kind == "gpu" else None, time.perf_counter()
            study = autotune.tune(kernel, trials=arguments.trials, sizes=sizes, device=device, db=db, fresh=True)
            whole_s, checks_s = time.perf_counter() - started, spent_s.total()
            parts = ", ".join(f"{label} {seconds:.2f}" for label, seconds in spent_s.items() if seconds >= 0.005)
            failed = sum(not trial.measurement.ok for trial in study.trials)
            print(
                f"{kernel} on {device.name}: {checks_s:.2f} s of {whole_s:.1f} s, {checks_s / whole_s:.1%} ({parts});"
            )
            print(f"  {len(study.trials)} trials, {failed} failed", flush=True)


if __name__ == "__main__":
    main()
