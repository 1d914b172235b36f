"""What to offer for tuning: only what shows no sign of changing the answer."""

from collections.abc import Iterator

from autotune.source.polynomials import of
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
        directing = macros.outline.used(kernel.name.__eq__) & (macros.branching | macros.outline.unrolled)
        self.used = kernel.macros | directing
        self.parameters: dict[str, list[int]] = {}
        in_answer, switches = names_in_answer(guess.sizing), likely_switches(kernel, macros)
        for name in (name for name in (*macros.numbers, *guess.added) if name not in in_answer):
            if name in switches or name in guess.tuning & macros.branching & self.used:
                self._offer(name, list(self._harmless_values(name)))
            elif name in guess.tuning - macros.outline.replaced and (name in self.used or self._is_local_size(name)):
                self._offer(name, self._usual_values(name))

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
            # Wider vectors may need a larger tile than the default's, which the constraints see to.
            if name in guess.widths.values() or self._agrees(
                guess.sized({**self._sizing.values, name: value}, form), name
            ):
                self.forms.append(form)
                yield value

    def _agrees(self, other: Sizing, name: str) -> bool:
        return _reach(other) == _reach(self._sizing) and name not in names_in_answer(other)


def _reach(sizing: Sizing) -> dict[str, object]:
    buffers = [p.name for p in sizing.kernel.parameters if p.type.target and p.type.target.space != "local"]
    return {name: [end.value(sizing.values) for end in sizing.furthest(name)[:1]] for name in buffers}
