"""Record a sample of each space's rewrites, for the search's prior to learn from and to be scored on.

    python benchmarks/record_rewrites.py spaces/*.toml --output studies/rewrites --label H100 --jobs 16

A space has up to millions of configurations, so a recording holds a sample that owes nothing to the prior: the kernel
as written, some fixed combinations, random ones, and last, random moves from the fastest so far.

With `--searched`, it holds what a prior that has not seen the kernel's family would try and advise. That shows where
the prior is wrong, so it is good for training and unfit for scoring.
"""

import gzip
import itertools
import time
from pathlib import Path

import numpy as np
from held_out import models_without
from in_turn import for_each_kernel, parser
from openings import openings

from autotune.config import config_key
from autotune.counters.catalogue import search_counters
from autotune.counters.derived import counters
from autotune.formats.csv import recording_text
from autotune.formats.recording import RecordedTrial
from autotune.prior.advice import advice, offers
from autotune.prior.model import RewritePrior
from autotune.prior.recorded import baseline_columns
from autotune.rewritten import REWRITES, rewrite_of
from autotune.search import Strategy
from autotune.search.search import Search

CLIMBING = 0.35  # of the sample
LEADERS = 8


def drawn(problem, rng):
    """Any set of rewrites is about as likely as another. Uniform draws would nearly all use every rewrite."""
    candidates = problem.candidates
    moved = candidates.rows != candidates.row(problem.default)
    bits = [1 << REWRITES.index(rewrite_of(name, REWRITES)) for name in candidates.parameters]
    _, which, counts = np.unique(np.bitwise_or.reduce(moved * bits, axis=1), return_inverse=True, return_counts=True)
    is_tiny = (problem.device.kind == "gpu") & (candidates.known(candidates.rows).get("group_size", 64) < 32)
    odds = counts[which] ** -0.8 * np.where(is_tiny, 0.2, 1)
    return map(candidates.config, candidates.rows[np.argsort(rng.exponential(size=len(odds)) / odds)])


def climbed(candidates, leaders, rng):
    """A move of one or two parameters from one of them."""
    config = dict(leaders[int(len(leaders) * rng.random() ** 2)][0])
    for name in rng.choice(list(config), rng.integers(1, 3)):
        values = candidates.parameters[name]
        config[name] = values[
            np.clip(values.index(config[name]) + rng.choice([-1, 1, -1, 1, -2, 2]), 0, len(values) - 1)
        ]
    return config


def sample(kernel, given):
    started, rng, candidates = time.monotonic(), np.random.default_rng(0), kernel.problem.candidates
    fixed = openings(kernel.problem)
    source = itertools.chain(fixed, drawn(kernel.problem, rng))
    while True:
        leaders, count = kernel.fastest()[:LEADERS], len(kernel.measured)
        is_idle = count > 60 and kernel.as_written.time_ms < 1.1 * leaders[0][1].time_ms
        done = max(count / given.configs * (3 if is_idle else 1), (time.monotonic() - started) / given.seconds)
        moves = (climbed(candidates, leaders, rng) for _ in range(100 * (done > 1 - CLIMBING and count > len(fixed))))
        fresh = (c for c in itertools.chain(moves, source) if config_key(c) not in kernel.measured and c in candidates)
        if done >= 1 or not (config := next(fresh, None)):
            return
        kernel.time_ms(config)


def search(kernel, given):
    problem, shipped = kernel.problem, kernel.problem.prior(kernel.as_written, kernel.peaks, True)
    models = models_without(kernel.name, 0, given.searched)
    prior = RewritePrior(shipped.baseline, problem.candidates, problem.default, shipped.names, True, models)
    for start in [problem.default, *(one.config for one in advice(prior)[:2])]:
        for _, row, _ in offers(prior, problem.candidates.row(start), REWRITES):
            kernel.time_ms(problem.candidates.config(row))
    started, searching = time.monotonic(), Search(problem.candidates, Strategy.COUNTERS, 1, problem.default, (), prior)
    batch = searching.ask()
    while batch and len(kernel.measured) < given.configs and time.monotonic() - started < given.seconds:
        for config in batch:
            searching.tell(config, kernel.time_ms(config), {})
        batch = searching.ask(8)


def write(kernel, folder, label):
    baseline = kernel.problem.prior(kernel.as_written, kernel.peaks, True).baseline
    trials = []
    for config, measured in kernel.measured.values():
        known = counters(measured, kernel.device)
        shape = {name: known[name] for name in ("group_size", "group_width") if name in known}
        trials.append(RecordedTrial(config, measured.status, measured.time_ms, search_counters(known) | shape))
    trials[0].counters.update(baseline_columns(baseline))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{kernel.name}-{label}.csv.gz").write_bytes(gzip.compress(recording_text(trials).encode(), mtime=0))


def record(kernel, given):
    (search if given.searched else sample)(kernel, given)
    if kernel.device.is_nvidia and not given.searched:  # for a replay to read a leader's counters
        fastest = [config for config, _ in kernel.fastest()]
        kernel.count([*fastest[:8], *fastest[8:56:4]], "nvidia")
    write(kernel, given.output, given.label)
    gain = kernel.as_written.time_ms / kernel.fastest()[0][1].time_ms
    print(f"{kernel.name}: {len(kernel.measured)} of {kernel.problem.candidates.count}, {gain:.2f}x", flush=True)


def main():
    options = parser(__doc__)
    options.add_argument("--output", type=Path, required=True)
    options.add_argument("--label", required=True, help="the device, for the files' names")
    options.add_argument("--configs", type=int, default=330, help="the most for one kernel")
    options.add_argument("--seconds", type=float, default=80, help="likewise")
    options.add_argument("--searched", type=Path, metavar="DIR", help="a folder to keep the priors in")
    for_each_kernel(record, options.parse_args())


if __name__ == "__main__":
    main()
