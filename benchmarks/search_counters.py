"""What counters add: `counters` against `blind` on every recording that has any, and which kind does it."""

from dataclasses import replace
from itertools import islice

import numpy as np
from scipy.stats import mannwhitneyu
from search_common import geometric_mean, parser, print_header, print_row, recordings, run, trials_to_5pct

from autotune.formats.recording import Recording
from autotune.search import Strategy
from autotune.space.candidates import nothing_known


def has_counters(recording: Recording) -> bool:
    return any(trial.counters for trial in islice(run(recording, Strategy.EXHAUSTIVE, 0), 50))


def trials(recording: Recording, strategy: Strategy, seeds: int) -> list[int]:
    return [trials_to_5pct(recording, run(recording, strategy, seed)) for seed in range(seeds)]


def compare(recording: Recording, seeds: int) -> list[float]:
    """Prints the recording's row, and returns its medians."""
    no_geometry = replace(recording, candidates=replace(recording.candidates, known=nothing_known))
    blind, counters = trials(recording, Strategy.BLIND, seeds), trials(recording, Strategy.COUNTERS, seeds)
    has_geometry = recording.candidates.known(recording.candidates.rows[:1])
    measured_only = trials(no_geometry, Strategy.COUNTERS, seeds) if has_geometry else counters
    medians = [float(np.median(runs)) for runs in (blind, measured_only, counters)]
    chance = mannwhitneyu(blind, counters).pvalue
    print_row(recording.name, *medians, f"{medians[0] / medians[2]:.2f}x", f"{chance:.2g}")
    return medians


def main() -> None:
    given = parser(__doc__, seeds=30).parse_args()
    print_header("Space", "`blind`", "No launch geometry", "`counters`", "Gain", "p (Mann-Whitney)")
    rows = [compare(recording, given.seeds) for recording in recordings(given.folders) if has_counters(recording)]
    means = [geometric_mean(column) for column in zip(*rows, strict=True)]
    print_row("Geometric mean", *(f"{mean:.1f}" for mean in means), f"{means[0] / means[2]:.2f}x", "")


if __name__ == "__main__":
    main()
