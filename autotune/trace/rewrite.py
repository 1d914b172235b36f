"""Turn one kernel, and the functions that it calls, into a program that counts and logs what it does."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import resources

from autotune.source import Location
from autotune.source.syntax import Node, reachable
from autotune.trace.dataflow import Origins, RunTimeValues
from autotune.trace.expressions import KERNEL_KEY, ExpressionRewriter
from autotune.trace.log import layout_macros
from autotune.trace.sites import KernelMap, MemoryObject, Region
from autotune.trace.statements import StatementRewriter, registration

_RUNTIME = resources.files(__package__).joinpath("runtime.cl").read_text(encoding="utf-8")
_KERNEL_PARAMETERS = "__global const ulong *restrict _tr_setup, __global ulong *restrict _tr_log"
_HELPER_PARAMETERS = "_tr_state *_tr, uint _tr_key"


@dataclass(frozen=True)
class Rewritten:
    source: str
    map: KernelMap
    location: Location  # of the kernel


def rewrite(declarations: list[Node], kernel: str) -> Rewritten:
    return _ProgramRewriter(declarations, kernel).rewritten()


def _memory_objects(declarations: list[Node], entry: Node) -> Iterator[tuple[int | None, MemoryObject]]:
    for index, parameter in enumerate(entry.of_kind("PARM_DECL")):
        if space := parameter.type.target and parameter.type.target.space:
            yield parameter.declared_at, MemoryObject(parameter.name, space, index)
    for node in declarations:
        if node.kind == "VAR_DECL" and node.type.space:
            yield node.declared_at, MemoryObject(node.name, node.type.space)


def _region_macro(index: int, region: Region) -> str:
    count = f"++_tr->runs[{index}]" if region.counted else "0"
    return f"#define _TR_ENTER_{index}(key) " + (
        f"_tr_enter_keyed(_tr, {index}, key)" if region.keyed else f"(void){count}"
    )


def _parameter_list(function: Node, first: str) -> str:
    return f"({', '.join([first, *(parameter.code for parameter in function.of_kind('PARM_DECL'))])})"


class _ProgramRewriter:
    def __init__(self, declarations: list[Node], kernel: str) -> None:
        self._declarations = declarations
        functions = reachable(declarations, kernel)
        self._entry, self._helpers = functions[0], Counter(function.name for function in functions[1:])
        inner = [node for function in functions for node in function.walk()]
        objects = dict(_memory_objects(declarations + inner, self._entry))
        self._map = KernelMap(list(objects.values()))
        self._roots = {declaration: index for index, declaration in enumerate(objects)}
        origins = Origins(functions, self._roots)
        self._expressions = ExpressionRewriter(self._map, origins, RunTimeValues(functions), self._helpers)

    def rewritten(self) -> Rewritten:
        """The kernel goes last, where every variable in constant memory is in scope."""
        text, position, pieces = self._entry.source.text, 0, []
        for function in (node for node in self._declarations if node.kind == "FUNCTION_DECL"):
            pieces += [text[position : function.start], self._helper(function)]
            position = function.end
        pieces += [text[position:], self._kernel()]
        macros = [_region_macro(index, region) for index, region in enumerate(self._map.regions)]
        source = "\n".join([*layout_macros(self._map), *macros, _RUNTIME, *pieces])
        return Rewritten(source, self._map, self._entry.location)

    def _helper(self, function: Node) -> str:
        """A kernel that another one calls becomes a plain function. Functions that are never called are dropped."""
        if function.name not in self._helpers:
            return ""
        overloadable = "__attribute__((overloadable)) " * (self._helpers[function.name] > 1)
        head = f"_TR_FUNCTION {overloadable}{function.type.name} {function.name}"
        head += _parameter_list(function, _HELPER_PARAMETERS)
        if not function.body:
            return head
        accessors, contents = self._contents(function.body, "_tr_key")
        return f"{accessors}{head} {{\n{contents}\n}}"

    def _kernel(self) -> str:
        body = self._entry.body
        assert body
        has_labels = any(node.kind == "LABEL_STMT" for node in body.walk())
        accessors, contents = self._contents(body, "_tr_key" if has_labels else KERNEL_KEY, entry=True)
        parameters = _parameter_list(self._entry, _KERNEL_PARAMETERS)
        head = f"__kernel __attribute__((_TR_ATTRIBUTES)) void {self._entry.name}{parameters} {{"
        return "\n".join([accessors, *self._constants(), head, *self._opening(), contents, *self._closing(), "}"])

    def _contents(self, body: Node, key: str, entry: bool = False) -> tuple[str, str]:
        """The accessors that this body is the first to use, and its statements."""
        expressions, known = self._expressions, len(self._expressions.accessors)
        expressions.key, expressions.region = key, None
        enter = expressions.open_region(branch=True)
        contents = StatementRewriter(self._map, expressions, self._roots, entry).contents(body)
        new = list(expressions.accessors.items())[known:]
        return "".join(accessor.definition(name) for accessor, name in new), f"{enter};\n{contents}"

    def _opening(self) -> Iterator[str]:
        yield "_tr_state _tr_own = {0}, *_tr = &_tr_own; uint _tr_key = 0; _tr_begin(_tr, _tr_setup, _tr_log);"
        for index, memory in enumerate(self._map.objects):
            if memory.argument is not None:
                yield f"_tr->base[{index}] = (size_t){memory.name};"
                yield f"_tr->size[{index}] = _tr_setup[_TR_SIZES + {index}];"
        yield "_tr_find_constants(_tr);"

    def _constants(self) -> Iterator[str]:
        """In a function of their own, where the kernel's parameters cannot hide them."""
        yield "_TR_FUNCTION void _tr_find_constants(_tr_state *_tr) {"
        variables = [node for node in self._declarations if node.declared_at in self._roots]
        yield from (registration(variable, self._roots[variable.declared_at]) for variable in variables)
        yield "}"

    def _closing(self) -> Iterator[str]:
        yield "_tr_end: if (_tr_has_room(_tr, _TR_RUNS_TRACK, 0)) {"
        for index, region in enumerate(self._map.regions):
            if region.counted:
                yield f"    *_tr_record(_tr, _TR_RUNS_TRACK, {index}, 1) = _tr->runs[{index}];"
        yield "}"
