"""Does the explanation name a known cause first? Each pair of kernels is explained from its two configurations alone.

    python benchmarks/known_causes.py PAIRS.toml [--device D] [--only TEXT] [--save FILE | --load FILE] [--times]

Each table of PAIRS.toml is a space with one parameter, SLOW, and with the `cause` of what SLOW=1 loses. Its kernel is
in the .cl file of the same name, under `#ifdef PAIR_<table>`. On a CPU, `cpu_sizes` and `cpu_cause` take over. With
--load, saved measurements are explained again and no device is needed. --times only checks and times the pairs.
"""

import argparse
import contextlib
import re
import tempfile
import tomllib
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

import autotune
from autotune.counters import Coverage
from autotune.device.selection import choose_device
from autotune.explain.explanation import explain
from autotune.measure.samples import Verdict
from autotune.store import Store
from autotune.store.records import Comparison, Ending, Recipe, Settings, Study
from autotune.study.comparator import comparator_for
from autotune.study.problem import DeviceProblem, Target
from autotune.workers.pool import worker_pool

MEASURABLY = 1.1


@dataclass
class Pair:
    name: str
    cause: str | None  # None if the two should take the same time
    study: Study  # with no trials
    comparison: Comparison


def space(path, name, table, device):
    given = {key: value for key, value in table.items() if key not in ("cause", "cpu_cause", "story", "cpu_sizes")}
    given["sizes"] = table.get("sizes", {}) | (table.get("cpu_sizes", {}) if device.kind == "cpu" else {})
    given["defines"] = table.get("defines", {}) | {f"PAIR_{name}": 1}
    return autotune.define_space(name, source=path.with_suffix(".cl"), parameters={"SLOW": [1, 0]}, **given)


def measured(name, cause, problem, store, coverage):
    with contextlib.closing(problem.evaluator()) as evaluator:
        settings = Settings("none", 0, problem.timeouts_s)
        study = store.create(None, problem.identity, problem.device, problem.description, settings)
        comparator = comparator_for(problem, evaluator, store, study, coverage)
        comparison = comparator.counted(comparator.compare({"SLOW": 0}, {"SLOW": 1}))
        return Pair(name, cause, store.study(study), comparison)


def measure(path, device, only, coverage):
    tables = {name: table for name, table in tomllib.loads(path.read_text()).items() if re.search(only, name)}
    with tempfile.TemporaryDirectory() as folder, Store(Path(folder, "db"), writable=True) as store, worker_pool():
        for name, table in tables.items():
            try:
                problem = DeviceProblem(Target(space(path, name, table, device), device))
                cause = table.get("cpu_cause" if device.kind == "cpu" and "cpu_cause" in table else "cause")
                yield measured(name, cause, problem, store, coverage)
            except autotune.AutotuneError as error:
                print(f"{name}: {error}", flush=True)


def explained(pair, left_out):
    def reduced(contender):
        readings = {name: reading for name, reading in contender.measurement.readings.items() if name not in left_out}
        return replace(contender, measurement=replace(contender.measurement, readings=readings))

    best, other = reduced(pair.comparison.best), reduced(pair.comparison.other)
    if pair.cause is None and other.measurement.time_ms < best.measurement.time_ms:
        best, other = other, best
    moves = [replace(move, contender=other) for move in pair.comparison.moves]
    return explain(replace(pair.study, ending=Ending("", best, other, moves, [], [], Recipe({}, []))))


def report(pairs, title, left_out):
    print(f"\n{title}")
    outcomes = []
    for pair in pairs:
        explanation = explained(pair, left_out)
        first, speedup = next(iter(explanation.causes), None), explanation.speedup
        if not pair.cause:
            outcomes.append("claimed" if first else "equal")
        elif not (speedup and speedup.verdict is Verdict.SLOWER and speedup.value > MEASURABLY):
            outcomes.append("not slowed")
        else:
            outcomes.append("unknown" if not first else "right" if first.resource == pair.cause else "OTHER")
        named = f"{first.resource}: {first.text}" if first else ""
        print(f"  {pair.name:28} {speedup.value if speedup else 0:7.2f}x  {outcomes[-1]:10} {pair.cause} | {named}")
    right, unknown, other, equal, claimed = map(outcomes.count, ("right", "unknown", "OTHER", "equal", "claimed"))
    print(f"  of {right + unknown + other} pairs that are slowed: {right} right, {unknown} unknown, {other} other")
    print(f"  a cause is claimed for {claimed} of {equal + claimed} equal pairs")


def report_all(pairs):
    print(pairs[0].study.device.name)
    sources = pairs[0].study.calibration.sources
    if hardware := {name for name, trust in sources.items() if name != "trace" and not trust.failure}:
        report(pairs, "With hardware counters", ())
    report(pairs, "With traced counters alone", hardware)


def show_times(pairs):
    for pair in pairs:
        sides = (pair.comparison.other.measurement, pair.comparison.best.measurement)
        print(f"{pair.name:28}", *(side.reason or f"{side.time_ms:9.3f} ms" for side in sides), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pairs", type=Path, nargs="?")
    parser.add_argument("--device")
    parser.add_argument("--only", default="", help="a pattern for the pairs' names")
    parser.add_argument("--save", type=Path)
    parser.add_argument("--load", type=Path)
    parser.add_argument("--times", action="store_true")
    given = parser.parse_args()
    if given.load:
        return report_all(msgspec.json.decode(given.load.read_bytes(), type=list[Pair]))
    coverage = Coverage.NONE if given.times else Coverage.ALL
    pairs = measure(given.pairs, choose_device(given.device), given.only, coverage)
    if given.times:
        return show_times(pairs)
    pairs = list(pairs)
    if given.save:
        return given.save.write_bytes(msgspec.json.encode(pairs, enc_hook=float))
    return report_all(pairs)


if __name__ == "__main__":
    main()
