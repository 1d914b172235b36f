"""Turn scalar arguments into constants, and drop the tests that the launch's sizes then settle."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from autotune.rewrites import Choices, Settings
from autotune.rewrites.ir import NotApplicableError
from autotune.rewrites.ir.arithmetic import Intervals, global_id
from autotune.rewrites.ir.tree import Body, Expr, Stmt, binary, call, declare, expressions, names, rebuilt, variable
from autotune.rewrites.variant import Variant

_SUFFIXES = {"uint": "u", "long": "L", "ulong": "UL", "float": "f"}


def choices(kernel: Variant) -> Choices:
    apply(kernel, {})
    return {"fold": (0, 1)}


def apply(kernel: Variant, settings: Settings) -> Variant:
    kernel.require_source()
    parameters, at = kernel.unit.parameters, kernel.unit.location
    values = {n: value for n, parameter in enumerate(parameters) if (value := _value(kernel, n, parameter))}
    constants = [
        declare(at, variable(parameters[n].text, parameters[n].type, const=True), v) for n, v in values.items()
    ]
    folded = replace(kernel, body=(*constants, *kernel.body), folded={n: _text(v) for n, v in values.items()})
    body = _settled(folded)
    if not values and body == folded.body:
        varies = any(
            p.type.is_number and data is None for p, data in zip(parameters, kernel.launch.scalars, strict=True)
        )
        raise NotApplicableError("its scalars vary between launches" if varies else "no scalar would gain from it")
    fixed = [f"{parameters[n].text} = {text}" for n, text in folded.folded.items()]
    deeds = [f"makes constants of {', '.join(fixed)}"] * bool(fixed)
    deeds += ["drops tests that every work-item passes"] * (body != folded.body)
    return folded.changed("fold", " and ".join(deeds), None, body=body, fixes_sizes=body != folded.body)


def _value(kernel: Variant, position: int, parameter: Expr) -> Expr | None:
    """A float gains only where it spares a division or a call, and is likelier to differ in the next run."""
    data, datatype = kernel.launch.scalars[position], parameter.type
    if not (
        data
        and datatype.is_number
        and datatype.lanes == 1
        and len(data) == datatype.bytes > (datatype.name == "half") * 2
    ):
        return None
    nodes = list(expressions(kernel.body))
    if datatype.family == "float":
        costly = (
            n.operands[-1:] if n.kind != "call" else n.operands
            for n in nodes
            if n.text in ("/", "/=") or n.kind == "call"
        )
        alone = (part for parts in costly for part in parts if names(part.walk()) <= kernel.facts.parameters.keys())
        nodes = [node for part in alone for node in part.walk()]
    kind = "f" if datatype.family == "float" else "u" if datatype.name.startswith("u") else "i"
    value = np.frombuffer(data, f"{kind}{datatype.bytes}")[0]
    if parameter.text not in names(nodes) or not np.isfinite(value) or (kind == "i" and value == np.iinfo(value).min):
        return None
    size = Expr("literal", str(abs(value)) + _SUFFIXES.get(datatype.name, ""), type=replace(datatype, const=False))
    return Expr("prefix", "-", (size,), size.type) if np.signbit(value) else size


def _text(value: Expr) -> str:
    return "".join(node.text for node in value.walk()).rstrip("uULf")


def _settled(kernel: Variant) -> Body:
    fixed = [axis for axis, step in enumerate(kernel.steps) if not step and not kernel.launch.has_offset]
    known = {global_id(axis): (0, kernel.sizes[axis] - 1) for axis in fixed}
    ranges = Intervals(
        kernel.facts, known | {call("get_global_size", axis): (kernel.sizes[axis],) * 2 for axis in fixed}
    )

    def simpler(condition: Expr) -> Expr:
        if condition.kind != "binary" or condition.text not in ("&&", "||"):
            return condition
        left, right = map(simpler, condition.operands)
        neutral = condition.text == "&&"
        return (
            right
            if ranges.truth(left) is neutral
            else left
            if ranges.truth(right) is neutral
            else binary(condition.text, left, right)
        )

    def settle(statement: Stmt) -> Iterable[Stmt]:
        if statement.kind != "if" or any(part.type.lanes > 1 for part in statement.exprs[0].walk()):
            return (statement,)
        if (truth := ranges.truth(statement.exprs[0])) is not None:
            return statement.body if truth else statement.other
        return (replace(statement, exprs=(simpler(statement.exprs[0]),)),)

    return rebuilt(kernel.body, settle)
