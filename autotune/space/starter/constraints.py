"""What the analysis of a kernel took for granted, as constraints on its parameters. The default meets them."""

from collections.abc import Iterator, Set

from autotune.source.polynomials import ONE, ZERO, Polynomial, total
from autotune.space.starter.guess import Guess
from autotune.space.starter.sizing import Sizing

_MOST_TERMS = 3  # a longer constraint comes from a loose bound


def constraints_on(parameters: Set[str], guess: Guess) -> list[str]:
    found = [*_whole_quotients(guess), *_subscripts(guess.sizing), _local_memory(guess.sizing)]
    return list(dict.fromkeys(text for text, about in found if about.names & parameters))


def _whole_quotients(guess: Guess) -> Iterator[tuple[str, Polynomial]]:
    unguarded = [axis.groups(guess.sizing.values) for axis in guess.axes if not axis.is_guarded]
    quotients = list(dict.fromkeys([*guess.sizing.footprint.quotients, *unguarded]))
    for quotient in (q for q in quotients if not any(_is_multiple(q, other) for other in quotients)):
        over, under = quotient.over_and_under
        # A guarded kernel may well cope with a size that leaves a remainder.
        is_needed = unguarded or over.names <= {*guess.macros.numbers} or under.names & {*guess.widths.values()}
        if under != ONE and is_needed:
            yield f"{over if over.is_term else over.factor_text} % {under.factor_text} == 0", quotient


def _is_multiple(quotient: Polynomial, other: Polynomial) -> bool:
    return other != quotient and other.is_term and bool(other.names) and (quotient / other).is_whole


def _subscripts(sizing: Sizing) -> Iterator[tuple[str, Polynomial]]:
    """The tightest for each set of names."""
    spares = sorted((length - last - 1 for last, length in sizing.rooms), key=lambda s: -s.value(sizing.values))
    met = (spare for spare in spares if spare.value(sizing.values) >= 0 and (-spare).positive not in (ZERO, ONE))
    tightest = {spare.names: spare for spare in met if spare.is_whole and len(spare.terms) <= _MOST_TERMS}
    return ((f"{(-spare).positive} <= {spare.positive}", spare) for spare in tightest.values())


def _local_memory(sizing: Sizing) -> tuple[str, Polynomial]:
    size = total(sizing.footprint.local_bytes.values())
    return f"{size} <= device.local_mem_size", size
