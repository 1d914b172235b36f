"""How a check, a study's result, its explanation and a benchmark's scores are printed."""

from __future__ import annotations

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING

from autotune.cli.terminal import heading, say, show_json, show_table
from autotune.config import Config, Value, config_text, macro_text
from autotune.explain import Explanation, ParameterEffect
from autotune.export.documents import Document, result_document, trial_document
from autotune.export.source import source_diff
from autotune.measure.samples import median_interval
from autotune.rewritten import PARAMETERS_OF, rewrite_of
from autotune.store.records import Contender, Description, Study, by_time
from autotune.study import Progress
from autotune.study.steps import step_text
from autotune.wording import counted, digits, factor, milliseconds, percentages

if TYPE_CHECKING:
    from autotune.study.bench import Score
    from autotune.study.profiling import Profile

_ROUGH = 0.25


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


def check_document(checked: Profile) -> Document:
    about = checked.description
    combinations = math.prod(map(len, about.parameters.values()))
    counts = {"valid": about.valid_configurations, "combinations": combinations, "estimated": about.is_sampled}
    default = trial_document(0, checked.config, checked.measurement, checked.device)
    rewrites = [
        {"name": name, "applies": not reason, "reason": reason, "parameters": _parameters_of(name, about)}
        for name, reason in about.rewrites.items()
    ]
    return {"space": about.space, "device": checked.device.name, **counts, "default": default, "rewrites": rewrites}


def _parameters_of(rewrite: str, about: Description) -> dict[str, list[Value]]:
    return {name: about.parameters[name] for name in PARAMETERS_OF[rewrite] if name in about.parameters}


def brief(config: Config, about: Description) -> str:
    """Without the rewrites that it leaves off."""
    shown = {n: v for n, v in config.items() if not (rewrite_of(n, about.rewrites) and v == about.default[n])}
    return config_text(shown) or "as written"


def show_check(checked: Profile, as_json: bool) -> None:
    about, document = checked.description, check_document(checked)
    if as_json:
        return show_json(document)
    total = document["combinations"]
    valid = f"{'about ' if about.is_sampled else ''}{about.valid_configurations}"
    say(f"{about.space} on {checked.device.name}: {valid} valid configurations of {total} combinations")
    verdict = "is correct" if about.has_own_answer else "runs, and with no reference its output is the answer"
    time_ms = milliseconds(checked.measurement.time_ms or 0)
    say(f"The default ({brief(checked.config, about)}) {verdict}: {time_ms}")
    rows = [
        (one["name"], f"does not apply: {one['reason']}" if one["reason"] else _values(one["parameters"]))
        for one in sorted(document["rewrites"], key=lambda one: not one["applies"])
    ]
    return show_table(["rewrite", ""], rows, indent=2) if rows else None


def _values(parameters: dict[str, list[Value]]) -> str:
    return "; ".join(f"{name} = {', '.join(map(macro_text, values))}" for name, values in parameters.items())


def show_result(study: Study, as_json: bool) -> None:
    if as_json:
        return show_json(result_document(study))
    show_study(study)
    if (rewritten := study.finished.recipe.rewritten) and rewritten.source:
        return say(
            "\n`autotune explain` adds next steps and a diff; `autotune export --format source` writes the kernel."
        )
    return say("\n`autotune explain` adds next steps and confidence; `autotune export` writes the winner as a header.")


def show_study(study: Study) -> None:
    from autotune.explain.explanation import explain

    explanation = explain(study)
    say(f"{_trial_counts(study)}. Stopped: {study.stopped}.\n")
    show_pair(study, explanation)
    if ties := study.finished.ties:
        others = f" and {counted(len(ties) - 1, 'other finalist')}" if len(ties) > 1 else ""
        say(f"It ties with {brief(ties[0].config, study.description)}{others}.")
    if study.finished.is_noisy:
        say("Timing noise prevents a sure choice of winner. Tune again with --fresh when the machine is quieter.")
    show_rewrites(study)
    show_reasons(explanation, in_full=False)
    _show_warnings(explanation.best)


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


def show_pair(study: Study, explanation: Explanation) -> None:
    other = "default" if explanation.against.config == study.description.default else "against"
    pair = (("winner", explanation.best), (other, explanation.against))
    show_table(
        ["", "", "", ""],
        [(name, brief(c.config, study.description), _timing(c), _rates(study, c)) for name, c in pair],
    )
    say(f"\n{explanation.summary}", "bold")


def show_rewrites(study: Study) -> None:
    if not (kernel := study.finished.recipe.rewritten):
        return
    heading("What the rewrites do")
    show_table(["", ""], [change.told(study.description.source).split(" ", 1) for change in kernel.changes])
    if conditions := kernel.conditions():
        say(f"It assumes that {'; '.join(conditions)}.")


def show_steps(study: Study) -> None:
    if steps := study.finished.steps:
        heading("From the kernel as written to the winner")
        rows = [
            (config_text(s.changes), milliseconds(s.time_ms), s.gain and factor(s.gain.value), step_text(s))
            for s in steps
        ]
        show_table(["step", ">time", ">gain", "what it moved (modelled)"], rows)


def show_diff(study: Study) -> None:
    if lines := source_diff(study):
        heading("The winner against the kernel as written")
    for line in lines:
        say(line, {"+": "green", "-": "red"}.get(line[0]))


def show_reasons(explanation: Explanation, in_full: bool) -> None:
    causes = explanation.causes
    if causes:
        error = explanation.confidence.median_error or 0
        rough = f", and rough: the model's error is {error:.0%}" if error > _ROUGH else ""
        heading(f"Why (shares are modelled{rough})")
        *shares, rest = percentages([*(cause.share for cause in causes), explanation.unexplained])
        rows = [(share, cause.resource, cause.text) for share, cause in zip(shares, causes, strict=True)]
        show_table([">", "", ""], [*rows, (rest, "unexplained", "")])
    for remark in explanation.remarks if in_full else ():
        say(remark)
    if explanation.parameters:
        heading("Measured cost of moving each parameter back")
        show_table(["parameter", ">from", ">to", ">time", "cost"], map(_effect_row, explanation.parameters))
    if explanation.limit:
        heading("The limit")
        say(explanation.limit.text)
    if in_full:
        _show_details(explanation)


def _show_details(explanation: Explanation) -> None:
    if explanation.limit:
        shares = explanation.limit.time_shares
        parts = [f"{share} {part}" for part, share in zip(shares, percentages(list(shares.values())), strict=True)]
        say(f"Its time, modelled from the peaks: {', '.join(parts)} (stalls, idle lanes and unused units).")
    if explanation.next_steps:
        heading("Next steps")
        show_table(["", ""], [("-", step) for step in explanation.next_steps])
    heading("Confidence")
    say(explanation.confidence.text)


def _timing(contender: Contender) -> str:
    measured = contender.measurement
    return milliseconds(measured.time_ms, median_interval(measured.samples_ms)) if measured.time_ms else measured.status


def _rates(study: Study, contender: Contender) -> str:
    counters = study.counters(contender.measurement)
    rates = (("problem_bytes", "gb_per_s", "GB/s"), ("problem_flops", "gflop_per_s", "GFLOP/s"))
    return "  ".join(
        f"{digits(counters[rate])} {unit}" for work, rate, unit in rates if {work, rate} <= counters.keys()
    )


def _effect_row(effect: ParameterEffect) -> tuple[object, ...]:
    cost = factor(effect.slowdown.value, effect.slowdown.interval) if effect.slowdown else ""
    time = effect.time_ms and milliseconds(effect.time_ms)
    return (
        effect.name,
        macro_text(effect.value),
        macro_text(effect.other_value),
        time,
        ", ".join(filter(None, [cost, effect.note])),
    )
