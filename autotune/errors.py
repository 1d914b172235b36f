"""The two ways a command fails. A bad configuration is neither: it is a trial's status."""

import difflib
from collections.abc import Iterable


class AutotuneError(Exception):
    """A failure whose message names the cause and the fix."""

    exit_status = 1


class InputError(AutotuneError):
    """A file, option or argument is wrong."""

    exit_status = 2


class NoResultError(AutotuneError):
    """The input is fine, but there is no device or no correct configuration."""


class NoDeviceError(NoResultError):
    """No device here runs the kernel's language."""


class NoAnswerError(NoResultError):
    """There is nothing to hold configurations to, so an earlier winner does not stand either."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of an "unknown name" message: the nearest known name, or all of them."""
    by_lower_case = {option.lower(): option for option in known}
    if close := difflib.get_close_matches(name.lower(), by_lower_case, n=1):
        return f"did you mean {by_lower_case[close[0]]!r}?"
    return f"use one of: {', '.join(by_lower_case.values())}" if by_lower_case else "none is defined"
