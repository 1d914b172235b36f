"""How well the time model, fitted on 40 random trials, predicts the rest of a recording from its work counts."""

import numpy as np
from search_common import parser, print_header, print_row, recordings

from autotune.counters.catalogue import work_counts
from autotune.formats.recording import Recording, recorded_counters
from autotune.search.time_model import fit_time_model

FITTED_TRIALS = 40


def table(recording: Recording) -> tuple[np.ndarray, np.ndarray]:
    """The work counts that most timed rows have, and the times of the rows that have them all."""
    rows = [recording.lookup(recording.candidates.config(row)) for row in recording.candidates.rows]
    timed = [(work_counts(recorded_counters(columns)), time_ms) for _, time_ms, columns in rows if time_ms]
    names = sorted({name for work, _ in timed for name in work})
    work = np.array([[counts.get(name, np.nan) for name in names] for counts, _ in timed])
    work = work[:, np.isnan(work).mean(axis=0) < 0.5]
    whole = ~np.isnan(work).any(axis=1)
    return work[whole], np.array([time_ms for _, time_ms in timed])[whole]


def median_error(work: np.ndarray, times_ms: np.ndarray, seed: int) -> float:
    fitted, rest = np.split(np.random.default_rng(seed).permutation(len(work)), [FITTED_TRIALS])
    predicted_ms = fit_time_model(work[fitted], times_ms[fitted]).predict_ms(work[rest])
    return float(np.median(np.abs(predicted_ms / times_ms[rest] - 1)))


def main() -> None:
    given = parser(__doc__, seeds=30).parse_args()
    print_header("Space", "Work counts", "Median error", "Worst seed")
    for recording in recordings(given.folders):
        work, times_ms = table(recording)
        if work.shape[1] and len(work) > FITTED_TRIALS:
            errors = [median_error(work, times_ms, seed) for seed in range(given.seeds)]
            print_row(recording.name, work.shape[1], f"{np.median(errors):.1%}", f"{max(errors):.1%}")


if __name__ == "__main__":
    main()
