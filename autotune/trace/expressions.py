"""Rewrite expressions: count their arithmetic, and send their memory accesses through accessors."""

from collections.abc import Callable, Iterable

from autotune.source.syntax import Node
from autotune.trace.accessors import Accessor
from autotune.trace.calls import CallRewriter
from autotune.trace.dataflow import Origins, RunTimeValues, is_tracked
from autotune.trace.operations import Place, converts, operator_counts, place_of, whole_access
from autotune.trace.probes import Probes
from autotune.trace.sites import Operation


def splice(node: Node, children: Iterable[Node], rewrite: Callable[[Node], str]) -> str:
    """The node's code with those children rewritten."""
    text, position, pieces = node.source.text, node.start, []
    for child in children:
        if position <= child.start < child.end <= node.end:
            pieces += [text[position : child.start], rewrite(child)]
            position = child.end
    return "".join([*pieces, text[position : node.end]])


def _short_circuits(node: Node) -> bool:
    """On vectors, these operators evaluate every operand."""
    condition = node.children[0] if node.operator == "?" else node
    return node.operator in ("?", "&&", "||") and condition.type.lanes == 1


def _fused_product(update: Node) -> Node | None:
    """The product in `a += b * c`. A compiler rounds that only once, if it sees it as one expression."""
    value = update.children[-1].bare
    is_product = value.kind == "BINARY_OPERATOR" and value.operator == "*" and not value.constant
    return value if update.operator in ("+=", "-=") and is_product and value.type.family == "float" else None


class ExpressionRewriter:
    def __init__(self, probes: Probes, origins: Origins, run_time: RunTimeValues, block: Callable[[Node], str]) -> None:
        """`block` rewrites the statements inside an expression."""
        self._probes, self._origins, self._run_time, self._block = probes, origins, run_time, block
        self._calls = CallRewriter(probes, origins)
        self._unused: Node | None = None

    def in_own_region(self, node: Node, *, branch: bool) -> str:
        if node.constant:
            return node.code
        with self._probes.inner_region(branch=branch) as enter:
            return f"({enter}, {self.value(node)})"

    def discarded(self, node: Node) -> str:
        self._unused = node.bare
        return self.value(node)

    def value(self, node: Node) -> str:
        if node.constant:
            return node.code
        if place := self.place_of(node):
            return self._access(node, place, "load", "{}")
        if self._run_time.index_private_array(node):
            self._probes.count(node, {"indexed_private_accesses": 1})
        if converts(node):
            self._probes.count(node, {"conversions": node.type.lanes})
        if node.kind == "CALL_EXPR" and node.name == "__builtin_assume":  # its argument is never worked out
            return "(void)0"
        if node.kind == "CALL_EXPR":
            is_used = node is not self._unused
            return self._calls.rewritten(node, list(map(self.value, node.children[1:])), is_used=is_used)
        if node.kind.endswith("_OPERATOR"):
            return self._operator(node)
        if node.type.family == "array":
            return self._address(node)
        return splice(node, node.children, self._block if node.kind == "StmtExpr" else self.value)

    def place_of(self, node: Node) -> Place | None:
        """Of an lvalue that may be in a buffer, or in local or constant memory."""
        place = place_of(node)
        return place if place and is_tracked(self._objects(place)) else None

    def _objects(self, place: Place) -> set[int]:
        return self._origins.of_pointer(place.whole) if place.indirect else self._origins.of_place(place.whole)

    def _address(self, node: Node) -> str:
        """Rewrite what it takes to find an lvalue, without reading the lvalue itself."""
        if node.kind == "CALL_EXPR":  # as in f(x).array
            return self.value(node)
        is_member = node.kind == "MEMBER_REF_EXPR" and node.children[0].type.family != "pointer"
        return splice(node, node.children, self._address if is_member or node.kind == "PAREN_EXPR" else self.value)

    def _operator(self, node: Node) -> str:
        first, operator = node.children[0], node.operator
        if node.kind != "CONDITIONAL_OPERATOR":
            is_folded = node.type.family == "integer" and not self._run_time.holds_one(node.children[-1])
            self._probes.count(node, operator_counts(node) | ({"special_steps": 0} if is_folded else {}))
        if node.kind == "UNARY_OPERATOR" and operator == "&":
            return splice(node, [first], self._address)
        if node.assigns and (place := self.place_of(first)):
            return self._assignment(node, place)
        if _short_circuits(node):
            return splice(
                node, node.children, lambda c: self.value(c) if c is first else self.in_own_region(c, branch=True)
            )
        return splice(node, node.children, self.value)

    def _assignment(self, node: Node, place: Place) -> str:
        target, *operands = node.children
        if product := _fused_product(node):
            self._probes.count(product, operator_counts(product))
            template, operands = f"{{}} {node.operator} a1 * a2", product.children
        elif operands:
            template = f"{{}} {node.operator} a1"
        else:
            template = "{}" + node.operator if target.start == node.start else node.operator + "{}"
        return self._access(target, place, "store" if node.operator == "=" else "update", template, *operands)

    def _access(self, node: Node, place: Place, operation: Operation, template: str, *operands: Node) -> str:
        """`template` is the access as C, with {} for the lvalue."""
        if place.type.is_nameless:
            return self._access_as_bytes(node, place, operation, *operands)
        is_packed = place.alignment < place.type.alignment
        accessor = Accessor(
            operation,
            result=node.type,
            target=self._probes.less_aligned(place.type, place.alignment) if is_packed else place.type,
            operands=tuple(operand.type.name for operand in operands),
            action=template.format(f"(*a0){place.selector}"),
            shape=place.shape(operation),
            value_type=place.type.name,
            old_value="*a0",
            change=template.format(f"_now{place.selector}"),
            loads_lanes=operation == "load" and not (place.selector or is_packed) and place.type.lanes > 1,
        )
        pointer = self.value(place.whole) if place.indirect else f"&({self._address(place.whole)})"
        if place.index:
            pointer = f"({place.type.pointer}){pointer} + ({self.value(place.index)})"
        return self._probes.access(node, accessor, self._objects(place), [pointer, *map(self.value, operands)])

    def _access_as_bytes(self, node: Node, place: Place, operation: Operation, *operands: Node) -> str:
        """For a struct that an accessor cannot name. The comma takes the address space off its type."""
        stand_in = self._probes.stand_in(place.type)
        either = f"union {{ __typeof__(((void)0, {node.code})) own; {stand_in.name} bytes; }}"
        values = [f"(({either}){{.own = {self.value(operand)}}}).bytes" for operand in operands]
        arguments = [f"&({self._address(place.whole)})", *values]
        access = self._probes.access(node, whole_access(operation, stand_in), self._objects(place), arguments)
        return f"(({either}){{.bytes = {access}}}).own"
