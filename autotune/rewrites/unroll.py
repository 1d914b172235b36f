"""Have the compiler unroll the innermost loops, so that the loads of several iterations are under way at once."""

from collections.abc import Iterable
from dataclasses import replace

from autotune.rewrites import Choices, Settings
from autotune.rewrites.ir import NotApplicableError
from autotune.rewrites.ir.tree import LOOP_KINDS, UNROLLED, Stmt, expressions, rebuilt, statements
from autotune.rewrites.variant import Variant


def choices(kernel: Variant) -> Choices:
    apply(kernel, {"unroll": 1})
    return {"unroll": (0, 4, 16, 64) if kernel.device.kind == "gpu" else (0, 4, 16)}


def apply(kernel: Variant, settings: Settings) -> Variant:
    kernel.require_source()
    factor, places = settings["unroll"], []

    def unrolled(statement: Stmt) -> Iterable[Stmt]:
        if not _is_open(statement, kernel):
            return (statement,)
        places.append(statement.at)
        return (replace(statement, hint=f"{UNROLLED} {factor}"),)

    body = rebuilt(kernel.body, unrolled)
    if not places:
        raise NotApplicableError("it has no inner loop without a barrier or a hint of its own")
    text = f"unrolls {'the inner loop' if len(set(places)) == 1 else f'{len(set(places))} inner loops'} by {factor}"
    return kernel.changed("unroll", text, places[0], body=body)


def largest_loop(kernel: Variant) -> int:
    """The most nodes in one that would be unrolled."""
    return max((len(list(expressions(s.body))) for s in statements(kernel.body) if _is_open(s, kernel)), default=0)


def _is_open(loop: Stmt, kernel: Variant) -> bool:
    """A loop inside it that is unrolled in full is straight code by the time that this hint counts."""
    if loop.kind not in LOOP_KINDS or loop.hint or kernel.facts.effects(loop.body).synchronises:
        return False
    return all(s.kind not in LOOP_KINDS or s.hint == UNROLLED for s in statements(loop.body))
