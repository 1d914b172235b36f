"""Tune the six bundled kernels at GPU sizes, and compare three with what the device can do, in one run.

    python benchmarks/bundled_kernels.py [--trials 150] [--db PATH] [KERNEL...]

The cuBLAS figure needs PyTorch with CUDA.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import autotune
from autotune.config import config_text

GPU_SIZES = {
    "transpose": 8192, "matmul": 2048, "reduction": 2**28, "convolution": 4096, "black_scholes": 2**24, "wave3d": 386,
}  # fmt: skip


def cublas_gflop_per_s(n: int) -> float:
    """Plain FP32 with a warm cache, which is the better case for cuBLAS."""
    import torch

    torch.backends.cuda.matmul.allow_tf32 = False
    a, b = (torch.rand(n, n, device="cuda") * 2 - 1 for _ in range(2))
    times_ms = []
    for _ in range(30):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(10):
            a @ b
        end.record()
        end.synchronize()
        times_ms.append(start.elapsed_time(end) / 10)
    return 2 * n**3 / statistics.median(times_ms) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", default=list(GPU_SIZES))
    parser.add_argument("--trials", type=int, default=150)
    parser.add_argument("--db", type=Path, default=Path(tempfile.mkdtemp()) / "bundled.db")
    arguments = parser.parse_args()
    peaks = autotune.calibrate(db=arguments.db).peaks
    yardsticks = {
        "transpose": lambda: ("a device copy", "gb_per_s", peaks["copy_gb_per_s"]),
        "reduction": lambda: ("read bandwidth", "gb_per_s", peaks["read_gb_per_s"]),
        "matmul": lambda: ("cuBLAS", "gflop_per_s", cublas_gflop_per_s(GPU_SIZES["matmul"])),
    }
    for kernel in arguments.kernels:
        started = time.monotonic()
        study = autotune.tune(
            kernel, trials=arguments.trials, sizes={"n": GPU_SIZES[kernel]}, db=arguments.db, fresh=True
        )
        failed = sum(not trial.measurement.ok for trial in study.trials)
        print(f"{kernel} on {study.device.name}: {config_text(study.best)}")
        print(f"  {study.time_ms:.4f} ms, {study.speedup:.2f}x the default")
        print(f"  {failed} trials failed; {time.monotonic() - started:.0f} s in all")
        if kernel in yardsticks:
            name, counter, goal = yardsticks[kernel]()
            reached = study.counters(study.finished.best.measurement)[counter]
            print(f"  {counter} {reached:,.0f}: {reached / goal:.1%} of {name} ({goal:,.0f})")


if __name__ == "__main__":
    main()
