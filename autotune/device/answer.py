"""What a correct run starts from and ends with. Plain numpy: nothing here touches a device."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from autotune.device.inputs import Arrays
from autotune.measurement import Status, TrialError
from autotune.space.expression import Array
from autotune.space.model import BufferSpec

# Loose enough for sums taken in another order, and tight enough to notice one term lost in a few thousand.
_DEFAULT_RTOL = {"float16": 1e-2, "float32": 1e-4, "float64": 1e-10}
# Signalling NaNs, so that even `x *= 2` on one changes its bits.
_NAN_BITS = {"float16": 0x7D00, "float32": 0x7FA0A500, "float64": 0x7FF4A5A5A5A5A500}


@dataclass(frozen=True)
class Answer:
    inputs: Arrays
    expected: Arrays  # holds the poison where an element must stay unwritten
    poisoned: Arrays  # starting contents of whole-number outputs, which have no value that is always wrong
    tolerances: dict[str, tuple[float, float]]
    unwritten: dict[str, int]  # how many elements of each output stay unwritten


def bits(array: Array) -> Array:
    return array.view(f"u{array.dtype.itemsize}")


def poison(dtype: np.dtype[Any], buffer_number: int) -> Array:
    """Each buffer has its own, so that copying one guard band into another shows."""
    pattern = _NAN_BITS.get(dtype.name, int.from_bytes(b"\xa5" * (dtype.itemsize - 1) + b"\x85"))
    return np.array([pattern + buffer_number % 64], f"u{dtype.itemsize}").view(dtype)


def tolerance(spec: BufferSpec, answer: Array) -> tuple[float, float]:
    """The default atol follows the data's typical size, which a few huge values do not move."""
    default = _DEFAULT_RTOL.get(answer.dtype.name, 0.0)
    rtol = default if spec.rtol is None else spec.rtol
    if spec.atol is not None or not default:
        return rtol, spec.atol or 0.0
    sample = answer.ravel()[np.random.default_rng(0).integers(answer.size, size=20_000)]
    with np.errstate(invalid="ignore"):
        sizes = np.abs(sample[np.isfinite(sample) & (sample != 0)].astype(np.float64))
    return rtol, min(rtol, default) * float(np.median(sizes)) if len(sizes) else 0.0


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
