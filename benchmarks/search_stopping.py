"""Where a search with no budget stops: the trials it spends, and the share of the optimum it has by then."""

import numpy as np
from search_common import parser, print_header, print_row, recordings

from autotune.formats.recording import Recording
from autotune.search import Strategy
from autotune.study.bench import NEAR_OPTIMUM, replay, search_of


def stop(recording: Recording, strategy: Strategy, seed: int) -> tuple[int, float]:
    search, times_ms = search_of(recording, strategy, seed), []
    for trial in replay(recording, search):
        times_ms.append(trial.time_ms or np.inf)
        if search.converged():
            break
    assert recording.optimum_ms is not None
    return len(times_ms), recording.optimum_ms / min(times_ms)


def print_stops(name: str, stops: list[tuple[int, float]]) -> None:
    trials, shares = np.transpose(stops)
    print_row(name, f"{trials.mean():.0f}", f"{shares.mean():.3f}", f"{np.mean(shares >= 1 / NEAR_OPTIMUM):.0%}")


def main() -> None:
    options = parser(__doc__, seeds=10)
    options.add_argument("--strategy", type=Strategy, default=Strategy.COUNTERS)
    given = options.parse_args()
    print_header("Space", "Trials", "Share of optimum", "Runs within 5%")
    stops = []
    for recording in recordings(given.folders):
        stops += [stop(recording, given.strategy, seed) for seed in range(given.seeds)]
        print_stops(recording.name, stops[-given.seeds :])
    print_stops("All", stops)


if __name__ == "__main__":
    main()
