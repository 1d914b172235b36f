"""How much of each finished study's saving has a cause, and whether the time credited to a step holds when timed again.

    python benchmarks/explained_studies.py DB... [--again] [-v]

Only studies that gain 1.2x or more count. --again needs each study's space and device.
"""

import argparse
import contextlib
import statistics
from pathlib import Path

import autotune
from autotune.counters import Coverage
from autotune.device.selection import choose_device
from autotune.store import Store
from autotune.study.comparator import comparator_for
from autotune.study.problem import DeviceProblem, Target
from autotune.workers.pool import worker_pool

WORTH_EXPLAINING = 1.2


def timed_again(study, explanation, db):
    """Each credited step's gain, and its gain in new rounds on a new worker."""
    about, configs = study.description, [explanation.against.config]
    for step in explanation.steps:
        configs.append(configs[-1] | step.changes)
    problem = DeviceProblem(Target(about.path, choose_device(study.device.name), about.sizes, about.defines))
    with Store(db) as store, contextlib.closing(problem.evaluator()) as evaluator:
        comparator = comparator_for(problem, evaluator, store, study.name, Coverage.NONE)
        timed = list(comparator.time_interleaved(comparator.uncounted(configs)).values())
    steps = zip(explanation.steps, timed, timed[1:], strict=False)
    return [(step.gain, again) for step, before, after in steps if step.share and (again := before.over(after))]


def show(db, study, explanation, verbose):
    print(f"{db.parent.name}/{study.name}: {study.speedup:.2f}x, {explanation.unexplained:.0%} unexplained", flush=True)
    for step in explanation.steps if verbose else ():
        about = step.text or f"{step.changes}: {step.gain.value:.2f}x, {step.finding}"
        print(f"  {step.share:4.0%} {step.cause.resource if step.cause else '':13} {about}")
    for remark in (*explanation.remarks, *explanation.next_steps) if verbose else ():
        print(f"       {remark}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("databases", nargs="+", type=Path)
    parser.add_argument("--again", action="store_true", help="time each walk again")
    parser.add_argument("-v", action="store_true", help="print each explanation")
    given, unexplained, gains = parser.parse_args(), [], []
    with worker_pool():
        for db in given.databases:
            studies = [autotune.load_study(summary.name, db) for summary in autotune.list_studies(db) if summary.ending]
            for study in (study for study in studies if (study.speedup or 0) >= WORTH_EXPLAINING):
                show(db, study, explanation := autotune.explain_study(study), given.v)
                unexplained.append(explanation.unexplained)
                gains += timed_again(study, explanation, db) if given.again else []
    median, mean = statistics.median(unexplained), statistics.fmean(unexplained)
    mostly = sum(share > 0.5 for share in unexplained)
    print(f"{len(unexplained)} studies: unexplained {median:.1%} (median), {mean:.1%} (mean); over half in {mostly}")
    if gains:
        meet = sum(max(a.interval[0], b.interval[0]) <= min(a.interval[1], b.interval[1]) for a, b in gains)
        off = sorted(max(a.value / b.value, b.value / a.value) for a, b in gains)
        print(f"{len(gains)} credited steps, timed again: the intervals of {meet} overlap")
        print(f"their gains differ by {statistics.median(off):.3f}x (median), {off[-1]:.3f}x at most")


if __name__ == "__main__":
    main()
