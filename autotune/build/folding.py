"""Make a configuration's formula, by working out every part of the space that depends on no size."""

import ast
import contextlib

from autotune.build.formula import Formula, Launch, Term, filled
from autotune.config import Config, Value
from autotune.errors import InputError
from autotune.hardware import Device
from autotune.space.enumeration import rules
from autotune.space.expression import Expression
from autotune.space.model import LaunchSpec, Space


def formula_of(space: Space, config: Config, device: Device) -> Formula:
    folder = _Folder({f"device.{name}": limit for name, limit in device.limits.items()} | config)
    defines = {name: folder.define(name, define) for name, define in space.defines.items()}
    demands = dict.fromkeys(folder.term(rule.test) for rule in rules(space))
    return Formula(
        config=config,
        defines=defines,
        options=" ".join(filter(None, (filled(option.text, folder.known) for option in space.options))),
        requires=[demand for demand in demands if isinstance(demand, str) or not demand],
        launches=[folder.launch(launch) for launch in space.launches],
    )


class _Folder(ast.NodeTransformer):
    def __init__(self, known: dict[str, Value]) -> None:
        self.known = known

    def term(self, expression: Expression) -> Term:
        text = ast.unparse(self.visit(Expression(expression.text, expression.where).tree))  # a tree of our own
        if (value := self._constant(text)) is None or isinstance(value, str):
            return text
        return int(value) if isinstance(value, bool) else value

    def define(self, name: str, expression: Expression) -> Term:
        term = self.term(expression)
        if (value := self._constant(expression.text)) is not None:
            self.known[name] = value
        return term

    def launch(self, spec: LaunchSpec) -> Launch:
        global_size, local_size = list(map(self.term, spec.global_size)), list(map(self.term, spec.local_size or ()))
        return Launch(filled(spec.kernel.text, self.known), global_size, local_size)

    def visit(self, node: ast.AST) -> ast.AST:
        value = self._constant(ast.unparse(node)) if isinstance(node, ast.expr) else None
        return self.generic_visit(node) if value is None else ast.parse(repr(value), mode="eval").body

    def _constant(self, text: str) -> Value | None:
        with contextlib.suppress(InputError):  # a list, or a division by zero in a branch that is never taken
            if (expression := Expression(text, "")).names <= self.known.keys():
                return expression.value(self.known)
        return None
