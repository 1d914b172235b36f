"""A build's header: the first winner as macros, and a C function that finds the one for a device and size."""

import ast
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

from autotune.build.job import place
from autotune.build.lock import WHERE, Formula, Sizes, Term, Winner, value_of
from autotune.config import PLACEHOLDER, Value, config_text, define_options, macro_text, substituted
from autotune.errors import InputError
from autotune.export.header import Constants, c_bytes, c_comment, c_name, c_string, header_text, macro_prefix
from autotune.rewritten import RewrittenKernel
from autotune.space.evaluation import FUNCTIONS
from autotune.space.expression import Expression

_OPERATIONS: dict[type | str, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.FloorDiv: "floor_div", ast.Mod: "mod",
    ast.LShift: "left", ast.RShift: "right", ast.BitAnd: "bit_and", ast.BitOr: "bit_or", ast.BitXor: "bit_xor",
    ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.And: "and",
    ast.Or: "or", ast.Not: "not", ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert",
    **{name: name for name in FUNCTIONS},
}  # fmt: skip
_MOST_MULTIPLICATIONS = 8  # a small power needs no libm
_RUNTIME = Path(__file__).with_name("lookup.h")
_MOST_LAUNCHES, _MOST_MACROS, _MOST_SIZES = 16, 128, 32  # as in lookup.h


def c_constant(value: Value) -> str:
    if isinstance(value, str):
        return f"autotune_of_text({c_string(value)})"
    if isinstance(value, float):
        return f"autotune_of_real({value!r})"
    return f"autotune_of_whole({value:d}{'.0' if abs(value) >= 2**31 else ''})"


class Translator:
    def __init__(self, names: Sequence[str]) -> None:
        """The names are those of the array `autotune_v`, in order."""
        self._variables = {name: f"autotune_v[{at}]" for at, name in enumerate(names)}

    def term(self, term: Term) -> str:
        return self._c(Expression(term, WHERE).tree) if isinstance(term, str) else c_constant(term)

    def _c(self, node: ast.expr) -> str:
        match node:
            case ast.Constant(value=bool() | int() | float() | str() as value):
                return c_constant(value)
            case ast.Name(id=name) if name in self._variables:
                return self._variables[name]
            case ast.BinOp(op=ast.Pow(), right=ast.Constant(value=int(power))) if 1 < power <= _MOST_MULTIPLICATIONS:
                return _chain(ast.Mult, [self._c(node.left)] * power)
            case ast.BinOp(op=ast.Pow()):
                return f"autotune_power(pow, {self._c(node.left)}, {self._c(node.right)})"
            case ast.BinOp() if type(node.op) in _OPERATIONS:
                return _chain(type(node.op), [self._c(node.left), self._c(node.right)])
            case ast.UnaryOp():
                return _call(type(node.op), self._c(node.operand))
            case ast.BoolOp():
                return _chain(type(node.op), list(map(self._c, node.values)))
            case ast.Compare(ops=[ast.In() | ast.NotIn() as op], comparators=[ast.Tuple() | ast.List() as listed]):
                tests = [_call(ast.Eq, self._c(node.left), self._c(item)) for item in listed.elts]
                found = _chain(ast.Or, tests or [c_constant(0)])
                return found if isinstance(op, ast.In) else _call(ast.Not, found)
            case ast.Compare() if all(type(op) in _OPERATIONS for op in node.ops):
                sides = list(map(self._c, [node.left, *node.comparators]))
                return _chain(ast.And, [_call(type(op), *sides[at : at + 2]) for at, op in enumerate(node.ops)])
            case ast.IfExp():
                return f"autotune_if({self._c(node.test)}, {self._c(node.body)}, {self._c(node.orelse)})"
            case ast.Call(func=ast.Name(id=name), args=[first, *rest]) if name in _OPERATIONS:
                return _chain(name, list(map(self._c, node.args))) if rest else _call(name, self._c(first))
        raise InputError(f"{WHERE}: {ast.unparse(node)!r} is not an expression over the sizes; build with --fresh")


def _call(operation: type | str, *operands: str) -> str:
    return f"autotune_{_OPERATIONS[operation]}({', '.join(operands)})"


def _chain(operation: type | str, operands: Sequence[str]) -> str:
    return functools.reduce(functools.partial(_call, operation), operands)


def lookup_header(name: str, winners: Sequence[Winner], default: Formula) -> str:
    code = "\n\n".join(_functions(macro_prefix(name).lower(), winners, default))
    body = [
        "#if !defined(__OPENCL_VERSION__) && !defined(__OPENCL_C_VERSION__)",
        _RUNTIME.read_text(encoding="utf-8"),
        *(["#include <math.h>"] if "autotune_power(pow" in code else []),
        code,
        "#endif",
    ]
    return header_text(name, _constants(winners[0]), short_names=len(winners) == 1, body="\n".join(body))


def _constants(winner: Winner) -> Constants:
    formula, scope = winner.formula, winner.formula.scope(winner.sizes)

    def counts(terms: Sequence[Term]) -> list[int]:
        return [int(value_of(term, scope)) for term in terms]

    macros = {name: macro_text(scope[name]) for name in formula.macro_names}
    options = " ".join(filter(None, [substituted(formula.options, scope), *define_options(macros)]))
    launches = [  # a local size of 0 is left to the runtime
        (
            substituted(x.kernel, scope),
            counts(x.global_size),
            list(filter(None, counts(x.local_size))),
            None if x.shared_bytes is None else counts([x.shared_bytes])[0],
        )
        for x in formula.launches
    ]
    in_templates = {name: macro_text(scope[name]) for name in formula.in_templates}
    return Constants(winner.device, winner.sizes, macros, options, launches, in_templates)


def _functions(prefix: str, winners: Sequence[Winner], default: Formula) -> Iterator[str]:
    every = [at for winner in winners for at in (winner.sizes, *winner.also_verified)]
    sizes = {name: 0.0 if any(isinstance(at[name], float) for at in every) else 0 for name in winners[0].sizes}

    def row(device: str, at: Sizes, maker: object, match: str, rewritten: str = "NULL") -> str:
        numbers = ", ".join(repr(float(at[name])) for name in sizes) or "0"
        return f"{{{c_string(device)}, {{{numbers}}}, {prefix}_make_{maker}, AUTOTUNE_{match}, {rewritten}}}"

    for number, winner in enumerate(winners):
        about = f"/* The winner {c_comment(place(winner.device, winner.sizes))} */\n"
        yield about + _maker(f"{prefix}_make_{number}", winner.formula, sizes)
        if winner.formula.rewritten:
            yield _rewritten(f"{prefix}_rewritten_{number}", winner, winner.formula.rewritten)
    rows = [
        row(w.device, w.sizes, number, "EXACT", f"&{prefix}_rewritten_{number}" if w.formula.rewritten else "NULL")
        for number, w in enumerate(winners)
    ]
    rows += [row(w.device, at, number, "NEAREST") for number, w in enumerate(winners) for at in w.also_verified]
    if all(winner.default_ms for winner in winners):  # it was right wherever it was tried
        yield "/* The default */\n" + _maker(f"{prefix}_make_default", default, sizes)
        rows += dict.fromkeys(
            row("", at, "default", "DEFAULT") for w in winners for at in (w.sizes, *w.default_verified)
        )
    yield _lookup(prefix, sizes, rows)


def _rewritten(name: str, winner: Winner, kernel: RewrittenKernel) -> str:
    """An autotune_rewritten."""
    _, *written, _ = _constants(winner).launches[kernel.table]
    sizes = [", ".join(map(str, [*(size or ()), 0, 0, 0][:3])) for size in kernel.sizes(*written)]
    launch = f"{{{c_string(kernel.kernel)}, {len(written[0])}, {{{sizes[0]}}}, {{{sizes[1]}}}}}"
    values = [(scalar.argument, bytes.fromhex(scalar.data)) for scalar in kernel.assumptions.scalars]
    conditions = [f"{{{at}, 0, {c_bytes(data)}, {len(data)}}}" for at, data in values]
    conditions += [f"{{{one}, {two}, NULL, 0}}" for one, two in kernel.assumptions.apart]
    lines = [c_string(line).replace("\\012", "\\n") for line in kernel.source.splitlines(keepends=True)]
    fields = [
        *(lines or ["NULL"]),
        f", {c_string(' '.join(kernel.options))}, {kernel.table}, {launch},",
        f"{len(kernel.parameters)}, {len(conditions)}, {name}_conditions",
    ]
    listed = (
        f"static const autotune_condition {name}_conditions[] = {{{', '.join(conditions or ['{0, 0, NULL, 0}'])}}};"
    )
    return f"{listed}\n{_block(f'static const autotune_rewritten {name} =', fields)};"


def _maker(function: str, formula: Formula, sizes: Sizes) -> str:
    """Fills in an autotune_kernel. Its own names start with autotune_, to be safe from other headers' macros."""
    shared = sum(launch.shared_bytes is not None for launch in formula.launches)
    for things, count, most in (
        ("launches", len(formula.launches), _MOST_LAUNCHES),
        ("parameters and defines", len(formula.config) + len(formula.defines) + shared, _MOST_MACROS),
        ("sizes", len(sizes), _MOST_SIZES),
    ):
        if count > most:
            raise InputError(f"a header holds {most} {things} at most, not {count}; use fewer")
    names = [*sizes, *formula.defines]
    lines = [f"(void)autotune_v; /* {c_comment(config_text(formula.config))} */"]
    lines += _statements(formula, names, Translator(names))
    signature = f"static inline void {function}(autotune_kernel *autotune_k, autotune_value *autotune_v)"
    return _block(signature, lines)


def _statements(formula: Formula, names: list[str], c: Translator) -> Iterator[str]:
    for name, term in formula.defines.items():
        yield f"autotune_v[{names.index(name)}] = {c.term(term)};"
    for term in formula.requires:
        yield f"autotune_require(autotune_k, {c.term(term)});"
    yield from (f"autotune_add_option(autotune_k, {piece});" for piece in _pieces(formula.options, c))
    values = {name: c_constant(value) for name, value in formula.config.items()} | {
        n: c.term(n) for n in formula.defines
    }
    yield from (f"autotune_add_macro(autotune_k, {c_string(n)}, {values.pop(n)});" for n in formula.macro_names)
    shared = ((at, x.shared_bytes) for at, x in enumerate(formula.launches) if x.shared_bytes is not None)
    for name, value in (values | {f"LAUNCH{at}_SHARED_BYTES": c.term(term) for at, term in shared}).items():
        yield f"autotune_k->macros[autotune_k->macro_count].name = {c_string(name)}; /* not among the options */"
        yield f"autotune_k->macros[autotune_k->macro_count++].value = {value};"
    for launch in formula.launches:
        yield "autotune_add_launch(autotune_k);"
        yield from (f"autotune_add_to_name(autotune_k, {piece});" for piece in _pieces(launch.kernel, c))
        for items, group in zip(launch.global_size, [*launch.local_size, 0, 0, 0], strict=False):
            yield f"autotune_add_axis(autotune_k, {c.term(items)}, {c.term(group)});"


def _pieces(template: str, c: Translator) -> list[str]:
    parts = enumerate(PLACEHOLDER.split(template))
    return [c.term(part) if at % 2 else c_constant(part) for at, part in parts if part]


def _lookup(prefix: str, sizes: Sizes, rows: list[str]) -> str:
    types = {
        name: ("double", "real") if isinstance(size, float) else ("long long", "whole") for name, size in sizes.items()
    }
    parameters = ["autotune_kernel *autotune_k", "const char *autotune_device"]
    parameters += [f"{c_type} autotune_size_{c_name(name)}" for name, (c_type, _) in types.items()]
    lines = [
        "static const autotune_entry autotune_entries[] = {",
        *(f"    {row}," for row in rows),
        "};",
        "autotune_value autotune_v[AUTOTUNE_MAX_SIZES + AUTOTUNE_MAX_MACROS];",
        *(
            f"autotune_v[{at}] = autotune_of_{kind}((double)autotune_size_{name});"
            for at, (name, (_, kind)) in enumerate(types.items())
        ),
        f"return autotune_find(autotune_k, autotune_device, autotune_v, {len(sizes)}, autotune_entries, {len(rows)});",
    ]
    about = "/* Fills in the kernel for a device (its CL_DEVICE_NAME) and sizes, or returns AUTOTUNE_NONE. */"
    return _block(f"{about}\nstatic inline autotune_match {prefix}_lookup({', '.join(parameters)})", lines)


def _block(signature: str, lines: Sequence[str]) -> str:
    return "\n".join([f"{signature} {{", *(f"    {line}" for line in lines), "}"])
