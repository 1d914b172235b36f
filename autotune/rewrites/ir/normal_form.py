"""Changes that keep a body's meaning and bring the many ways to write a kernel to one, which rewrites look for."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from autotune.rewrites.ir.arithmetic import Forms, global_id
from autotune.rewrites.ir.facts import Facts
from autotune.rewrites.ir.reading import FreshNames
from autotune.rewrites.ir.tree import (
    LOOP_KINDS,
    Body,
    Expr,
    Stmt,
    binary,
    call,
    cast,
    declare,
    edited,
    expressions,
    names,
    rebuilt,
    statements,
)

FactsOf = Callable[[Body], Facts]
_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "==", "&&": "||", "||": "&&"}


def normalised(body: Body, facts_of: FactsOf, fresh: FreshNames) -> Body:
    body = _with_own_copies(body, facts_of(body), fresh)
    outermost = [s for s in body if s.must_be_outermost]
    body = (*outermost, *_without_returns(tuple(s for s in body if s not in outermost)))
    body = _narrowed(body, facts_of(body).escaped, fresh)
    return without_unused(_through_parameters(body, facts_of(body)), facts_of)


def without_unused(body: Body, facts_of: FactsOf) -> Body:
    """Without the variables that nothing mentions."""
    facts = facts_of(body)
    used = names(n for s in statements(body) for e in s.exprs[s.kind == "declare" :] for n in e.walk())
    unused = {name for name, s in facts.declarations.items() if name not in used and facts.effects([s]).is_pure}
    if not unused:
        return body
    return without_unused(
        rebuilt(body, lambda s: () if s.kind == "declare" and s.variable.text in unused else (s,)), facts_of
    )


def _with_own_copies(body: Body, facts: Facts, fresh: FreshNames) -> Body:
    """No parameter changes."""
    copies = {name: replace(p, text=fresh(name)) for name, p in facts.parameters.items() if name in facts.mutable}
    declarations = (declare(body[0].at, copy, facts.parameters[name]) for name, copy in copies.items())
    return (*declarations, *edited(body, lambda node: copies.get(node.text) if node.kind == "name" else None))


def _without_returns(body: Body) -> Body:
    """Of a body that the kernel ends with. A return inside a loop stays."""
    for at, statement in enumerate(body):
        rest = body[at + 1 :]
        if statement.kind == "return":
            return body[:at]
        if statement.kind != "if" or not (_returns(statement.body) or _returns(statement.other) or not rest):
            continue
        yes, no = (_without_returns(b if _returns(b) else (*b, *rest)) for b in (statement.body, statement.other))
        condition, yes, no = (statement.exprs[0], yes, no) if yes else (_negated(statement.exprs[0]), no, ())
        return (*body[:at], replace(statement, exprs=(condition,), body=yes, other=no))
    return body


def _returns(body: Body) -> bool:
    return any(statement.kind == "return" for statement in body)


def _negated(condition: Expr) -> Expr:
    if (condition.kind, condition.text) == ("prefix", "!"):
        return condition.operands[0]
    if condition.kind == "binary" and condition.text in ("&&", "||"):
        return binary(_OPPOSITES[condition.text], *map(_negated, condition.operands))
    if condition.kind == "binary" and condition.text in _OPPOSITES and all(o.is_whole for o in condition.operands):
        return replace(condition, text=_OPPOSITES[condition.text])  # with a NaN, a float's would differ
    return Expr("prefix", "!", (condition,))


def _narrowed(body: Body, escaped: set[str], fresh: FreshNames) -> Body:
    """Each variable is declared where it first gets a value, and anew in each loop that counts with it."""
    for declaration in reversed([s for s in body if s.kind == "declare"]):
        name, initial = declaration.variable, declaration.initial
        is_movable = not (name.type.space or name.text in escaped or declaration.hint) and name.type.is_number
        if is_movable and not (initial and any(n.kind in ("name", "call") for n in initial.walk())):
            at = next(at for at, statement in enumerate(body) if statement is declaration)
            moved = _sunk(declaration, body[at + 1 :], False, [name.text], fresh)
            body = body if moved is None else (*body[:at], *moved)

    def within(statement: Stmt) -> Stmt:
        other = _narrowed(statement.other, escaped, fresh) if statement.kind == "if" else statement.other
        return replace(statement, body=_narrowed(statement.body, escaped, fresh), other=other)

    return tuple(statement if statement.kind == "switch" else within(statement) for statement in body)


def _sunk(declaration: Stmt, body: Body, repeats: bool, spare: list[str], fresh: FreshNames) -> Body | None:
    """The body with the declaration inside it; None if a value would then be lost."""
    name = declaration.variable
    if not (users := [at for at, s in enumerate(body) if name.text in names(expressions([s]))]):
        return body
    first = body[users[0]]

    def declared_as(value: Expr, scope: Body) -> tuple[Stmt, Body]:
        own = replace(name, text=spare.pop() if spare else fresh(name.text))
        return declare(first.at, own, value), edited(scope, lambda node: own if node == name else None)

    if value := _first_value(first, name):
        new, rest = declared_as(value, body[users[0] + 1 :])
        return (*body[: users[0]], new, *rest)
    if _overwritten_first(body[users[0] + 1 :], name) and (
        inner := _sunk_into(first, declaration, repeats, spare, fresh)
    ):
        later = _sunk(replace(declaration, exprs=(name,)), body[users[0] + 1 :], True, spare, fresh)
        if later is not None:
            return (*body[: users[0]], inner, *later)
    if repeats or not spare:
        return None
    spare.clear()
    return (*body[: users[0]], declaration, *body[users[0] :])


def _sunk_into(statement: Stmt, declaration: Stmt, repeats: bool, spare: list[str], fresh: FreshNames) -> Stmt | None:
    name = declaration.variable
    if statement.kind == "for" and statement.other and _first_value(statement.other[0], name):
        start, loop = _sunk(declaration, (statement.other[0], replace(statement, other=())), True, spare, fresh) or ()
        return replace(loop, other=(start,))
    header = [*statement.exprs, *(e for s in statement.other if statement.kind == "for" for e in s.exprs)]
    if statement.kind not in ("if", *LOOP_KINDS) or name.text in names(n for expr in header for n in expr.walk()):
        return None
    repeats |= statement.kind != "if"
    body = _sunk(declaration, statement.body, repeats, spare, fresh)
    other = _sunk(declaration, statement.other, repeats, spare, fresh)
    return None if body is None or other is None else replace(statement, body=body, other=other)


def _overwritten_first(body: Body, name: Expr) -> bool:
    """A quick test, which `_sunk` makes sure of."""
    first = next((s for s in body if name.text in names(expressions([s]))), None)
    return not first or first.kind in ("if", *LOOP_KINDS) or _first_value(first, name) is not None


def _first_value(statement: Stmt, name: Expr) -> Expr | None:
    """What the statement sets the variable to, without reading it."""
    expr = statement.exprs[0] if statement.kind == "run" else None
    if not expr or (expr.kind, expr.text) != ("assign", "=") or expr.operands[0] != name:
        return None
    return None if name.text in names(expr.operands[1].walk()) else expr.operands[1]


def _through_parameters(body: Body, facts: Facts) -> Body:
    """`row[k]` becomes `a[i * n + k]`, where `row` is `a + i * n`."""

    def parts(pointer: Expr) -> Iterator[Expr]:
        """A parameter and the offsets from it, if the pointer is no more than that."""
        known = facts.declarations.get(pointer.text) if pointer.kind == "name" else None
        if known and known.initial and pointer.text not in facts.mutable:
            found = list(parts(known.initial))
            is_alike = found and _held(found[0]) == _held(pointer) and all(map(facts.is_plain, found[1:]))
            yield from found if is_alike else [pointer]
        elif (pointer.kind, pointer.text) == ("binary", "+") and pointer.operands[0].type.target:
            yield from (*parts(pointer.operands[0]), pointer.operands[1])
        elif (pointer.kind, pointer.text) == ("prefix", "&") and _is_through_pointer(place := pointer.operands[0]):
            yield from (*parts(place.operands[0]), place.operands[1])
        else:
            yield pointer

    def direct(node: Expr) -> Expr | None:
        if not _is_through_pointer(node):
            return None
        base, *offsets = parts(node.operands[0])
        terms = [term.changed(direct) for term in (*offsets, node.operands[1])]
        kinds = {term.type.name for term in terms if term.value is None}
        if base.text not in facts.parameters or not offsets or len(kinds) > 1:  # a sum of mixed types may wrap
            return None
        return replace(base[sum(terms[1:], terms[0])], type=node.type)

    return edited(body, direct)


def _is_through_pointer(node: Expr) -> bool:
    return node.kind == "index" and node.operands[0].type.family == "pointer"


def _held(pointer: Expr) -> object:
    target = pointer.type.target
    return target and not target.element and (target.name, target.volatile)


def with_global_ids(body: Body, facts_of: FactsOf, sizes: Sequence[Expr]) -> Body:
    """The group's number times its size, plus the place in it, is the global id. `sizes` spell the former."""
    forms = Forms(facts := facts_of(body))
    spelled = {
        forms(call("get_group_id", axis) * size + call("get_local_id", axis)): global_id(axis)
        for axis, size in enumerate(sizes)
    }

    def whole(node: Expr) -> Expr | None:
        is_sum = (node.kind, node.text) == ("binary", "+") and facts.is_plain(node)
        found = spelled.get(forms(node)) if is_sum else None
        return found and cast(found, node.type)

    return without_unused(edited(body, whole), facts_of)
