"""How an explanation is printed: in brief at the end of `tune`, or in full."""

from autotune.cli.terminal import heading, say, show_table
from autotune.config import config_text, macro_text
from autotune.explain import Explanation, ParameterEffect
from autotune.study.comparison import median_interval
from autotune.study.record import Contender, Study
from autotune.wording import digits, factor, milliseconds, percentages

_ROUGH = 0.25


def show_pair(study: Study, explanation: Explanation) -> None:
    other = "default" if explanation.against.config == study.description.default else "against"
    pair = (("winner", explanation.best), (other, explanation.against))
    show_table(["", "", "", ""], [(name, config_text(c.config), _timing(c), _rates(study, c)) for name, c in pair])
    say(f"\n{explanation.summary}", "bold")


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
