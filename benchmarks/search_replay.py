"""Trials to come within 5% of the optimum, and the share of it reached, for each strategy and recording."""

import csv
from collections import defaultdict
from pathlib import Path

import numpy as np
from search_common import TRIALS, geometric_mean, parser, print_header, print_row, recordings, run

from autotune.formats.recording import Recording
from autotune.search import Strategy
from autotune.study.bench import score, shares_of_optimum

FIGURES = ["evals_to_5pct", "f25", "f50", "f100", "f200"]
HEADINGS = ["Trials to 5%", "After 25", "After 50", "After 100", "After 200"]


def shares(recording: Recording, strategy: Strategy, seeds: int, batch: int) -> np.ndarray:
    runs = (run(recording, strategy, seed, batch=batch) for seed in range(seeds))
    return np.array([shares_of_optimum(recording, trials, TRIALS) for trials in runs])


def print_figures(name: str, rows: list[list[float]]) -> None:
    trials, *reached = np.transpose(rows)
    print_row(name, f"{geometric_mean(trials):.1f}", *(f"{share.mean():.4f}" for share in reached))


def mean_curve(spaces: list[Recording], strategy: Strategy, seeds: int, batch: int) -> np.ndarray:
    """Prints the strategy's table on the way."""
    print_header(f"`{strategy}`", *HEADINGS)
    rows, curves = [], []
    for recording in spaces:
        curves.append(shares(recording, strategy, seeds, batch))
        rows.append([getattr(score(recording.name, strategy, curves[-1]), figure) for figure in FIGURES])
        print_figures(recording.name, rows[-1:])
    print_figures("All", rows)
    print()
    return np.mean(curves, axis=(0, 1))


def peers(folders: list[Path]) -> dict[str, list[list[float]]]:
    """Other tuners' figures, where a folder holds them."""
    rows = defaultdict(list)
    for path in (path for folder in folders for path in folder.glob("peers.csv")):
        for row in csv.DictReader(path.read_text().splitlines()):
            rows[row["strategy"]].append([float(row[figure]) for figure in FIGURES])
    return rows


def plot(curves: dict[Strategy, np.ndarray], spaces: int, seeds: int, path: Path) -> None:
    from matplotlib.figure import Figure

    axes = Figure(figsize=(7, 4), layout="constrained").subplots()
    for strategy, curve in curves.items():
        axes.plot(range(1, TRIALS + 1), curve, "--" if strategy is Strategy.BLIND else "-", label=strategy)
    axes.set(xscale="log", xlim=(3, TRIALS), ylim=(0.5, 1), xlabel="trials", ylabel="optimum time / best time")
    axes.set_title(f"Mean over {spaces} recorded spaces and {seeds} seeds")
    axes.set_xticks([5, 10, 25, 50, 100, 200], ["5", "10", "25", "50", "100", "200"])
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    axes.figure.savefig(path, dpi=120)


def main() -> None:
    options = parser(__doc__, seeds=30)
    options.add_argument("--strategies", nargs="+", type=Strategy, default=[Strategy.COUNTERS])
    options.add_argument("--batch", type=int, default=1, help="configurations asked for at a time")
    options.add_argument("--plot", type=Path, help="draw the mean curves in this file; needs matplotlib")
    given = options.parse_args()
    spaces = recordings(given.folders)
    curves = {strategy: mean_curve(spaces, strategy, given.seeds, given.batch) for strategy in given.strategies}
    if by_peer := peers(given.folders):
        print_header("From peers.csv", *HEADINGS)
    for name, rows in by_peer.items():
        print_figures(name, rows)
    if given.plot:
        plot(curves, len(spaces), given.seeds, given.plot)


if __name__ == "__main__":
    main()
