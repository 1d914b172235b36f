"""What is known of a body's variables and memory. Whatever cannot be followed is taken to touch anything."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from autotune.rewrites.ir.tree import Body, Expr, Stmt, cast, declared, expressions, names, statements
from autotune.source.datatypes import DataType

OTHER_MEMORY = "*"  # all that is reached in another way than by subscripting a parameter or a local array
THROUGH_POINTER = "&"  # any private variable whose address is taken
TILE_POSITION = "tile_position"  # stands for a work-item's place in its group until it is coarsened
POSITION = re.compile(rf"get_(global|local|group|num|enqueued|work)_\w+|{TILE_POSITION}")
SYNCHRONISES = re.compile(r"barrier|fence|^atom(ic)?_|sub_group|work_group|wait_group|pipe|enqueue_|printf")
_ONLY_READS = re.compile(r"vload\w*|read_image\w*|get_image_\w+|prefetch")


@dataclass
class Effects:
    touches: set[str] = field(default_factory=set)  # memory that is read or written
    writes: set[str] = field(default_factory=set)
    assigns: set[str] = field(default_factory=set)  # private variables
    synchronises: bool = False  # or does something else that must happen as often, and in order

    @property
    def is_pure(self) -> bool:
        return not (self.writes or self.assigns or self.synchronises)


class Facts:
    def __init__(self, parameters: Iterable[Expr], body: Body, helpers: Mapping[str, bool], apart: bool) -> None:
        """`helpers` says of each whether it synchronises or asks for a position. `apart`: no buffers overlap."""
        self.parameters = {parameter.text: parameter for parameter in parameters}
        self.body, self.helpers, self.apart = body, helpers, apart
        self.declarations = {s.variable.text: s for s in statements(body) if s.kind == "declare"}
        self._transparent: dict[str, Expr | None] = {}

    @cached_property
    def escaped(self) -> set[str]:
        """The variables whose address is taken, and the pointers that are used other than by a subscript."""
        found: list[Expr] = []
        for statement in statements(self.body):
            found += [e for e in statement.exprs[statement.kind == "declare" :] if _is_address(e)]
        for node in expressions(self.body):
            found += node.operands if (node.kind, node.text) == ("prefix", "&") else ()
            found += filter(_is_address, node.operands[node.kind == "index" :])
        roots = (place.root for place in found)
        return names(root.operands[0] if root.kind == "index" else root for root in roots)

    @cached_property
    def addressed(self) -> set[str]:
        """The private variables that a pointer may lead to."""
        variables = (*self.parameters.values(), *(s.variable for s in self.declarations.values()))
        values = {v.text for v in variables if v.type.family != "pointer" and not v.type.space}
        pointers = names(n.operands[0] for n in expressions(self.body) if (n.kind, n.text) == ("prefix", "&"))
        return (values & self.escaped) | {v.text for v in variables if v.text in pointers and not v.type.space}

    @cached_property
    def mutable(self) -> set[str]:
        """The variables that may change after their declaration."""
        return self.effects(self.body).assigns | self.addressed

    @cached_property
    def counters(self) -> dict[str, Stmt]:
        """The loops by their counters, which only their own step changes."""
        loops = (s for s in statements(self.body) if s.kind == "for" and s.other and s.other[0].kind == "declare")
        found = {loop.other[0].variable.text: loop for loop in loops}
        return {
            name: loop
            for name, loop in found.items()
            if name not in self.escaped | self.effects(loop.body).assigns | self.effects_of(loop.exprs[0]).assigns
        }

    def memory(self, place: Expr) -> str | None:
        """Which memory a variable or an element lies in; None for private memory and constants."""
        root = place.root
        if root.kind == "name" and root.type.space == "local":
            return OTHER_MEMORY if root.text in self.escaped else root.text
        if root.kind != "index" or not (target := root.operands[0].type.target) or target.space is None:
            return None
        base = root.operands[0]
        is_direct = base.kind == "name" and base.text in self.parameters and base.text not in self.escaped
        return base.text if is_direct else OTHER_MEMORY

    def is_element(self, node: Expr) -> bool:
        """Whether it is one number in memory that is reached in no other way."""
        is_number = node.kind == "index" and node.type.is_number and not (node.type.volatile or node.type.atomic)
        whole = node.operands[0] if is_number else None
        if not whole or whole.type.family not in ("pointer", "array") or whole.type.volatile:
            return False
        return self.memory(node) not in (None, OTHER_MEMORY) and all(n.kind != "member" for n in _spine(node))

    def sole_index(self, memory: str, body: Iterable[Stmt]) -> list[Expr] | None:
        """The index of each access to that buffer; None if one is not a plain subscript of a number."""
        places = [n for n in expressions(body) if n.kind == "index" and n.root is n and self.memory(n) == memory]
        return [place.operands[1] for place in places] if all(map(self.is_element, places)) else None

    def effects(self, body: Iterable[Stmt]) -> Effects:
        return self._effects(expressions(body))

    def effects_of(self, *exprs: Expr) -> Effects:
        return self._effects(node for expr in exprs for node in expr.walk())

    def _effects(self, nodes: Iterable[Expr]) -> Effects:
        found = Effects()
        for node in nodes:
            if node.kind in ("index", "name") and (memory := self.memory(node)):
                found.touches.add(memory)
                found.synchronises |= node.type.volatile
            elif node.modifies:
                target = node.operands[0]
                memory, root = self.memory(target), target.root
                found.writes |= {memory} if memory else set()
                found.assigns |= set() if memory else {root.text if root.kind == "name" else THROUGH_POINTER}
                found.assigns |= {THROUGH_POINTER} if root.type.space == "generic" else set()
            elif node.kind == "call":
                self._add_call(node, found)
        return found

    def _add_call(self, node: Expr, found: Effects) -> None:
        is_helper = node.text in self.helpers
        found.synchronises |= self.helpers[node.text] if is_helper else bool(SYNCHRONISES.search(node.text))
        may_write = is_helper or not _ONLY_READS.fullmatch(node.text)
        for datatype in (operand.type.decayed for operand in node.operands):
            space = datatype.target.space if datatype.target else None
            if space or datatype.family == "image" or _has_pointer(datatype.target or datatype):
                found.touches.add(OTHER_MEMORY)
                found.writes |= {OTHER_MEMORY} if may_write and space != "constant" else set()
            if datatype.target and space in (None, "generic") and may_write:
                found.assigns.add(THROUGH_POINTER)

    def conflict(self, writes: set[str], touches: set[str]) -> bool:
        return bool(writes & touches if self.apart else writes and touches)

    def is_invariant(self, expr: Expr, body: Iterable[Stmt]) -> bool:
        """Whether it can be worked out before these statements, and has that value throughout them."""
        body = tuple(body)
        own, theirs, used = self.effects_of(expr), self.effects(body), names(expr.walk())
        changing = theirs.assigns | declared(body) | self.addressed
        reads_pointer = any(n.kind == "index" and n.root.kind == "index" and not self.memory(n) for n in expr.walk())
        is_stale = self.conflict(theirs.writes, own.touches) or (own.touches and theirs.synchronises)
        return own.is_pure and not (used & changing or is_stale or reads_pointer)

    def definition(self, name: str) -> Expr | None:
        """The value of a variable that is only a name for arithmetic on positions, scalars and counters."""
        if name not in self._transparent:
            self._transparent[name] = None
            statement = self.declarations.get(name)
            initial = statement and name not in self.mutable and statement.initial
            if statement and initial and statement.variable.type.is_number and self.is_plain(initial):
                datatype = statement.variable.type
                self._transparent[name] = cast(initial, datatype) if datatype.lanes == 1 else None
        return self._transparent[name]

    def is_plain(self, expr: Expr) -> bool:
        """Whether it reads no memory and has one value wherever its names are in scope."""
        return all(map(self._is_plain, expr.walk()))

    def _is_plain(self, node: Expr) -> bool:
        if node.kind == "name":
            is_scalar = node.text in self.parameters and node.type.family != "pointer" and node.text not in self.mutable
            return is_scalar or node.text in self.counters or self.definition(node.text) is not None
        if node.kind == "call":
            return bool(POSITION.fullmatch(node.text)) or (
                node.text in ("min", "max") and node.text not in self.helpers
            )
        return not node.modifies and node.kind not in ("index", "template")

    def inlined(self, expr: Expr) -> Expr:
        """With its definition in place of each variable that has one."""

        def inline(node: Expr) -> Expr | None:
            value = self.definition(node.text) if node.kind == "name" else None
            return value and self.inlined(value)

        return expr.changed(inline)

    def is_harmless(self, exprs: Iterable[Expr], may_assign: set[str], tiles: Iterable[str] = ()) -> bool:
        """Whether it is safe to run for a work-item that should not: arithmetic, whose result only it would use."""
        exprs, tiles = list(exprs), set(tiles)
        for node in (node for expr in exprs for node in expr.walk()):
            divides = node.text.rstrip("=") in ("/", "%") and node.type.family == "integer"
            subscripts = node.kind == "index" and node.root.text not in tiles
            if subscripts or node.text in self.helpers or (divides and not node.operands[1].value):
                return False
        effects = self.effects_of(*exprs)
        return not (effects.touches - tiles or effects.writes or effects.synchronises or effects.assigns - may_assign)


def position_axes(expr: Expr) -> set[int]:
    """The dimensions in which it asks for the work-item's place."""
    calls = (node for node in expr.walk() if node.kind == "call" and node.text in ("get_global_id", TILE_POSITION))
    return {node.operands[0].value or 0 for node in calls}


def _is_address(expr: Expr) -> bool:
    return expr.type.family == "array" or (expr.kind == "name" and expr.type.family == "pointer")


def _spine(place: Expr) -> Iterator[Expr]:
    while place.kind in ("index", "member"):
        yield place
        place = place.operands[0]


def _has_pointer(datatype: DataType) -> bool:
    held = [datatype.element] if datatype.element else [member.type for member in datatype.fields]
    return datatype.family == "pointer" or any(map(_has_pointer, held))
