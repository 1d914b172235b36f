"""What a correct run starts from and ends with. Plain numpy: nothing here touches a device."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from autotune.measure.inputs import Arrays
from autotune.measurement import Status, TrialError
from autotune.space.elements import Array
from autotune.space.model import BufferSpec
from autotune.space.plan import Plan

# Loose enough for sums taken in another order, and tight enough to notice one term lost in a few thousand.
DEFAULT_RTOL = {"float16": 1e-2, "float32": 1e-4, "float64": 1e-10}
# Signalling NaNs, so that even `x *= 2` on one changes its bits.
_NAN_BITS = {"float16": 0x7D00, "float32": 0x7FA0A500, "float64": 0x7FF4A5A5A5A5A500}
_UPDATE_ULPS = 16  # an update is added to a value, and so is rounded as that value is
_SAMPLED = 20_000


class Tolerance(NamedTuple):
    """An element passes within atol + rtol * |answer|.

    One that held a number before the launch must also be within update_atol + rtol * |update| + update_ulps ulps,
    and must not keep that number if its update is over plain_update.
    """

    rtol: float = 0.0
    atol: float = 0.0
    update_atol: float = np.inf
    update_ulps: float = _UPDATE_ULPS
    plain_update: float = np.inf

    @property
    def is_exact(self) -> bool:
        return not (self.rtol or self.atol)


Kind = Literal["not finite", "one value", "copy", "unchanged", "constant"]  # the first that applies speaks for all


class Emptiness(NamedTuple):
    kind: Kind
    text: str


@dataclass(frozen=True)
class Answer:
    plan: Plan  # the first to run in this layout
    inputs: Arrays
    generated: frozenset[str]  # the inputs that the space's function made
    expected: Arrays  # holds the poison where an element must stay unwritten
    poisoned: Arrays  # starting contents of whole-number outputs, which have no value that is always wrong
    tolerances: dict[str, Tolerance]
    unwritten: dict[str, int]  # how many elements of each output stay unwritten


def bits(array: Array) -> Array:
    return array.view(f"u{array.dtype.itemsize}")


def poison(dtype: np.dtype[Any], buffer_number: int) -> Array:
    """Each buffer has its own, so that copying one guard band into another shows."""
    pattern = _NAN_BITS.get(dtype.name, int.from_bytes(b"\xa5" * (dtype.itemsize - 1) + b"\x85"))
    return np.array([pattern + buffer_number % 64], f"u{dtype.itemsize}").view(dtype)


def tolerance(spec: BufferSpec, answer: Array, before: Array | None = None) -> Tolerance:
    """The default atol follows the data's typical size, which a few huge values do not move."""
    default = DEFAULT_RTOL.get(answer.dtype.name, 0.0)
    rtol = default if spec.rtol is None else spec.rtol
    if spec.atol is not None or not default:
        return Tolerance(rtol, spec.atol or 0.0, spec.atol or 0.0)
    share, size = min(rtol, default), typical_size(answer)
    if before is None:
        return Tolerance(rtol, share * size)
    with np.errstate(all="ignore"):
        update = typical_size(_sampled(answer).astype(np.float64) - _sampled(before))
    rounding = _UPDATE_ULPS * float(np.finfo(answer.dtype).eps) * size
    return Tolerance(rtol, share * size, share * update + rounding, plain_update=update / 2 or np.inf)


def typical_size(values: Array, quantile: float = 0.5) -> float:
    """Among those that are finite and not zero."""
    sample = _sampled(values)
    with np.errstate(invalid="ignore"):
        sizes = np.abs(sample[np.isfinite(sample) & (sample != 0)].astype(np.float64))
    return float(np.quantile(sizes, quantile)) if len(sizes) else 0.0


def _sampled(values: Array) -> Array:
    flat = values.ravel()
    return flat if flat.size <= _SAMPLED else flat[np.random.default_rng(0).integers(flat.size, size=_SAMPLED)]


def emptiness(outputs: Arrays, inputs: Arrays, poisons: Arrays, other: Arrays | None = None) -> Emptiness | None:
    """Why a configuration that skips its work could give this answer too; None if it could not.

    One telling output is enough, unless another is not finite. A constant tells something if it differs from the
    `other` answer, which came from other inputs.
    """
    # A flag that this launch happens not to raise says nothing either way.
    written = {name: output for name, output in outputs.items() if not _is_untouched(output, poisons[name])} or outputs
    found = [_emptiness(name, output, inputs, poisons[name], other or {}) for name, output in written.items()]
    empty = sorted(filter(None, found), key=lambda one: get_args(Kind).index(one.kind))
    return empty[0] if empty and (len(empty) == len(found) or empty[0].kind == "not finite") else None


def _is_untouched(output: Array, mark: Array) -> bool:
    return bool(bits(output).flat[0] == bits(mark)[0] and (bits(output) == bits(mark)).all())


def _emptiness(name: str, output: Array, inputs: Arrays, mark: Array, other: Arrays) -> Emptiness | None:
    glance = _sampled(output)
    with np.errstate(invalid="ignore"):
        varies = len(np.unique(glance[np.isfinite(glance)])) > 2  # which spares most answers a look at every element
        written = glance if varies else output[np.isfinite(output) & (output != mark)]
        if not written.size:
            return Emptiness("not finite", f"every element of {name} is infinite or NaN")
        for source, values in sorted(inputs.items(), key=lambda pair: pair[0] != name):
            is_alike = values.shape == output.shape and np.array_equal(_sampled(values), glance, equal_nan=True)
            if is_alike and (varies or source == name) and np.array_equal(values, output, equal_nan=True):
                unchanged = Emptiness("unchanged", f"the launch leaves {name} unchanged")
                return unchanged if source == name else Emptiness("copy", f"{name} equals {source}")
    if varies or written.min() != written.max() or not np.array_equal(bits(other.get(name, output)), bits(output)):
        return None
    if written.size == 1:
        return Emptiness("one value", f"{name} is {written[0]!s}")
    return Emptiness("constant", f"every element of {name} is {written[0]!s}")


def unwritten_elements(name: str, output: Array, mark: Array, output_from_zeros: Callable[[], Array]) -> Array:
    """Where a run that began with `mark` everywhere wrote nothing. A second run settles what one cannot."""
    unwritten = bits(output) == bits(mark)
    if output.dtype.kind == "f":
        suspect = np.isnan(output) & ~unwritten
        tainted = suspect & ~np.isnan(output_from_zeros()) if suspect.any() else suspect
    else:
        second = output_from_zeros()
        unwritten &= second == 0
        tainted = (output != second) & ~unwritten
    if tainted.any():
        place = element_name(name, int(tainted.argmax()), output.shape)
        fix = 'if the kernel adds to it, give the buffer fill = 0 or access = "readwrite"'
        raise TrialError(Status.WRONG_RESULT, f"{place} depends on what it held before the launch; {fix}")
    return np.asarray(unwritten)


def with_gaps(answer: Array, unwritten: Array, mark: Array) -> Array:
    """A halo or padding is where the kernel writes nothing and a reference has no value: 0 or NaN."""
    if not unwritten.any() or unwritten.all():
        return answer
    gaps = unwritten & ((answer == 0) | np.isnan(answer))
    return np.where(gaps, bits(mark), bits(answer)).view(answer.dtype)


def unlike(expected: Array, unwritten: Array) -> Array:
    """Whole numbers that differ from the answer wherever one must be written."""
    top_bit = bits(expected).dtype.type(1 << (8 * expected.dtype.itemsize - 1))
    return np.where(unwritten, bits(expected), bits(expected) ^ top_bit).view(expected.dtype)


def element_name(name: str, flat_index: int, shape: tuple[int, ...]) -> str:
    return f"{name}[{', '.join(map(str, np.unravel_index(flat_index, shape)))}]"
