"""Processor time for a proposal as a study grows: on the largest recording, and on the largest with work counts."""

import time
from itertools import islice

import numpy as np
from search_common import has_work_counts, parser, print_header, print_row, recordings, run

from autotune.formats.recording import Recording
from autotune.search import Strategy
from autotune.search.search import Search
from autotune.study.bench import replay

ROUNDS = 10


def round_ms(recording: Recording, told: int, batch: int, seed: int) -> float:
    """The mean for asking and telling one batch, refits included, in a study resumed from random trials."""
    search = Search(recording.candidates, Strategy.COUNTERS, seed, recording.default)
    for trial in islice(run(recording, Strategy.RANDOM, seed), told):
        search.tell(trial.config, trial.time_ms, trial.counters)
    started = time.process_time()
    done = len(list(islice(replay(recording, search, batch), ROUNDS * batch)))
    return 1000 * (time.process_time() - started) * batch / done


def main() -> None:
    given = parser(__doc__, seeds=3).parse_args()
    spaces = sorted(recordings(given.folders), key=lambda recording: -recording.candidates.count)
    print_header("Space", "Configurations", "Trials told", "One proposal, ms", "A batch of 16, ms")
    for recording in [spaces[0], *islice(filter(has_work_counts, spaces), 1)]:
        for told in (told for told in (100, 500, 5000) if told < recording.candidates.count):
            costs = [[round_ms(recording, told, batch, seed) for seed in range(given.seeds)] for batch in (1, 16)]
            print_row(recording.name, recording.candidates.count, told, *(f"{np.median(ms):.0f}" for ms in costs))


if __name__ == "__main__":
    main()
