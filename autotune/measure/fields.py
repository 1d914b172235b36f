"""Compare arrays on the host, field by field: for structs of several types, and for a program's recorded answer."""

from typing import NamedTuple

import numpy as np

from autotune.measure.answer import Tolerance, bits, element_name, tolerance
from autotune.space.elements import Array, Element
from autotune.space.model import BufferSpec


class Column(NamedTuple):
    """One field of every element, or a whole buffer of plain numbers."""

    buffer: str
    field: str  # as in .position.x; empty for plain numbers
    got: Array
    wanted: Array
    before: Array | None
    tolerance: Tolerance

    def wrong(self, slack: Array | float = 0.0, only_finite: bool = False) -> Array:
        """Where it breaks the rule of `Tolerance`, as `compare.cl` applies it on the device."""
        differs, limit = bits(self.got) != bits(self.wanted), self.tolerance
        if not differs.any() or (self.got.dtype.kind != "f" and limit.is_exact):
            return np.asarray(differs)
        with np.errstate(all="ignore"):
            got, wanted = self.got.astype(np.float64), self.wanted.astype(np.float64)
            allowed = limit.atol + limit.rtol * np.abs(wanted)
            if self.before is not None and self.got.dtype.kind == "f":
                update, ulp = np.abs(wanted - self.before), float(np.finfo(self.got.dtype).eps) * np.abs(wanted)
                allowed = np.fmin(allowed, limit.update_atol + limit.rtol * update + limit.update_ulps * ulp)
                allowed[(got == self.before) & (update > np.fmax(limit.plain_update, 2 * ulp))] = 0
            is_same = only_finite | (np.isnan(wanted) & np.isnan(got)) | (got == wanted)
            is_close = np.abs(got - wanted) <= allowed + slack
        return np.asarray(differs & ~np.where(np.isfinite(wanted), is_close, is_same))

    def described(self, wrong: Array, axes: int) -> tuple[str, str, str]:
        """The first of those places, its value and the wanted one. `axes` is the number that the buffer has."""
        at = int(wrong.argmax())
        place = element_name(self.buffer, at, wrong.shape)
        if self.field:
            index = [str(number) for number in np.unravel_index(at, wrong.shape)]
            place = f"{self.buffer}[{', '.join(index[:axes])}]{self.field}" + "".join(f"[{n}]" for n in index[axes:])
        return place, str(self.got.flat[at]), str(self.wanted.flat[at])


def columns(
    name: str, spec: BufferSpec, element: Element, got: Array, wanted: Array, before: Array | None
) -> list[Column]:
    """Each field has the default tolerance of its own type and size."""
    earlier = {} if before is None else element.numbers(before)
    results = element.numbers(got)
    return [
        Column(name, field, results[field], values, earlier.get(field), tolerance(spec, values, earlier.get(field)))
        for field, values in element.numbers(wanted).items()
    ]
