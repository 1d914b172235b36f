"""Have the compiler unroll the innermost loops, so that the loads of several iterations are under way at once."""

from collections.abc import Iterable
from dataclasses import replace

from autotune.rewrites import Choices, Settings
from autotune.rewrites.ir import NotApplicableError
from autotune.rewrites.ir.tree import LOOP_KINDS, Stmt, rebuilt, statements
from autotune.rewrites.variant import Variant


def choices(kernel: Variant) -> Choices:
    apply(kernel, {"unroll": 1})
    return {"unroll": (0, 4, 16, 64) if kernel.device.kind == "gpu" else (0, 4, 16)}


def apply(kernel: Variant, settings: Settings) -> Variant:
    kernel.require_source()
    factor, places = settings["unroll"], []

    def unrolled(statement: Stmt) -> Iterable[Stmt]:
        if statement.kind == "shared" or not _is_open(statement) or any(map(_is_own_loop, statements(statement.body))):
            return (statement,)
        if kernel.facts.effects(statement.body).synchronises:
            return (statement,)
        places.append(statement.at)
        return (replace(statement, hint=f"#pragma unroll {factor}"),)

    body = rebuilt(kernel.body, unrolled)
    if not places:
        raise NotApplicableError("it has no inner loop without a barrier or a hint of its own")
    text = f"unrolls {'the inner loop' if len(set(places)) == 1 else f'{len(set(places))} inner loops'} by {factor}"
    return kernel.changed("unroll", text, places[0], body=body)


def _is_own_loop(statement: Stmt) -> bool:
    """One that is unrolled in full is straight code by the time that this counts."""
    return statement.kind in LOOP_KINDS and statement.hint != "#pragma unroll"


def _is_open(statement: Stmt) -> bool:
    return statement.kind in LOOP_KINDS and not statement.hint
