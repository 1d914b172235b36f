"""What the syntax tree says of each kernel: its parameters, how it uses them, and the launch that it expects."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

from autotune.source.pointers import BOTH, READS, PointerFlow
from autotune.source.syntax import Node, Parsed, reachable

_POSITIONS = ("get_global_id", "get_local_id", "get_group_id")
_GROUP_FUNCTIONS = re.compile(r"^get_(local|enqueued_local|group|num_groups)|barrier|sub_group|work_group")


@dataclass(frozen=True)
class KernelDefinition:
    node: Node
    parsed: Parsed

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def parameters(self) -> list[Node]:
        return self.node.of_kind("PARM_DECL")

    @property
    def dimensions(self) -> int:
        """As many as it, or a function that it calls, asks for its position in."""
        axes = [call.children[1].bare.code for call in self._calls() if call.name in _POSITIONS and call.children[1:]]
        return 1 + max((int(axis) for axis in axes if axis in ("0", "1", "2")), default=0)

    def calls(self, *functions: str) -> bool:
        return any(node.kind == "CALL_EXPR" and node.name in functions for node in self.node.walk())

    @property
    def depends_on_groups(self) -> bool:
        """Whether another work-group shape could change its result. What cannot be read may."""
        nodes = [node for function in self.functions for node in function.walk()]
        uses_local = any("local" in (n.type.space, n.type.target and n.type.target.space) for n in nodes)
        asks = any(_GROUP_FUNCTIONS.search(call.name) for call in self._calls())
        has_assembly = any(node.kind == "ASM_STMT" for node in nodes)
        return uses_local or self._is_partly_read or asks or has_assembly or self.required_group_size(()) is not None

    def multiplies_by(self, parameter: Node) -> bool:
        products = (node for node in self.node.walk() if node.kind == "BINARY_OPERATOR" and node.operator == "*")
        return any(factor.bare.declared_at == parameter.declared_at for node in products for factor in node.children)

    def required_group_size(self, kept: Collection[str]) -> list[str] | None:
        """As expressions, in which the `kept` macros stay names."""
        for attribute in self.node.of_kind("UNEXPOSED_ATTR"):
            name, *words = attribute.words(kept) or [""]
            if name == "reqd_work_group_size":
                return [size.strip() for size in " ".join(words[1:-1]).split(",")]
        return None

    def accesses(self, parameter: Node) -> frozenset[str]:
        """Whether it may "read" or "write" through that pointer or image. What cannot be followed may do both."""
        datatype = parameter.type
        if datatype.family == "image":
            return frozenset(kind for kind in BOTH if kind in datatype.name)
        if not datatype.target:
            return frozenset()
        found = BOTH if self._is_partly_read else self._pointers.accesses(parameter) & BOTH
        return found & READS if datatype.target.space == "constant" else found

    @cached_property
    def functions(self) -> list[Node]:
        """Itself, and those that it calls."""
        return reachable(self.parsed.declarations, self.name)

    @cached_property
    def _pointers(self) -> PointerFlow:
        return PointerFlow(self.functions)

    @cached_property
    def _is_partly_read(self) -> bool:
        """The parser drops a statement with an error, and silently drops those that use a faulty declaration."""
        others = (node.body for node in self.parsed.declarations if node.body and node not in self.functions)
        harmless = {error for body in others for error in self.parsed.errors_in(body)}
        return bool(self.parsed.source.errors) or not harmless.issuperset(self.parsed.errors)

    def _calls(self) -> Iterator[Node]:
        return (node for function in self.functions for node in function.walk() if node.kind == "CALL_EXPR")


def kernels_in(parsed: Parsed) -> dict[str, KernelDefinition]:
    return {
        node.name: KernelDefinition(node, parsed)
        for node in parsed.declarations
        if node.body and any(attribute.code in ("kernel", "__kernel") for attribute in node.of_kind("UNEXPOSED_ATTR"))
    }
