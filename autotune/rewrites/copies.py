"""In a coarsened kernel: which values differ between the copies of a work-item, and in which dimensions."""

from collections.abc import Iterable

from autotune.rewrites.ir import tree as t
from autotune.rewrites.ir.arithmetic import Forms, global_id
from autotune.rewrites.ir.facts import Facts, position_axes
from autotune.rewrites.ir.printing import code
from autotune.rewrites.ir.tree import Expr, Stmt
from autotune.source.polynomials import Polynomial

Axes = frozenset[int]
_CONTROL = ("if", "switch", *t.LOOP_KINDS)


def _around_jumps(body: t.Body) -> list[Stmt]:
    """The conditions under which a loop's body leaves it, or its iteration."""
    leaving = [statement for statement in body if statement.kind in _CONTROL and t.has_jump([statement])]
    return [one for statement in leaving for one in (statement, *_around_jumps((*statement.body, *statement.other)))]


class Divergence:
    def __init__(self, facts: Facts, coarsened: Axes) -> None:
        self._facts, self._all, self._forms = facts, coarsened, Forms(facts)
        self.variables: dict[str, Axes] = dict.fromkeys(facts.addressed, coarsened)
        before = None
        while self.variables != before:
            before = dict(self.variables)
            self._spread(facts.body)

    def of(self, *exprs: Expr) -> Axes:
        """What has an effect on memory happens for every copy."""
        effects = self._facts.effects_of(*exprs)
        return self._all if effects.writes or effects.synchronises else self.of_value(*exprs)

    def of_value(self, *exprs: Expr) -> Axes:
        named = (self.variables.get(name, ()) for expr in exprs for name in t.names(expr.walk()))
        return self._all & frozenset().union(*named, *map(position_axes, exprs))

    def of_control(self, statement: Stmt) -> Axes:
        """The dimensions in which copies may take different paths through it."""
        if statement.kind == "switch":
            return self._all
        deciding = [statement]
        if statement.kind != "if":
            deciding += statement.other
            deciding += _around_jumps(statement.body)
        return (
            self._all if any(s.kind == "switch" for s in deciding) else self.of(*(e for s in deciding for e in s.exprs))
        )

    def _spread(self, body: Iterable[Stmt]) -> None:
        for statement in (statement for statement in body if statement.kind != "shared"):
            if statement.kind in _CONTROL:
                outliving = self._facts.effects([statement]).assigns - t.declared([statement])
                self._add(outliving, self.of_control(statement))
            else:
                own = [statement.variable.text] if statement.kind == "declare" else []
                self._add([*own, *self._facts.effects_of(*statement.exprs).assigns], self.of(*statement.exprs))
            self._spread((*statement.other, *statement.body))

    def _add(self, names: Iterable[str], axes: Axes) -> None:
        for name in names if axes else ():
            self.variables[name] = self.variables.get(name, frozenset()) | axes

    def slopes(self, name: Expr) -> dict[int, Expr] | None:
        """For a variable that is linear in the ids, what it gains from one id to the next."""
        if not (name.is_whole and name.type.bytes >= 4 and self._facts.definition(name.text)):
            return None
        form, ids = self._forms(name), {axis: code(global_id(axis)) for axis in self.variables.get(name.text, ())}
        others = [self._forms.atoms[atom] for atom in form.names - set(ids.values())]
        if any(map(self.of_value, others)):
            return None
        found = {axis: self._term(form.coefficient(atom), name) for axis, atom in ids.items()}
        return None if None in found.values() else {axis: slope for axis, slope in found.items() if slope}

    def _term(self, slope: Polynomial, name: Expr) -> Expr | None:
        """One product of scalar parameters, in the variable's type."""
        if len(slope.terms) > 1 or not slope.names <= self._facts.parameters.keys():
            return None
        powers, factor = next(iter(slope.terms.items()), (frozenset(), 0))
        if abs(int(factor)) >= 2**24:
            return None
        product = t.number(int(factor))
        for atom, power in sorted(powers, key=str):
            for _ in range(power):
                product *= t.cast(self._facts.parameters[str(atom)], name.type)
        return product
