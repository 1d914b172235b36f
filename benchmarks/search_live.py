"""The search on whole spaces of rewrites on a real device, with each kernel's family left out of the prior.

    python benchmarks/search_live.py spaces/*.toml --label H100 --models /tmp/priors --jobs 16

No one knows the optimum of such a space. The best stands in for it, of all that the strategies find and of the fastest
in the kernel's recording. A run that never comes within 5% counts as twice its trials.
"""

import statistics
from pathlib import Path

import numpy as np
from held_out import TRAINING, models_without
from in_turn import for_each_kernel, parser
from openings import openings
from record_rewrites import write
from search_common import print_header, print_row

from autotune.formats.csv import read_recording
from autotune.prior.advice import advice
from autotune.prior.model import RewritePrior
from autotune.search import Strategy
from autotune.search.search import Search


def times_ms(kernel, strategy, trials, prior=None, firsts=()):
    problem, found = kernel.problem, []
    search, firsts = Search(problem.candidates, strategy, 0, problem.default, (), prior), [problem.default, *firsts]
    while len(found) < trials and (configs := [firsts.pop(0)] if firsts else search.ask()):
        found.append(kernel.time_ms(configs[0]) or np.inf)
        search.tell(configs[0], kernel.time_ms(configs[0]), {})
    return found


def compare(kernel, given):
    problem, shipped = kernel.problem, kernel.problem.prior(kernel.as_written, kernel.peaks, True)
    parts = shipped.baseline, problem.candidates, problem.default, shipped.names
    counted, blind = (RewritePrior(*parts, on, models_without(kernel.name, 0, given.models)) for on in (True, False))
    runs = {
        "`counters`": times_ms(kernel, Strategy.COUNTERS, given.trials, counted),
        "`blind`": times_ms(kernel, Strategy.BLIND, given.trials, blind),
        "fixed openings, no prior": times_ms(kernel, Strategy.COUNTERS, given.trials, None, openings(problem)),
        "`tpe`": times_ms(kernel, Strategy.TPE, given.trials),
    }
    for path in TRAINING.glob(f"{kernel.name}-{given.label}.csv.gz"):
        recording = read_recording(path)
        for config in map(recording.candidates.config, recording.candidates.rows[np.argsort(recording.times_ms)[:3]]):
            if config in problem.candidates:
                kernel.time_ms(config)
    first = next(iter(advice(counted)), None)
    gain = first and kernel.as_written.time_ms / (kernel.time_ms(first.config) or np.inf)
    best_ms = kernel.fastest()[0][1].time_ms
    shares = {name: np.maximum.accumulate(best_ms / np.array(run)) for name, run in runs.items()}
    trials = {name: next(iter(np.flatnonzero(s >= 1 / 1.05) + 1), 2 * given.trials) for name, s in shares.items()}
    told = f"{first.rewrite} {first.gain:.2f}x, measured {gain:.2f}x" if first else "no advice"
    print(f"{kernel.name}: {kernel.as_written.time_ms / best_ms:.2f}x;", *trials.values(), told, flush=True)
    if given.output:
        write(kernel, given.output, given.label)
    return trials, shares, first and abs(first.gain / max(gain, 1e-9) - 1)


def main():
    options = parser(__doc__)
    options.add_argument("--label", required=True, help="the device, as the recordings' names have it")
    options.add_argument("--models", type=Path, required=True, help="a folder to keep the priors in")
    options.add_argument("--trials", type=int, default=50)
    options.add_argument("--output", type=Path, help="a folder for recordings of all that was measured")
    results = for_each_kernel(compare, options.parse_args())
    print_header(f"{len(results)} kernels", "Trials", "Got there", "After 3", "After 10", "At the end")
    for name in results[0][0]:
        shares = [[s[name][min(n, len(s[name])) - 1] for n in (3, 10, 10**6)] for _, s, _ in results]
        trials = statistics.geometric_mean(trials[name] for trials, _, _ in results)
        arrived = np.mean([row[-1] >= 1 / 1.05 for row in shares])
        print_row(name, f"{trials:.1f}", f"{arrived:.0%}", *(f"{share:.3f}" for share in np.mean(shares, axis=0)))
    errors = [error for _, _, error in results if error is not None]
    print(f"\nThe first advice, for {len(errors)} kernels: a median error of {np.median(errors):.1%}")


if __name__ == "__main__":
    main()
