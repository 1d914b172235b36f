"""How a check, a study's result and a benchmark's scores are printed."""

from __future__ import annotations

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING

from autotune.cli.explanations import show_pair, show_reasons
from autotune.cli.terminal import say, show_json, show_table
from autotune.config import config_text
from autotune.export.documents import result_document, trial_document
from autotune.study.progress import Progress
from autotune.study.record import Contender, Study, by_time
from autotune.wording import counted, milliseconds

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
    from autotune.explain.explanation import explain

    explanation = explain(study)
    say(f"{_trial_counts(study)}. Stopped: {study.stopped}.\n")
    show_pair(study, explanation)
    if ties := study.finished.ties:
        others = f" and {counted(len(ties) - 1, 'other finalist')}" if len(ties) > 1 else ""
        say(f"It ties with {config_text(ties[0].config)}{others}.")
    if study.finished.is_noisy:
        say("Timing noise prevents a sure choice of winner. Tune again with --fresh when the machine is quieter.")
    show_reasons(explanation, in_full=False)
    _show_warnings(explanation.best)
    return say("\n`autotune explain` adds next steps and confidence; `autotune export` writes the winner as a header.")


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


def _show_warnings(best: Contender) -> None:
    for source, reading in best.measurement.readings.items():
        if reading.note and not reading.counters:
            say(f"\nThe winner has no {source} counters: {reading.note}")
        for finding in reading.findings:
            say(f"\nPossible fault in the winner, {finding}")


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
