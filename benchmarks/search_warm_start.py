"""What a 100-trial study on another GPU saves, and what an unrelated study costs.

Every ordered pair of recordings with the same parameters counts. Two kinds of unrelated study look relevant:
one with its times shuffled, which is noise, and one with each parameter's values swapped about, which misleads.
"""

from itertools import islice

import numpy as np
from search_common import geometric_mean, parser, print_header, print_row, recordings, run, trials_to_5pct

from autotune.formats.recording import Recording
from autotune.search import Hint, Strategy
from autotune.space.candidates import Candidates

EARLIER_TRIALS = 100


def earlier_studies(recording: Recording, seeds: int) -> list[list[Hint]]:
    """Their seeds differ from those of the studies that follow them."""
    return [list(islice(run(recording, Strategy.COUNTERS, seeds + seed), EARLIER_TRIALS)) for seed in range(seeds)]


def shuffled(study: list[Hint], candidates: Candidates, rng: np.random.Generator) -> list[Hint]:
    rows = rng.choice(candidates.rows, len(study), replace=False)
    return [Hint(candidates.config(row), hint.time_ms) for row, hint in zip(rows, study, strict=True)]


def swapped(study: list[Hint], candidates: Candidates, rng: np.random.Generator) -> list[Hint]:
    orders = [rng.permutation(len(values)) for values in candidates.parameters.values()]
    rows = ([order[at] for order, at in zip(orders, candidates.row(hint.config), strict=True)] for hint in study)
    return [Hint(candidates.config(row), hint.time_ms) for row, hint in zip(rows, study, strict=True)]


def median_trials(recording: Recording, studies: list[list[Hint]]) -> float:
    runs = (run(recording, Strategy.COUNTERS, seed, [study]) for seed, study in enumerate(studies))
    return float(np.median([trials_to_5pct(recording, trials) for trials in runs]))


def compare(target: Recording, sources: dict[str, list[list[Hint]]]) -> list[list[float]]:
    """Prints and returns the cold, warm and unrelated medians for each source."""
    studies = next(iter(sources.values()))
    cold = median_trials(target, [[] for _ in studies])
    rng = np.random.default_rng(0)
    misled = [
        median_trials(target, [spoil(study, target.candidates, rng) for study in studies])
        for spoil in (shuffled, swapped)
    ]
    rows = {name: [cold, median_trials(target, source), *misled] for name, source in sources.items()}
    for name, medians in rows.items():
        print_medians(f"{name} to {target.name}", medians)
    return list(rows.values())


def print_medians(name: str, medians: list[float]) -> None:
    cold, warm, *misled = medians
    costs = (f"{trials:.1f} ({trials / cold - 1:+.0%})" for trials in misled)
    print_row(name, f"{cold:.1f}", f"{warm:.1f}", f"{cold / warm:.2f}x", *costs)


def is_sibling(one: Recording, other: Recording) -> bool:
    return one is not other and one.candidates.parameters.keys() == other.candidates.parameters.keys()


def main() -> None:
    given = parser(__doc__, seeds=20).parse_args()
    everything = recordings(given.folders)
    spaces = [one for one in everything if any(is_sibling(one, other) for other in everything)]
    studies = {recording.name: earlier_studies(recording, given.seeds) for recording in spaces}
    print_header("Pair", "Cold", "Warm", "Gain", "Shuffled", "Swapped")
    rows = []
    for target in spaces:
        rows += compare(target, {other.name: studies[other.name] for other in spaces if is_sibling(target, other)})
    print_medians("Geometric mean", [geometric_mean(column) for column in zip(*rows, strict=True)])


if __name__ == "__main__":
    main()
