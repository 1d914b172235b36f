"""One kernel with all that it needs from its file, read into the tree and written out as a source of its own."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from autotune.rewrites.ir import NotApplicableError
from autotune.rewrites.ir.facts import POSITION, SYNCHRONISES, Facts
from autotune.rewrites.ir.normal_form import normalised, with_global_ids
from autotune.rewrites.ir.printing import INDENT, WIDTH, Line, lines
from autotune.rewrites.ir.reading import WORD, BodyReader, FreshNames
from autotune.rewrites.ir.tree import Body, Expr, call, expressions, number
from autotune.source.kernels import KernelDefinition
from autotune.source.syntax import Node, reachable

_GROUP_QUERIES = ("get_group_id", "get_local_id", "get_local_size")
_RESERVED = {"half", "local", "global", "constant", "private", "kernel", "step", "min", "max", "dot", "mad"}


class KernelUnit:
    def __init__(
        self, kernel: KernelDefinition, beside: Collection[str], has_offset: bool, local_size: Sequence[int] | None
    ) -> None:
        """`beside` names the other kernels that its source must keep."""
        self.name, self._kernel, declarations = kernel.name, kernel, kernel.parsed.declarations
        self._others = {function for name in beside for function in reachable(declarations, name)}
        self._kept = {*kernel.functions, *self._others}
        self._dropped = [n for n in declarations if n.kind == "FUNCTION_DECL" and n.body and n not in self._kept]
        kept_text = " ".join(node.code for node in declarations if node not in self._dropped)
        self.words = frozenset(WORD.findall(kept_text)) | _RESERVED
        self.location = kernel.node.location
        self.parameters = tuple(Expr("name", node.name, type=node.type) for node in kernel.parameters)
        self.written = {node.name for node in kernel.parameters if "write" in kernel.accesses(node)}
        self.helpers = {function.name: self._is_bound(function.name) for function in kernel.functions[1:]}
        self.body: Body = ()
        self.unreadable: str | None = None  # why its source must stay as it is
        self.joins_ids = self.fixes_group = False  # what reading its ids as global ones assumes: no offset, this group
        try:
            self.body = self._read()
        except NotApplicableError as error:
            self.unreadable = str(error)
        if not (self.unreadable or has_offset) and kernel.depends_on_groups:
            self._join_ids(local_size or ())
        # Any other reason is named first, since a kernel may ask for its group only to work out its id.
        self.group_dependence = kernel.group_dependence(_GROUP_QUERIES) or (
            None if self.joins_ids else kernel.group_dependence()
        )

    def _join_ids(self, local_size: Sequence[int]) -> None:
        """Where it asks about its group only to work out its global id, from the group's size or from a constant."""
        if self._kernel.group_dependence(_GROUP_QUERIES):
            return
        body = self.body
        for sizes in [call("get_local_size", axis) for axis in range(3)], list(map(number, local_size)):
            body = with_global_ids(body, self._facts_of, sizes)
            if not any(node.kind == "call" and node.text in _GROUP_QUERIES for node in expressions(body)):
                self.body, self.joins_ids, self.fixes_group = body, True, sizes[0].value is not None
                return

    def _facts_of(self, body: Body) -> Facts:
        return Facts(self.parameters, body, self.helpers, apart=False)

    def _is_bound(self, helper: str) -> bool:
        """Whether it asks where it runs, or does something that other work-items could notice at once."""
        nodes = [node for function in reachable(self._kernel.parsed.declarations, helper) for node in function.walk()]
        built_in = (node.name for node in nodes if node.kind == "CALL_EXPR" and not node.is_defined)
        is_special = any(node.kind == "ASM_STMT" or node.type.volatile for node in nodes)
        return is_special or any(POSITION.fullmatch(name) or SYNCHRONISES.search(name) for name in built_in)

    def _read(self) -> Body:
        kernel, declarations = self._kernel, self._kernel.parsed.declarations
        calls = {node.name for function in kernel.functions for node in function.walk() if node.kind == "CALL_EXPR"}
        if kernel.is_partly_read:
            raise NotApplicableError(f"its source cannot be read in full ({kernel.parsed.first_error})")
        if "printf" in calls:
            raise NotApplicableError("it prints, which no check of its buffers would cover")
        if kernel.node in self._others:
            raise NotApplicableError("another launch of the space runs it too")
        for node in (n for n in declarations if n.kind == "VAR_DECL" and n.type.space == "global"):
            raise NotApplicableError(f"{node.name} at {node.location} lives as long as its program")
        fresh = FreshNames(self.words)
        outer = {node.name for node in declarations if node not in self._dropped} | calls
        body = BodyReader(kernel.node, fresh, outer | _enumerators(declarations)).body()
        return normalised(body, self._facts_of, fresh)

    @property
    def restrictable(self) -> list[str]:
        """The parameters that are written as pointers to buffers, and not as arrays."""
        return [
            node.name
            for node in self._kernel.parameters
            if node.type.target and node.type.target.space in ("global", "constant") and not node.type.target.volatile
            if re.search(rf"\*\s*(const\s+)?{node.name}\s*$", node.code)
        ]

    def with_body(
        self, body: Body, renamed: Mapping[str, str], restricted: Collection[str], group: Sequence[int] | None
    ) -> tuple[list[Line], tuple[int, int]]:
        """The whole source, and the first and last of its lines that are the kernel's."""
        function, at, text = self._kernel.node, self.location, self._kernel.parsed.source.text
        parameters, block = self._kernel.parameters, function.body
        assert block and parameters

        def spelled(node: Node) -> str:
            name = "restrict " * (node.name in restricted) + renamed.get(node.name, node.name)
            return " ".join(re.sub(rf"\b{node.name}\b(?!.*\b{node.name}\b)", name, node.code, count=1).split())

        head, tail = text[function.start : parameters[0].start], text[parameters[-1].end : block.start]
        signature = [" ".join(head.split())]
        for part in (*(f"{spelled(node)}, " for node in parameters[:-1]), spelled(parameters[-1])):
            signature += [2 * INDENT] if len(signature[-1] + part) > WIDTH else []
            signature[-1] += part
        signature[-1] += " ".join(tail.split()) + " {"
        sizes = ", ".join(map(str, (*(group or ()), 1, 1)[:3]))
        required = [f"__attribute__((reqd_work_group_size({sizes})))"] if group else []
        own = [*((line.rstrip(), at) for line in (*required, *signature)), *lines(body), ("}", at)]
        whole = self._around(own)
        return whole, (first := whole.index(own[0]) + 1, first + len(own) - 1)

    def _around(self, kernel: list[Line]) -> list[Line]:
        found, position = list[Line](), 0
        for node in sorted([*self._dropped, self._kernel.node], key=lambda node: node.start):
            found += self._copied(position, node.start)
            found += [("", self.location)] * bool(found) + kernel if node is self._kernel.node else []
            position = node.end
        return [*found, *self._copied(position, len(self._kernel.parsed.source.text))]

    def _copied(self, start: int, end: int) -> Iterator[Line]:
        source = self._kernel.parsed.source
        for line in re.compile(r"[ \t]*(\S[^\n]*)").finditer(source.text, start, end):
            yield line[0].rstrip().expandtabs(4), source.location(line.start(1))


def _enumerators(declarations: list[Node]) -> set[str]:
    return {word for node in declarations if "enum" in node.code and not node.body for word in WORD.findall(node.code)}
