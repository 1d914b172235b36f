"""Run an unedited program under an OpenCL layer, and write a space for each kernel. See docs/capture.md."""

from dataclasses import dataclass, field

MAX_BYTES = 2 * 2**30


class UncapturableError(Exception):
    """Why a kernel gets no space."""


@dataclass(frozen=True)
class CapturedKernel:
    kernel: str
    space: str | None  # its file
    launches: int
    time_ms: float | None  # on the device, in all launches; None if none was seen to end
    share: float | None  # of all kernels' time
    reason: str | None = None  # why it has no space
    estimated: bool = False  # its time is scaled up from some of its launches
    device: str | None = None
    note: str | None = None


@dataclass(frozen=True)
class Capture:
    kernels: list[CapturedKernel] = field(default_factory=list)  # the largest share first
    wall_ms: float | None = None  # of the program, without the copying
    copying_ms: float = 0
    status: int = 0  # the program's; minus a signal's number if one ended it
