"""Turn one kernel, and the functions that it calls, into a program that counts and logs what it does."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import resources

from autotune.source import Location
from autotune.source.syntax import Node, reachable
from autotune.trace.calls import helper_name, image_number
from autotune.trace.dataflow import Origins
from autotune.trace.log import layout_macros
from autotune.trace.probes import KERNEL_KEY, Probes
from autotune.trace.sites import KernelMap, MemoryObject, Region
from autotune.trace.statements import StatementRewriter, registration, variable_registration

_RUNTIME = resources.files(__package__).joinpath("runtime.cl").read_text(encoding="utf-8")
_KERNEL_PARAMETERS = "__global const ulong *restrict _tr_setup, __global ulong *restrict _tr_log"
_HELPER_PARAMETERS = "_tr_state *_tr, uint _tr_key"
_SUB_GROUP_ATTRIBUTES = ("intel_reqd_sub_group_size", "vec_type_hint")
_NVIDIA_WAVE_WIDTH = 32


@dataclass(frozen=True)
class Rewritten:
    source: str
    map: KernelMap
    location: Location  # of the kernel
    attributes: list[str]  # those of the kernel that decide the size of a sub-group
    inlined_sites: int  # a function's count once for each call to it


def rewrite(declarations: list[Node], kernel: str) -> Rewritten:
    return _ProgramRewriter(declarations, kernel).rewritten()


def _memory_objects(declarations: list[Node], entry: Node) -> Iterator[tuple[int | None, MemoryObject]]:
    for index, parameter in enumerate(entry.of_kind("PARM_DECL")):
        if space := parameter.type.target and parameter.type.target.space:
            yield parameter.declared_at, MemoryObject(parameter.name, space, index, "restrict" in parameter.code)
    for node in declarations:
        if node.kind == "VAR_DECL" and node.type.space and node.type.family != "sampler":
            yield node.declared_at, MemoryObject(node.name, node.type.space, alignment=_alignment(node))


def _alignment(variable: Node) -> int:
    datatype = variable.type
    while datatype.element:
        datatype = datatype.element
    asked = (re.search(r"aligned_*\W+(\d+)", part.code) for part in variable.children)
    return max([datatype.alignment, *(int(found[1]) for found in asked if found)])


def _region_macro(index: int, region: Region) -> str:
    count = f"++_tr->runs[{index}]" if region.counted else "0"
    return f"#define _TR_ENTER_{index}(key) " + (
        f"_tr_enter_keyed(_tr, {index}, key)" if region.keyed else f"(void){count}"
    )


def _in_parentheses(text: str, start: int) -> str:
    """What the first pair from there on holds."""
    start, depth = text.index("(", start), 0
    for end in range(start, len(text)):
        depth += (text[end] == "(") - (text[end] == ")")
        if not depth:
            break
    return text[start + 1 : end]


def _parameter_list(function: Node, *first: str) -> str:
    """From the text, since libclang leaves some qualifiers and attributes out of a parameter."""
    text, parameters = function.source.text, function.of_kind("PARM_DECL")
    own = [_in_parentheses(text, function.declared_at or function.start)] if parameters else []
    return f"({', '.join([*first, *own])})"


def _prototype(function: Node) -> str:
    """For sizeof and typeof, which call nothing, and for a function that the device's compiler supplies."""
    head = function.source.text[function.start : function.body.start if function.body else function.end]
    return "" if re.search(r"\b(__)?kernel\b[^,()]*(\bvoid\b|__attribute__)", head) else f"{head};\n"


def _images(function: Node) -> dict[int, Node]:
    return {at: node for at, node in enumerate(function.of_kind("PARM_DECL")) if node.type.family == "image"}


def _team(kernel: KernelMap) -> str:
    """C code for a number that those work-items of a group share that may wait for each other."""
    if kernel.syncs_sub_groups:
        return "get_sub_group_id()"
    return f"_tr_local_item() / {_NVIDIA_WAVE_WIDTH if kernel.shuffles_in_assembly else 1}"


class _ProgramRewriter:
    def __init__(self, declarations: list[Node], kernel: str) -> None:
        self._declarations = declarations
        functions = reachable(declarations, kernel)
        self._entry, self._helpers = functions[0], Counter(function.name for function in functions[1:])
        inner = [node for function in functions for node in function.walk()]
        objects = dict(_memory_objects(declarations + inner, self._entry))
        self._map = KernelMap(list(objects.values()))
        self._roots = {declaration: index for index, declaration in enumerate(objects)}
        origins = Origins(functions, self._roots, [memory.space for memory in self._map.objects])
        self._own_sites: Counter[str] = Counter()
        self._calls = {
            function.name: [node.name for node in function.walk() if node.kind == "CALL_EXPR" and node.is_defined]
            for function in functions
        }
        self._probes = Probes(self._map)
        self._statements = StatementRewriter(self._probes, origins, functions, self._roots)

    def rewritten(self) -> Rewritten:
        """The kernel goes last, where every variable of the program is in scope."""
        text, position, pieces = self._entry.source.text, 0, []
        for function in (node for node in self._declarations if node.kind == "FUNCTION_DECL"):
            pieces += [text[position : function.start], _prototype(function), self._helper(function)]
            position = function.end
        pieces += [text[position:], self._kernel()]
        macros = [_region_macro(index, region) for index, region in enumerate(self._map.regions)]
        macros += ["#define _TR_GENERIC"] * self._map.chooses_spaces
        source = "\n".join([*layout_macros(self._map), *macros, _RUNTIME, *pieces])
        attributes = [node.code for node in self._entry.children if node.code.startswith(_SUB_GROUP_ATTRIBUTES)]
        return Rewritten(source, self._map, self._entry.location, attributes, self._inlined_sites(self._entry.name))

    def _helper(self, function: Node) -> str:
        """A kernel that another one calls becomes a plain function. Functions that are never called are dropped."""
        if function.name not in self._helpers:
            return ""
        overloadable = "__attribute__((overloadable)) " * (self._helpers[function.name] > 1)
        head = f"_TR_FUNCTION {overloadable}{function.type.name} {helper_name(function)}"
        images = [f"uint {image_number(image) if function.body else ''}" for image in _images(function).values()]
        head += _parameter_list(function, _HELPER_PARAMETERS, *images)
        if not function.body:
            return head
        contents = self._contents(function, "_tr_key")
        return f"{self._probes.new_definitions()}{head} {{\n{contents}\n}}"

    def _kernel(self) -> str:
        has_labels = any(node.kind == "LABEL_STMT" for node in self._entry.walk())
        contents = self._contents(self._entry, "_tr_key" if has_labels else KERNEL_KEY)
        parameters = _parameter_list(self._entry, _KERNEL_PARAMETERS)
        head = f"__kernel __attribute__((_TR_ATTRIBUTES)) void {self._entry.name}{parameters} {{"
        before = [self._probes.new_definitions(), *self._variables(), *self._closing()]
        return "\n".join([*before, head, *self._opening(), contents, "_tr_end: _tr_finish(_tr);", "}"])

    def _contents(self, function: Node, key: str) -> str:
        assert function.body
        before = len(self._map.sites)
        contents = self._statements.function(function.body, key, entry=function is self._entry)
        self._own_sites[function.name] = len(self._map.sites) - before
        return contents

    def _inlined_sites(self, function: str, callers: frozenset[str] = frozenset()) -> int:
        """One overload may call another, which has the same name."""
        callers, calls = callers | {function}, Counter(self._calls[function])
        inner = (times * self._inlined_sites(name, callers) for name, times in calls.items() if name not in callers)
        return self._own_sites[function] + sum(inner)

    def _opening(self) -> Iterator[str]:
        yield "_tr_state _tr_own = {0}, *_tr = &_tr_own; uint _tr_key = 0; _tr_begin(_tr, _tr_setup, _tr_log);"
        for index, memory in enumerate(self._map.objects):
            if memory.argument is not None and memory.name:
                yield registration(index, memory.name, f"_tr_setup[_TR_SIZES + {index}]", memory.space)
        yield from (f"const uint {image_number(image)} = {at};" for at, image in _images(self._entry).items())
        yield "_tr_find_variables(_tr);"

    def _variables(self) -> Iterator[str]:
        """In a function of their own, where the kernel's parameters cannot hide them."""
        yield "_TR_FUNCTION void _tr_find_variables(_tr_state *_tr) {"
        variables = [node for node in self._declarations if node.declared_at in self._roots]
        yield from (variable_registration(variable, self._roots[variable.declared_at]) for variable in variables)
        yield "}"

    def _closing(self) -> Iterator[str]:
        yield "_TR_FUNCTION void _tr_finish(_tr_state *_tr) {"
        yield "    if (!_tr_has_room(_tr, _TR_RUNS_TRACK, 0)) return;"
        for index, region in enumerate(self._map.regions):
            if region.counted:
                yield f"    *_tr_record(_tr, _TR_RUNS_TRACK, {index}, 1) = _tr->runs[{index}];"
        yield f"    *_tr_record(_tr, _TR_RUNS_TRACK, _TR_REGIONS, 1) = {_team(self._map)};"
        yield "}"
