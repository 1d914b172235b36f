"""Expressions from space files, checked against a list of what is allowed. `evaluation` works them out."""

import ast
import contextlib
import functools
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, cast

from autotune.config import Value
from autotune.errors import InputError, suggestion
from autotune.space.evaluation import ARITHMETIC, COMPARISONS, FUNCTIONS, Evaluation, Scope, name_of, require_call

MAX_LENGTH = 4000
MAX_LIST_LENGTH = 100_000  # of the text that `evaluate` takes
MAX_DEPTH = 100
_WRONG_TYPE = "an operand has the wrong type: arithmetic takes numbers, bits whole ones, and lists can only be joined"


@dataclass(frozen=True)
class Expression:
    text: str
    where: str  # the file and key, for messages

    @classmethod
    def checked(cls, text: str, where: str, known: Collection[str]) -> "Expression":
        """Refuses text that is not an expression over the known names."""
        if len(text) > MAX_LENGTH:
            raise InputError(f"{where}: the expression is longer than {MAX_LENGTH} characters; split it with [defines]")
        expression = cls(text, where)
        for name in sorted(expression.names - set(known)):
            raise expression.error(f"unknown name {name!r}; {suggestion(name, known)}")
        return expression

    @functools.cached_property
    def tree(self) -> ast.expr:
        try:
            return ast.parse(f"({self.text.strip()}\n)", mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            hint = "write and, or, not in place of &&, ||, !" if set(self.text) & set("&|!") else "use Python's syntax"
            raise self.error(f"not an expression; {hint}") from None

    @functools.cached_property
    def names(self) -> frozenset[str]:
        with self._explained():
            return frozenset(self._names(self.tree, depth=0))

    def _names(self, node: ast.expr, depth: int) -> list[str]:
        if depth > MAX_DEPTH:
            raise self.error(f"nested more than {MAX_DEPTH} deep; split it with [defines]")
        if name := name_of(node):
            return [name]
        return [name for operand in self._operands(node) for name in self._names(operand, depth + 1)]

    def _operands(self, node: ast.expr) -> list[ast.expr]:
        match node:
            case ast.Constant(value=bool() | int() | float() | str()):
                return []
            case ast.Compare(left=left, ops=[ast.In() | ast.NotIn()], comparators=[ast.Tuple() | ast.List() as listed]):
                return [left, *listed.elts]
            case ast.Compare() if all(type(op) in COMPARISONS for op in node.ops):
                return [node.left, *node.comparators]
            case ast.BinOp() if type(node.op) in ARITHMETIC:
                return [node.left, node.right]
            case ast.UnaryOp() | ast.BoolOp() | ast.IfExp():
                return [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
            case ast.Call(func=ast.Name(id=name), keywords=[]):
                require_call(name, len(node.args))
                return node.args
        raise self.error(f"only arithmetic, comparisons, logic and {', '.join(FUNCTIONS)} are allowed")

    def error(self, problem: str) -> InputError:
        shown = self.text if len(self.text) <= 100 else self.text[:97] + "..."
        return InputError(f'{self.where}: "{shown}": {problem}')

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OverflowError:
            raise self.error("the result is too large; whole numbers must stay below 2**63") from None
        except TypeError:
            raise self.error(_WRONG_TYPE) from None
        except (ValueError, RecursionError) as error:
            raise self.error(str(error)) from None

    def columns(self, scope: Scope) -> tuple[Any, Any]:
        """The values, and where they are undefined, as after a division by zero. Each is a column or a single value."""
        evaluation = Evaluation()
        with self._explained():
            return evaluation.value(self.tree, scope), evaluation.undefined

    def value(self, scope: Scope) -> Value:
        value, undefined = self.columns(scope)
        if undefined:
            raise self.error("division by zero, a negative shift or the root of a negative number")
        return cast(Value, value)

    def number(self, scope: Scope) -> int | float:
        value = self.value(scope)
        if isinstance(value, str):
            raise self.error(f"gives the text {value!r} where a number is needed")
        return value

    def count(self, scope: Scope, least: int = 1) -> int:
        value = self.number(scope)
        if not (value >= least and value % 1 == 0):
            wanted = "a positive whole number" if least else "a whole number of 0 or more"
            raise self.error(f"gives {value} where {wanted} is needed")
        return int(value)


def evaluate(text: str, where: str, scope: Scope | None = None) -> Any:
    """For other tuners' files and the lock file. It also takes lists, such as `[2**i for i in range(6)]`."""
    expression = Expression(text, where)
    if len(text) > MAX_LIST_LENGTH:
        raise expression.error(f"it is longer than {MAX_LIST_LENGTH} characters; shorten it")
    return expression.value(scope or {})
