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
from autotune.explain import ExplainedStep, Explanation, ParameterEffect
from autotune.export.documents import Document, result_document, trial_document
from autotune.export.source import source_diff
from autotune.measure.samples import interval_of_few, median_interval
from autotune.measurement import Energy
from autotune.rewritten import PARAMETERS_OF, rewrite_of
from autotune.store.records import Contender, Description, Study, by_time
from autotune.study import Progress
from autotune.wording import counted, digits, factor, millijoules, milliseconds, percentages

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
    show_rewrites(study)
    show_reasons(explanation, in_full=False)
    show_warnings(study.finished.warnings)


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


def show_warnings(warnings: list[str]) -> None:
    for warning in warnings:
        say(f"\n{warning}")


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
        [(name, brief(c.config, study.description), _timing(c), _energy(c) or _rates(study, c)) for name, c in pair],
    )
    if energy := explanation.energy:
        say(f"\n{energy.summary}", "bold")
        say("\n".join(energy.reasons))
        heading("The front of time against energy")
        rows = [
            (brief(c.config, study.description), _timing(c), _energy(c), "the winner" * (c.config == study.best))
            for c in energy.front
        ]
        show_table(["configuration", "time", "energy", ""], rows)
    say(f"\n{explanation.summary}", "bold")


def show_rewrites(study: Study) -> None:
    if not (kernel := study.finished.recipe.rewritten):
        return
    heading("What the rewrites do")
    show_table(["", ""], [change.told(study.description.source).split(" ", 1) for change in kernel.changes])
    if conditions := kernel.conditions():
        say(f"It assumes that {'; '.join(conditions)}.")


def show_diff(study: Study) -> None:
    if lines := source_diff(study):
        heading("The winner against the kernel as written")
    for line in lines:
        say(line, {"+": "green", "-": "red"}.get(line[0]))


def show_reasons(explanation: Explanation, in_full: bool) -> None:
    if explanation.causes or explanation.unknowns:
        heading("Why (shares are measured, reasons are modelled)")
        rows = [(cause.share, str(cause.resource), cause.text) for cause in explanation.causes]
        rows += [(step.share, "unexplained", step.text) for step in explanation.unknowns]
        rows += [(explanation.unattributed, "unexplained", "Steps too small or too noisy to tell.")]
        shares = percentages([row[0] for row in rows])
        shown = [(share, *row[1:]) for share, row in zip(shares, rows, strict=True)]
        show_table([">", "", ""], shown[:-1] if shares[-1] == "0%" else shown)
    for remark in explanation.remarks:
        say(remark)
    if in_full and len(explanation.steps) > 1:
        heading("Measured steps to the winner, each on top of those above")
        show_table(["step", ">time", "gain", ""], map(_step_row, explanation.steps))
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


def _energy(contender: Contender) -> str:
    return energy_text(contender.measurement.energy) if contender.measurement.energy else ""


def energy_text(energy: Energy) -> str:
    return f"{millijoules(energy.energy_mj, interval_of_few(energy.samples_mj))} at {digits(energy.watts)} W"


def _rates(study: Study, contender: Contender) -> str:
    counters = study.counters(contender.measurement)
    rates = (("problem_bytes", "gb_per_s", "GB/s"), ("problem_flops", "gflop_per_s", "GFLOP/s"))
    return "  ".join(
        f"{digits(counters[rate])} {unit}" for work, rate, unit in rates if {work, rate} <= counters.keys()
    )


def _step_row(step: ExplainedStep) -> tuple[object, ...]:
    outcome = step.cause.resource if step.cause else "unexplained" if step.share else step.finding
    return config_text(step.changes), milliseconds(step.time_ms), factor(step.gain.value, step.gain.interval), outcome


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
