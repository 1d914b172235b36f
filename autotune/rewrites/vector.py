"""Make neighbours of a work-item's copies in x, and load and store their elements as vectors."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from autotune.rewrites import Choices, Settings, coarsen, swap
from autotune.rewrites.ir import NotApplicableError
from autotune.rewrites.ir import tree as t
from autotune.rewrites.ir.arithmetic import Forms, constant
from autotune.rewrites.ir.tree import Expr, Stmt
from autotune.rewrites.variant import Variant
from autotune.source import Location
from autotune.source.polynomials import Polynomial


def choices(kernel: Variant) -> Choices:
    """Only once it is coarsened does a kernel show whether its copies touch neighbouring elements."""
    copies = (2, *kernel.copies[1:])
    for one in (kernel, swap.apply(kernel, {})) if len(copies) > 1 else (kernel,):
        vectors = _Vectors(coarsen.apply(replace(one, copies=copies, lanes=2, group=None), {}), needs_alignment=False)
        if vectors.body() and vectors.places:
            return {"vector": (1, 2, 4) if kernel.device.kind == "gpu" else (1, 4, 8, 16)}
    raise NotApplicableError("neighbouring work-items touch no neighbouring elements")


def apply(kernel: Variant, settings: Settings) -> Variant:
    vectors = _Vectors(kernel, needs_alignment=kernel.device.kind == "gpu")
    body = vectors.body()
    buffers = " and ".join(dict.fromkeys(name for name, _ in vectors.places))
    text = f"moves {buffers} as vectors of {kernel.lanes}" if buffers else f"makes neighbours of {kernel.lanes} copies"
    return kernel.changed("vector", text, next((at for _, at in vectors.places), None), body=body)


class _Vectors:
    def __init__(self, kernel: Variant, needs_alignment: bool) -> None:
        """A GPU's compiler splits a vector that it does not know to be aligned. A CPU's buffer may not be."""
        self._kernel, self._needs_alignment = kernel, needs_alignment
        self._facts, self._forms = kernel.facts, Forms(kernel.facts)
        self.places: list[tuple[str, Location]] = []

    def body(self) -> t.Body:
        return t.rebuilt(self._kernel.body, self._loop)

    def _loop(self, loop: Stmt) -> Iterable[Stmt]:
        """An innermost loop over copies that only moves elements between memory and registers."""
        if not loop.over_copies or not all(s.kind == "run" and s.exprs[0].text == "=" for s in loop.body):
            return (loop,)
        counter, copies = loop.other[0].variable, loop.exprs[0].operands[1].value or 0
        lanes = min(copies, self._kernel.lanes)
        runs = {move: self._runs(move, counter, copies, lanes) for move in loop.body}
        whole = {move: forms for move, forms in runs.items() if forms and self._is_aligned(move, forms, lanes)}
        vectors = [new for move in whole for new in self._vectors(move, counter, copies, lanes)]
        rest = tuple(
            self._from_neighbour(move, runs[move], whole, counter, lanes) for move in runs if move not in whole
        )
        return *vectors, *([replace(loop, body=rest)] if rest else [])

    def _sides(self, move: Stmt) -> tuple[Expr, Expr]:
        """The one in memory, and the other."""
        target, value = move.exprs[0].operands
        return (target, value) if self._facts.is_element(target) else (value, target)

    def _runs(self, move: Stmt, counter: Expr, copies: int, lanes: int) -> list[Polynomial]:
        """Where in memory each run of neighbouring elements starts; empty if the copies' are not such runs."""
        place, register = self._sides(move)
        is_register = register.kind == "index" and register.operands[1] == counter and not self._facts.memory(register)
        if not (self._facts.is_element(place) and is_register and place.type.lanes == 1 and place.type.name != "half"):
            return []
        if register.type.name != place.type.name or counter in place.operands[0].walk() or place.type.name == "bool":
            return []
        forms = [self._forms(_at(place.operands[1], counter, n)) for n in range(copies)]
        return (
            forms[::lanes] if all(constant(f - forms[n - n % lanes]) == n % lanes for n, f in enumerate(forms)) else []
        )

    def _is_aligned(self, move: Stmt, starts: list[Polynomial], lanes: int) -> bool:
        row = self._sides(move)[0].operands[0].type
        factors = [row.length or 0, *(factor for start in starts for factor in start.terms.values())]
        return not self._needs_alignment or all(factor % lanes == 0 for factor in factors)

    def _vectors(self, move: Stmt, counter: Expr, copies: int, lanes: int) -> Iterator[Stmt]:
        place, register = self._sides(move)
        is_store, space = place is move.exprs[0].operands[0], place.root.type.space
        self.places.append((str(self._facts.memory(place)), move.at))
        for first in range(0, copies, lanes):
            in_memory, in_registers = (Expr("prefix", "&", (_at(side, counter, first),)) for side in (place, register))
            source, target = (in_registers, in_memory) if is_store else (in_memory, in_registers)
            pointer = f"*({'const ' * (not is_store and space != 'constant')}__{space} {place.type.name}{lanes} *)\0"
            as_vector = Expr("template", pointer, (in_memory,))
            value = as_vector if self._needs_alignment and not is_store else t.call(f"vload{lanes}", 0, source)
            is_cast = self._needs_alignment and is_store
            yield Stmt(
                "run",
                move.at,
                (t.assignment(as_vector, value) if is_cast else t.call(f"vstore{lanes}", value, 0, target),),
            )

    def _from_neighbour(
        self, move: Stmt, starts: list[Polynomial], whole: dict[Stmt, list[Polynomial]], counter: Expr, lanes: int
    ) -> Stmt:
        """A stencil's shifted load takes from an aligned vector what that already holds."""
        target, value = move.exprs[0].operands
        for other, others in whole.items() if starts and self._facts.is_element(value) else ():
            held, loaded = other.exprs[0].operands
            shift = constant(starts[0] - others[0]) if loaded.operands[0] == value.operands[0] else None
            if (
                shift
                and abs(shift) < lanes
                and all(a - b == starts[0] - others[0] for a, b in zip(starts, others, strict=True))
            ):
                lane = t.binary("%", counter, lanes)
                is_held = t.binary("<", lane, lanes - shift) if shift > 0 else t.binary(">=", lane, -shift)
                there = held.operands[0][t.binary("+" if shift > 0 else "-", counter, abs(shift))]
                return t.assign(move.at, target, t.ternary(is_held, there, value))
        return move


def _at(expr: Expr, counter: Expr, value: int) -> Expr:
    """With the counter at that value, and the arithmetic on it done."""

    def done(node: Expr) -> Expr | None:
        if node == counter:
            return t.number(value)
        if node.kind != "binary" or counter not in node.walk():
            return None
        left, right = (operand.changed(done) for operand in node.operands)
        if left.value is None or not right.value or node.text not in "+*/%":
            return t.binary(node.text, left, right)
        a, b = left.value, right.value
        return t.number({"+": a + b, "*": a * b, "/": a // b, "%": a % b}[node.text])

    return expr.changed(done)
