"""Turn libclang's tree of a kernel's body into ours, in which every variable has a name of its own."""

import re
from collections.abc import Iterator
from dataclasses import replace

from autotune.rewrites.ir import NotApplicableError
from autotune.rewrites.ir.tree import NOTHING, Body, Expr, Stmt, StmtKind, cast, declare, number
from autotune.source.datatypes import DataType
from autotune.source.syntax import LOOPS, Node, loop_parts

WORD = re.compile(r"[A-Za-z_]\w*")
_JUMPS: dict[str, StmtKind] = {"BREAK_STMT": "break", "CONTINUE_STMT": "continue", "RETURN_STMT": "return"}
_LOOPS: dict[str, StmtKind] = {"FOR_STMT": "for", "WHILE_STMT": "while", "DO_STMT": "do"}
_KEPT_AS_TEXT = ("CSTYLE_CAST_EXPR", "COMPOUND_LITERAL_EXPR", "INIT_LIST_EXPR", "UNEXPOSED_EXPR")
_REFERENCES = ("TYPE_REF", "MEMBER_REF")
_CALLED = {"GOTO_STMT": "a goto", "LABEL_STMT": "a label", "ASM_STMT": "inline assembly"}


class FreshNames:
    def __init__(self, taken: frozenset[str]) -> None:
        self.taken = set(taken)

    def __call__(self, wanted: str) -> str:
        name, count = wanted, 1
        while name in self.taken:
            name = f"{wanted}_{(count := count + 1)}"
        self.taken.add(name)
        return name


class BodyReader:
    def __init__(self, function: Node, fresh: FreshNames, outer: set[str]) -> None:
        """`outer` names what is declared at file scope or is called, which no variable may hide."""
        self._function, self._fresh, self._used = function, fresh, set(outer)
        self._variables: dict[int | None, Expr] = {}
        self.parameters = tuple(self._new(node, node.name) for node in function.of_kind("PARM_DECL"))

    def body(self) -> Body:
        block = self._function.body
        assert block
        if re.search(r"#\s*pragma\s+(OPENCL|pack)", block.code):
            raise NotApplicableError("it has a pragma of OpenCL's inside its body")
        return self._block(block)

    def _new(self, node: Node, name: str) -> Expr:
        self._used.add(name)
        self._variables[node.declared_at] = Expr("name", name, type=node.type)
        return self._variables[node.declared_at]

    def _block(self, node: Node | None) -> Body:
        return tuple(self._statements(node)) if node else ()

    def _statements(self, node: Node) -> Iterator[Stmt]:
        kind, at, children = node.kind, node.location, node.children
        if kind in ("COMPOUND_STMT", "DECL_STMT", "NULL_STMT"):
            yield from (statement for child in children for statement in self._statements(child))
        elif kind == "VAR_DECL":
            yield self._declaration(node)
        elif kind == "IF_STMT":
            branches = self._block(children[1]), self._block(children[2] if children[2:] else None)
            yield Stmt("if", at, (self._expr(children[0]),), *branches)
        elif kind in LOOPS:
            yield from self._loop(node, "")
        elif kind == "UNEXPOSED_STMT" and children and children[-1].kind in LOOPS:
            yield from self._loop(children[-1], " ".join(node.source.text[node.start : children[-1].start].split()))
        elif kind == "SWITCH_STMT":
            yield Stmt("switch", at, (self._expr(children[0]),), tuple(self._cases(children[1])))
        elif kind in _JUMPS and not children:
            yield Stmt(_JUMPS[kind], at)
        else:
            yield Stmt("run", at, (self._expr(node),))

    def _cases(self, node: Node) -> Iterator[Stmt]:
        for child in node.children if node.kind == "COMPOUND_STMT" else [node]:
            while child.kind in ("CASE_STMT", "DEFAULT_STMT") and len(child.children) <= 2:
                *values, child = child.children
                yield Stmt("label", child.location, tuple(map(self._expr, values)))
            yield from self._statements(child)

    def _loop(self, node: Node, hint: str) -> Iterator[Stmt]:
        start, condition, step, body = loop_parts(node)
        first = self._block(start)
        header = tuple(self._expr(part) if part else NOTHING for part in (condition, step))
        yield from first if len(first) > 1 else ()
        yield Stmt(_LOOPS[node.kind], node.location, header, self._block(body), first if len(first) == 1 else (), hint)

    def _declaration(self, node: Node) -> Stmt:
        attributes = [child.code for child in node.children if child.kind.endswith("ATTR")]
        if not _can_be_spelled(node.type) or not all(re.fullmatch(r"aligned\s*\([\d\s*]+\)", a) for a in attributes):
            raise _refusal(node, f"the type of {node.name}")
        name = self._new(node, self._fresh(node.name) if node.name in self._used else node.name)
        statement = declare(node.location, name, self._expr(node.initializer) if node.initializer else None)
        return replace(statement, hint=" ".join(f"__attribute__(({attribute}))" for attribute in attributes))

    def _expr(self, node: Node) -> Expr:
        node = node.bare
        if node.kind == "DECL_REF_EXPR" and node.declared_at in self._variables:
            return self._variables[node.declared_at]
        is_leaf = node.kind.endswith("_LITERAL") or node.kind in ("DECL_REF_EXPR", "CXX_BOOL_LITERAL_EXPR")
        if is_leaf or WORD.fullmatch(node.code):  # the second is one of the compiler's macros
            return Expr("literal", node.code, type=node.type)
        if node.kind == "CXX_UNARY_EXPR" and not set(WORD.findall(node.code)) & self._variable_names:
            return Expr("literal", " ".join(node.code.split()), type=node.type)
        if node.kind == "CXX_UNARY_EXPR" and node.name and self._measures_a_variable(node):
            return cast(number(int(node.name)), node.type)
        children = [child for child in node.children if child.kind not in _REFERENCES]
        return self._operation(node, children[1:] if node.kind == "CALL_EXPR" else children)

    def _measures_a_variable(self, size: Node) -> bool:
        """And not a type that only names one, nor a pointer, whose size is the device's to say."""
        first = WORD.findall(size.code)[1]
        return any(v.text == first and not v.type.target for v in self._variables.values())

    @property
    def _variable_names(self) -> set[str]:
        return {node.name for node in self._function.walk() if node.kind in ("VAR_DECL", "PARM_DECL")}

    def _operation(self, node: Node, children: list[Node]) -> Expr:
        if not (node.kind.endswith(("_EXPR", "_OPERATOR")) and (children or node.kind == "CALL_EXPR")):
            raise _refusal(node, _CALLED.get(node.kind, "this construct"))
        operator, parts, datatype = node.operator, tuple(map(self._expr, children)), node.type
        match node.kind:
            case "CALL_EXPR":
                return Expr("call", node.name, parts, datatype)
            case "ARRAY_SUBSCRIPT_EXPR":
                return Expr("index", "", parts[::-1] if parts[0].is_whole else parts, datatype)
            case "UNARY_OPERATOR" if operator == "*":
                return replace(parts[0][0], type=datatype)
            case "UNARY_OPERATOR" if not operator.isidentifier():
                return Expr("prefix" if node.start < children[0].start else "postfix", operator, parts, datatype)
            case "BINARY_OPERATOR" | "COMPOUND_ASSIGNMENT_OPERATOR":
                is_plain = node.kind == "BINARY_OPERATOR" and operator != "="
                return Expr("binary" if is_plain else "assign", operator, parts, datatype)
            case "CONDITIONAL_OPERATOR":
                return Expr("ternary", "", parts, datatype)
            case "CSTYLE_CAST_EXPR" if datatype.is_number and datatype.lanes == 1:
                return cast(parts[-1], datatype)
        if node.kind == "MEMBER_REF_EXPR" or node.is_swizzle:
            whole = parts[0][0] if operator.startswith("->") else parts[0]
            return Expr("member", "." + operator.lstrip(".->"), (whole,), datatype)
        return Expr("template", _template(node, children), parts, datatype)


def _template(node: Node, children: list[Node]) -> str:
    edges = [node.start, *(edge for child in children for edge in (child.start, child.end)), node.end]
    pieces = [re.sub(r"\s+", " ", node.source.text[a:b]) for a, b in zip(edges[::2], edges[1::2], strict=True)]
    if node.kind not in _KEPT_AS_TEXT or edges != sorted(edges) or "?" in "".join(pieces):
        raise _refusal(node, "this construct")
    return "\0".join(pieces)


def _can_be_spelled(datatype: DataType) -> bool:
    if inner := datatype.element or datatype.target:
        return _can_be_spelled(inner) and bool(datatype.target or datatype.length)
    return not datatype.is_nameless and (datatype.family != "other" or datatype.name != "void")


def _refusal(node: Node, what: str) -> NotApplicableError:
    return NotApplicableError(f"the rewriter cannot follow {what} at {node.location}")
