"""What to offer for tuning: only what shows no sign of changing the answer."""

from collections.abc import Iterator

from autotune.source.polynomials import ONE, ZERO, of, total
from autotune.space.starter.dependence import names_in_answer
from autotune.space.starter.guess import Guess
from autotune.space.starter.names import names_a_switch, names_padding
from autotune.space.starter.sizing import Sizing
from autotune.space.starter.switches import likely_switches, other_forms

_GROUP_SIZES = [32, 64, 128, 256], [4, 8, 16, 32], [1, 2, 4, 8]  # by the number of dimensions


class Offer:
    def __init__(self, guess: Guess) -> None:
        self._guess, self._sizing, macros, kernel = guess, guess.sizing, guess.macros, guess.kernel
        self.forms = [kernel]  # as the parameters can make it
        self.used = kernel.macros | (
            macros.outline.used(kernel.name.__eq__) & (macros.branching | macros.outline.unrolled)
        )
        self.parameters: dict[str, list[int]] = {}
        in_answer, switches = names_in_answer(guess.sizing), likely_switches(kernel, macros)
        for name in (name for name in (*macros.numbers, *guess.added) if name not in in_answer):
            if name in switches or name in guess.tuning & macros.branching & self.used:
                self._offer(name, list(self._harmless_values(name)))
            elif name in guess.tuning - macros.outline.replaced and (name in self.used or self._is_local_size(name)):
                self._offer(name, self._usual_values(name))

    @property
    def constraints(self) -> list[str]:
        """What the analysis took for granted, and the default meets."""
        return list(dict.fromkeys([*self._whole_quotients(), *self._rooms(), *self._local_memory()]))

    def _offer(self, name: str, values: list[int]) -> None:
        if len(listed := sorted({*values, self._sizing.values[name]})) > 1:
            self.parameters[name] = listed

    def _is_local_size(self, name: str) -> bool:
        return any(axis.local == of(name) for axis in self._guess.axes)

    def _usual_values(self, name: str) -> list[int]:
        guess, default = self._guess, self._sizing.values[name]
        if choices := guess.macros.choices(name):
            return choices
        if self._is_local_size(name):
            return _GROUP_SIZES[len(guess.axes) - 1]
        if default <= 1 and (names_a_switch(name) or (names_padding(name) and not self._spaces_out(name))):
            return [0, 1]
        return [1, 2, 4, 8] if default <= 4 else [default // 2, 2 * default, 4 * default]

    def _spaces_out(self, name: str) -> bool:
        return any(name in offset.names for offset in self._sizing.footprint.offsets)

    def _harmless_values(self, name: str) -> Iterator[int]:
        """Those at which the kernel is another, and yet covers the same parts of its buffers."""
        guess = self._guess
        for value, form in other_forms(guess.kernel, guess.macros, name, self._usual_values(name)):
            if form.text == guess.kernel.text and name not in guess.macros.outline.unroll_switches:
                return
            other = guess.sized({**self._sizing.values, name: value}, form)
            # Wider vectors may need a larger tile than the default's, which the constraints see to.
            if name in guess.widths.values() or (
                _reach(other) == _reach(self._sizing) and name not in names_in_answer(other)
            ):
                self.forms.append(form)
                yield value

    def _whole_quotients(self) -> Iterator[str]:
        guess, values = self._guess, self._sizing.values
        unguarded = [axis.groups(values) for axis in guess.axes if not axis.is_guarded]
        quotients = list(dict.fromkeys([*self._sizing.footprint.quotients, *unguarded]))
        for quotient in quotients:
            if any(
                other != quotient and other.is_term and other.names and (quotient / other).is_whole
                for other in quotients
            ):
                continue  # it is a multiple of another
            over, under = quotient.over_and_under
            # A guarded kernel may well cope with a size that leaves a remainder.
            is_needed = unguarded or over.names <= {*guess.macros.numbers} or under.names & {*guess.widths.values()}
            if under != ONE and is_needed and quotient.names & self.parameters.keys():
                yield f"{over if over.is_term else over.factor_text} % {under.factor_text} == 0"

    def _rooms(self) -> Iterator[str]:
        """The tightest of each kind. A long one comes from a loose bound."""
        values, tightest = self._sizing.values, {}
        for spare in sorted((length - last - 1 for last, length in self._sizing.rooms), key=lambda s: -s.value(values)):
            is_plain = spare.is_whole and len(spare.terms) <= 3 and spare.value(values) >= 0
            if is_plain and (-spare).positive not in (ZERO, ONE) and spare.names & self.parameters.keys():
                tightest[spare.names] = f"{(-spare).positive} <= {spare.positive}"
        yield from tightest.values()

    def _local_memory(self) -> Iterator[str]:
        if (size := total(self._sizing.footprint.local_bytes.values())).names & self.parameters.keys():
            yield f"{size} <= device.local_mem_size"


def _reach(sizing: Sizing) -> dict[str, object]:
    buffers = [p.name for p in sizing.kernel.parameters if p.type.target and p.type.target.space != "local"]
    return {name: [end.value(sizing.values) for end in sizing.furthest(name)[:1]] for name in buffers}
