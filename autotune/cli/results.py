"""How a check, a study's result and a benchmark's scores are printed."""

from __future__ import annotations

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING

from autotune.cli.terminal import heading, say, show_json, show_table
from autotune.config import config_text, macro_text
from autotune.export.documents import result_document, trial_document
from autotune.study.comparison import Verdict, median_interval
from autotune.study.progress import Progress
from autotune.study.record import Contender, Ending, Move, Study, by_time
from autotune.wording import counted, digits, factor, milliseconds

if TYPE_CHECKING:
    from autotune.study.bench import Score
    from autotune.study.profiling import Profile


def progress_text(progress: Progress) -> str:
    parts = [progress.stage]
    if progress.trials:
        parts.append(
            f"{progress.trials} of {progress.total} trials" if progress.total else counted(progress.trials, "trial")
        )
    parts += [f"{progress.failed} failed"] if progress.failed else []
    parts += [f"best so far {milliseconds(progress.best_ms)}"] if progress.best_ms else []
    parts += [f"about {_duration(progress.left_s)} left"] if progress.left_s is not None else []
    return ", ".join(parts)


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"


def show_check(checked: Profile, as_json: bool) -> None:
    about = checked.description
    combinations = math.prod(map(len, about.parameters.values()))
    if as_json:
        counts = {"valid": about.valid_configurations, "combinations": combinations, "estimated": about.is_sampled}
        default = trial_document(0, checked.config, checked.measurement, checked.device)
        return show_json({"space": about.space, "device": checked.device.name, **counts, "default": default})
    valid = f"{'about ' if about.is_sampled else ''}{about.valid_configurations}"
    say(f"{about.space} on {checked.device.name}: {valid} valid configurations of {combinations} combinations")
    verdict = "is correct" if about.has_own_answer else "runs, and with no reference its output is the answer"
    time_ms = milliseconds(checked.measurement.time_ms or 0)
    return say(f"The default ({config_text(checked.config)}) {verdict}: {time_ms}")


def show_result(study: Study, as_json: bool) -> None:
    if as_json:
        return show_json(result_document(study))
    ending = study.finished
    say(f"{_trial_counts(study)}. Stopped: {study.stopped}.\n")
    rows = [
        (label, config_text(contender.config), _timing(contender), _rates(study, contender))
        for label, contender in (("winner", ending.best), ("default", ending.default))
    ]
    show_table(["", "", "", ""], rows)
    say(f"\n{_verdict(ending)}", "bold")
    for tie in ending.ties:
        say(f"It ties with {config_text(tie.config)}.")
    if ending.moves:
        heading("Measured cost of moving each parameter back")
        moves = sorted(ending.moves, key=lambda move: -(move.contender.measurement.time_ms or math.inf))
        show_table(["parameter", ">winner", ">default", ">time", "cost"], (_move_row(m, ending.best) for m in moves))
    return _show_warnings(ending.best)


def show_interruption(study: Study, as_json: bool) -> None:
    if as_json:
        return show_json(result_document(replace(study, ending=None)))
    say(f"Interrupted. {_trial_counts(study)}. The same command resumes it.")
    for best in by_time(study.trials)[:1]:
        say(f"Best so far: {config_text(best.config)} at {milliseconds(best.measurement.time_ms or 0)}")
    return None


def _trial_counts(study: Study) -> str:
    failures = Counter(trial.measurement.status for trial in study.trials if not trial.measurement.ok)
    details = ", ".join([f"{study.new_trials} new", *(f"{count} {status}" for status, count in failures.most_common())])
    return f"Study {study.name} on {study.device.name}: {counted(len(study.trials), 'trial')} ({details})"


def _timing(contender: Contender) -> str:
    measured = contender.measurement
    if measured.time_ms is None:
        return f"{measured.status}: {measured.reason}"
    return milliseconds(measured.time_ms, median_interval(measured.samples_ms))


def _rates(study: Study, contender: Contender) -> str:
    counters = study.counters(contender.measurement)
    rates = (("problem_bytes", "gb_per_s", "GB/s"), ("problem_flops", "gflop_per_s", "GFLOP/s"))
    return "  ".join(
        f"{digits(counters[rate])} {unit}" for work, rate, unit in rates if {work, rate} <= counters.keys()
    )


def _verdict(ending: Ending) -> str:
    barred = f" The default may not win: {ending.default.barred}" if ending.default.barred else ""
    if ending.best.config == ending.default.config:
        return "The default wins: nothing tried is measurably faster."
    if ending.speedup is None:
        return "The default does not run, so there is no speed-up to give."
    speedup = factor(ending.speedup.value, ending.speedup.interval)
    if ending.speedup.verdict is Verdict.TIE:
        return f"A tie with the default: {speedup} is within the noise.{barred}"
    return f"Speed-up over the default: {speedup}.{barred}"


def _move_row(move: Move, best: Contender) -> tuple[object, ...]:
    moved, ratio = move.contender, move.contender.over(best)
    cost = _timing(moved) if ratio is None else factor(ratio.value, ratio.interval)
    notes = ["a tie"] if ratio and ratio.verdict is Verdict.TIE else []
    notes += (
        [f"with {config_text({name: moved.config[name] for name in move.also})} to stay valid"] if move.also else []
    )
    notes += [f"barred: {moved.barred}"] if moved.barred else []
    time = moved.measurement.time_ms and milliseconds(moved.measurement.time_ms)
    return (
        move.name,
        macro_text(best.config[move.name]),
        macro_text(moved.config[move.name]),
        time,
        ", ".join([cost, *notes]),
    )


def _show_warnings(best: Contender) -> None:
    for source, reading in best.measurement.readings.items():
        if reading.note and not reading.counters:
            say(f"\nThe winner has no {source} counters: {reading.note}")
        for finding in reading.findings:
            say(f"\nPossible fault in the winner, {finding.file} line {finding.line}: {finding.text}")


def show_scores(scores: Sequence[Score], as_json: bool) -> None:
    if as_json:
        return show_json(list(map(asdict, scores)))
    rows = [
        (s.space, *(share and f"{share:.3f}" for share in (s.f25, s.f50, s.f100, s.f200)), f"{s.evals_to_5pct:g}")
        for s in scores
    ]
    show_table(["recording", ">after 25", ">after 50", ">after 100", ">after 200", ">trials to 5%"], rows)
    mean = statistics.geometric_mean(score.evals_to_5pct for score in scores)
    say("\nAfter N trials: the optimum's time over the best found, as a mean over seeds.")
    return say(f"{scores[0].strategy} needs {mean:.1f} trials to come within 5% (geometric mean of the medians).")
