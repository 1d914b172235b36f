"""What the syntax tree says of each kernel: its parameters, how it uses them, and the launch that it expects."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from autotune.source.syntax import Node, Parsed, reachable

_POSITIONS = ("get_global_id", "get_local_id", "get_group_id")
_GROUP_FUNCTIONS = re.compile(r"^get_(local|enqueued_local|group|num_groups)|barrier|sub_group|work_group")
_READS, _WRITES, _BOTH = frozenset({"read"}), frozenset({"write"}), frozenset({"read", "write"})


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
        functions = reachable(self.parsed.declarations, self.name)
        nodes = [node for function in functions for node in function.walk()]
        uses_local = any("local" in (n.type.space, n.type.target and n.type.target.space) for n in nodes)
        is_unread = bool(self.parsed.source.errors) or any(map(self.parsed.errors_in, functions))
        asks = any(_GROUP_FUNCTIONS.search(call.name) for call in self._calls())
        has_assembly = any(node.kind == "ASM_STMT" for node in nodes)
        return uses_local or is_unread or asks or has_assembly or self.required_group_size(()) is not None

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

    def accesses(self, pointer: Node) -> frozenset[str]:
        """Whether it may "read" or "write" through that parameter. What cannot be followed may do both."""
        target = pointer.type.target
        if target and (target.const or target.space == "constant"):
            return _READS
        if self.parsed.errors_in(self.node):  # the parser has dropped those statements
            return _BOTH
        parents = {child: node for node in self.node.walk() for child in node.children}
        uses = (node for node in parents if node.kind == "DECL_REF_EXPR" and node.declared_at == pointer.declared_at)
        return frozenset().union(*(_access(list(_ancestors(use, parents))) for use in uses))

    def _calls(self) -> Iterator[Node]:
        functions = reachable(self.parsed.declarations, self.name)
        return (node for function in functions for node in function.walk() if node.kind == "CALL_EXPR")


def kernels_in(parsed: Parsed) -> dict[str, KernelDefinition]:
    return {
        node.name: KernelDefinition(node, parsed)
        for node in parsed.declarations
        if node.body and any(attribute.code in ("kernel", "__kernel") for attribute in node.of_kind("UNEXPOSED_ATTR"))
    }


def _ancestors(node: Node, parents: dict[Node, Node]) -> Iterator[tuple[Node, bool]]:
    """Each with whether the node lies in its first operand. Parentheses and implicit casts are passed over."""
    while parent := parents.get(node):
        if parent.bare is parent:
            yield parent, node is parent.children[0]
        node = parent


def _access(ancestors: list[tuple[Node, bool]]) -> frozenset[str]:
    if (ancestors[0][0].kind, ancestors[0][1]) != ("ARRAY_SUBSCRIPT_EXPR", True):
        return _BOTH
    for depth, (node, is_first) in enumerate(ancestors[1:]):
        if is_first and (node.is_swizzle or node.kind in ("MEMBER_REF_EXPR", "ARRAY_SUBSCRIPT_EXPR")):
            continue
        if is_first and node.kind == "BINARY_OPERATOR" and node.operator == "=":
            return _BOTH if depth else _WRITES  # the rest of a partly written element is kept
        is_update = node.kind == "COMPOUND_ASSIGNMENT_OPERATOR"
        is_update |= node.kind == "UNARY_OPERATOR" and node.operator in ("++", "--", "&")
        return _BOTH if is_first and is_update else _READS
    return _READS
