"""What the syntax tree says of each kernel: its parameters, how it uses them, and the launch that it expects."""

import bisect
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

    @property
    def depends_on_groups(self) -> bool:
        """Whether another work-group shape could change its result. What cannot be read may."""
        return self.group_dependence() is not None

    def group_dependence(self, excused: Collection[str] = ()) -> str | None:
        """Why it may. The `excused` functions do not count where the kernel itself calls them."""
        if self.is_partly_read:
            return f"its source cannot be read in full ({self.parsed.first_error})"
        if self.required_group_size:
            return "it has reqd_work_group_size"
        for function in self.functions:
            for node in function.walk():
                if "local" in (node.type.space, node.type.target and node.type.target.space):
                    return f"it uses local memory at {node.location}, which may be sized for one shape"
                if node.kind == "ASM_STMT":
                    return f"it has inline assembly at {node.location}"
                is_excused = function is self.node and node.name in excused
                if node.kind == "CALL_EXPR" and _GROUP_FUNCTIONS.search(node.name) and not is_excused:
                    return f"it calls {node.name} at {node.location}, so the work-group's shape may change its result"
        return None

    @property
    def calls_collectives(self) -> bool:
        return any(re.search(r"(sub|^work)_group_(?!barrier)", call.name) for call in self._calls())

    @property
    def text(self) -> list[str]:
        """What another configuration must change to make a difference: its functions' bodies and types."""
        parts = [part for function in self.functions for part in function.children if part.kind != "UNEXPOSED_ATTR"]
        return [word for part in parts for word in (*part.code.split(), *(node.type.name for node in part.walk()))]

    @property
    def macros(self) -> set[str]:
        """Those that were expanded in it, in the functions that it calls, or in a type or constant at file scope."""
        source = self.parsed.source
        parts = [node for node in self.parsed.declarations if node in self.functions or node.kind != "FUNCTION_DECL"]
        tokens = (range(*(bisect.bisect_left(source.token_starts, at) for at in (n.start, n.end))) for n in parts)
        return {macro for span in tokens for at in span for macro in source.token_macros[at]}

    @property
    def required_group_size(self) -> Node | None:
        """The attribute, if it has one."""
        attributes = (a for a in self.node.of_kind("UNEXPOSED_ATTR") if "reqd_work_group_size" in a.code)
        return next(attributes, None)

    def accesses(self, parameter: Node) -> frozenset[str]:
        """Whether it may "read" or "write" through that pointer or image. What cannot be followed may do both."""
        datatype = parameter.type
        if datatype.family == "image":
            return frozenset(kind for kind in BOTH if kind in datatype.name)
        if not datatype.target:
            return frozenset()
        found = BOTH if self.is_partly_read else self._pointers.accesses(parameter) & BOTH
        return found & READS if datatype.target.space == "constant" else found

    @cached_property
    def functions(self) -> list[Node]:
        """Itself, and those that it calls."""
        return reachable(self.parsed.declarations, self.name)

    @cached_property
    def _pointers(self) -> PointerFlow:
        return PointerFlow(self.functions)

    @cached_property
    def is_partly_read(self) -> bool:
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
