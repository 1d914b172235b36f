"""Print the tree as OpenCL C, each line with the place in the user's source that it came from."""

from collections.abc import Iterator

from autotune.rewrites.ir.tree import Body, Expr, Stmt, cast
from autotune.source import Location
from autotune.source.datatypes import DataType

Line = tuple[str, Location]
INDENT, WIDTH = "    ", 110
_LEVELS = (",", "=", "?", "||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %", "prefix", "postfix")
_PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators.split()}
_OF_KIND = {"assign": "=", "ternary": "?", "prefix": "prefix", "cast": "prefix", "template": "prefix"}
_UNCLEAR = ("|", "^", "&", "<<", ">>")  # few readers know how these bind
_MOST_CLEAR = _PRECEDENCE["prefix"]


def code(expr: Expr, least: int = 0) -> str:
    """In parentheses, if it binds less tightly than `least`."""
    operator = expr.text if expr.kind == "binary" else _OF_KIND.get(expr.kind, "postfix")
    text = _bare(expr, _PRECEDENCE[operator])
    return f"({text})" if _PRECEDENCE[operator] < least else text


def _bare(expr: Expr, level: int) -> str:
    parts = expr.operands
    match expr.kind:
        case "call":
            return f"{expr.text}({', '.join(code(part, 1) for part in parts)})"
        case "index":
            return f"{code(parts[0], level)}[{code(parts[1])}]"
        case "member" | "postfix":
            return code(parts[0], level) + expr.text
        case "prefix":
            return expr.text + code(parts[0], level + (parts[0].kind == "prefix"))
        case "cast":
            return f"({_scalar(expr.type)}){code(parts[0], level)}"
        case "assign":
            return f"{code(parts[0], level + 1)} {expr.text} {code(parts[1], level)}"
        case "ternary":
            return f"{code(parts[0], level + 1)} ? {code(parts[1], level + 1)} : {code(parts[2], level)}"
        case "binary":
            level = _MOST_CLEAR if expr.text in _UNCLEAR else level
            left = code(parts[0], level + 2 * (expr.text == "||" and parts[0].text == "&&"))
            right = code(parts[1], min(level + 1 + (expr.text == "||"), _MOST_CLEAR))
            return f"{left}{' ' * (expr.text != ',')}{expr.text} {right}"
        case "template":
            first, *rest = expr.text.split("\0")
            return first + "".join(code(part, level) + after for part, after in zip(parts, rest, strict=True))
    return expr.text


def declaration(datatype: DataType, name: str) -> str:
    held, lengths = datatype, ""
    while held.element:
        held, lengths = held.element, f"{lengths}[{held.length}]"
    if held.target:
        inner = f"*{'const ' * (datatype.const and not lengths)}{name}{lengths}"
        return declaration(held.target, f"({inner})" if held.target.element else inner)
    space = [f"__{datatype.space}"] if datatype.space not in (None, "generic") else []
    qualifiers = [*space, *["const"] * (datatype.const and datatype.space != "constant")]
    return " ".join([*qualifiers, *["volatile"] * datatype.volatile, _scalar(held), name + lengths])


def _scalar(datatype: DataType) -> str:
    return "atomic_" * datatype.atomic + datatype.name


def lines(body: Body, indent: str = INDENT) -> Iterator[Line]:
    for statement in body:
        for text, at in _statement(statement, indent):
            yield from ((part, at) for part in _wrapped(text))


def _statement(statement: Stmt, indent: str) -> Iterator[Line]:
    at, kind = statement.at, statement.kind
    if kind == "shared":
        yield from lines(statement.body, indent)
    elif kind in ("declare", "run", "label", "break", "continue", "return"):
        yield f"{indent}{_simple(statement)};", at
    else:
        yield from [(indent + statement.hint, at)] if statement.hint else []
        yield from _compound(statement, indent)


def _simple(statement: Stmt) -> str:
    match statement.kind, statement.exprs:
        case "declare", [name, *initial]:
            values = [cast(v, name.type) if v.kind == "cast" and v.is_whole and name.is_whole else v for v in initial]
            head = " ".join(filter(None, [declaration(name.type, name.text), statement.hint]))
            return " = ".join([head, *(code(value, 1) for value in values)])
        case "label", values:
            return f"case {code(values[0])}:" if values else "default:"
        case "run", [expr]:
            return code(expr)
    return statement.kind


def _compound(statement: Stmt, indent: str) -> Iterator[Line]:
    at, condition, body = statement.at, code(statement.exprs[0]), statement.body
    head = "do" if statement.kind == "do" else f"{statement.kind} ({condition})"
    if statement.kind == "for":
        head = f"for ({''.join(map(_simple, statement.other))}; {condition}; {code(statement.exprs[1])})"
    has_else = statement.kind == "if" and statement.other
    is_short = len(body) == 1 and body[0].kind in ("run", "break", "continue", "return") and statement.kind != "do"
    if is_short and not has_else and len(line := f"{indent}{head} {_simple(body[0])};") <= WIDTH and body[0].at == at:
        yield line, at
        return
    yield f"{indent}{head} {{", at
    yield from lines(body, indent + INDENT)
    if has_else:
        yield f"{indent}}} else {{", at
        yield from lines(statement.other, indent + INDENT)
    yield f"{indent}}}" + (f" while ({condition});" if statement.kind == "do" else ""), at


def _wrapped(line: str) -> Iterator[str]:
    """Before an operator that lies in as few brackets as can be."""
    indent = line[: len(line) - len(line.lstrip())] + 2 * INDENT
    while len(line) > WIDTH and "'" not in line and '"' not in line:
        depth, breaks = 0, []
        for at, letter in enumerate(line[:WIDTH]):
            depth += (letter in "([") - (letter in ")]")
            if at > max(WIDTH // 2, len(indent) + 8) and line.startswith(
                (" + ", " - ", " && ", " || ", " ? ", " : "), at
            ):
                breaks.append((-depth, at))
        if not breaks:
            break
        yield line[: (at := max(breaks)[1])]
        line = indent + line[at + 1 :]
    yield line
