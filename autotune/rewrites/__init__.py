"""Change a plain kernel in ways that keep its answer. See docs/rewrites.md.

Each rewrite is a module that follows `Rewrite`. `ir/` is the tree that they work on, `rewriter` applies them in turn,
and `space` makes their values parameters of a space.
"""

from collections.abc import Mapping
from typing import Protocol

from autotune.rewrites.variant import Variant

Settings = Mapping[str, int]  # the rewrites' part of a configuration
Choices = dict[str, tuple[int, ...]]  # each parameter's values; the first leaves the kernel as it is


class Rewrite(Protocol):
    """Both raise NotApplicableError, with the reason."""

    def choices(self, kernel: Variant) -> Choices:
        """For a kernel that `fold` and `restrict` have been through, where they are turned on."""

    def apply(self, kernel: Variant, settings: Settings) -> Variant:
        """It is called only if one of its parameters has another value than its first."""
