"""What one node of the syntax tree does: the bytes of memory that it touches, and its arithmetic."""

import re
from dataclasses import dataclass, replace

from autotune.source.datatypes import DataType
from autotune.source.syntax import Node
from autotune.trace.accessors import Accessor
from autotune.trace.sites import AccessShape, Operation, Span

_VECTOR_ACCESS = re.compile(r"v(?P<operation>load|store)(?P<aligned>a?)(?P<half>_half)?(?P<lanes>\d*)(_rt[eznp])?")
_ATOMIC = re.compile(r"atom(ic)?_\w+")
_SECOND_RESULT = ("sincos", "fract", "modf", "frexp", "remquo", "lgamma_r")
OPERATION_COUNTERS = ("float_ops", "integer_ops", "special_ops")

_ARITHMETIC = ("+", "-", "*", "/", "%", "++", "--")
_LOGIC = ("<<", ">>", "&", "|", "^", "~", "!", "&&", "||", "<", ">", "<=", ">=", "==", "!=")
_SPECIAL = re.compile(
    r"(native_|half_)?(r?sqrt|cbrt|recip|divide|exp(2|10|m1)?|log(2|10|1p)?|pow[nr]?|rootn|hypot|erfc?"
    r"|a?(sin|cos|tan)(h|pi)?|atan2(pi)?|sincos|[lt]gamma(_r)?|fmod|remainder|remquo)"
)
# About how many instructions the common libraries take for each, in single precision. The first that matches counts.
_STEPS = {
    r"(native|half)_\w+": 2, r"/|r?sqrt|recip|divide": 6, r"%": 16, r"(exp|log)\w*|hypot": 20,
    r"pow[nr]?|rootn|[lt]gamma\w*": 70, r".*": 35,
}  # fmt: skip
_DOUBLE_STEPS = 2  # times as many
_OPERATIONS_PER_LANE = {
    **dict.fromkeys(["fabs", "fmin", "fmax", "fdim", "floor", "ceil", "round", "rint", "trunc", "fract", "modf"], 1),
    **dict.fromkeys(["copysign", "ldexp", "frexp", "sign", "step", "degrees", "radians", "maxmag", "minmag"], 1),
    **dict.fromkeys(["min", "max", "abs", "abs_diff", "add_sat", "sub_sat", "hadd", "rhadd", "mul24", "mul_hi"], 1),
    **dict.fromkeys(["clz", "popcount", "rotate", "upsample", "ctz", "bit_reverse"], 1),
    **dict.fromkeys(["fma", "mad", "mad24", "mad_hi", "mad_sat", "clamp"], 2),
    **{"mix": 3, "cross": 3, "smoothstep": 8},
}
_COMBINES_ACROSS_ITEMS = re.compile(r"(work|sub)_group_\w*(reduce|scan)_")  # about one operation for each work-item
# Each sums products over the lanes, which takes one addition fewer than there are lanes. All but dot take a root.
_GEOMETRY_PER_LANE = {"dot": 2, "length": 2, "distance": 3, "normalize": 3}


@dataclass(frozen=True)
class Place:
    """An lvalue in memory. Vector lanes have no address, so they are a selector applied to the whole vector."""

    whole: Node  # the lvalue, or a pointer to it if `indirect`
    type: DataType
    lanes: tuple[int, ...]
    selector: str = ""
    indirect: bool = False
    index: Node | None = None  # of a lane that is chosen at run time; `type` is then that of the lane

    def shape(self, operation: Operation) -> AccessShape:
        return replace(_shape(operation, self.type, self.lanes), alignment=self.alignment)

    @property
    def alignment(self) -> int:
        """Less than its type's inside a packed struct."""
        node, alignment = self.whole.bare, self.type.alignment
        while node.kind in ("MEMBER_REF_EXPR", "ARRAY_SUBSCRIPT_EXPR") and node.children and not self.indirect:
            node = node.children[0].bare
            if (holder := node.type.target or node.type).family == "struct":
                alignment = min(alignment, holder.alignment)
            if node.type.target:
                break
        return alignment


def _shape(operation: Operation, target: DataType, lanes: tuple[int, ...]) -> AccessShape:
    """A struct's padding holds anything, so its bytes do not say whether two values differ."""
    known = operation != "load" and target.is_number
    return AccessShape(_parts(lanes, target.lane_bytes), target.alignment, target.bytes if known else 0)


def place_of(node: Node) -> Place | None:
    if node.kind == "PAREN_EXPR":
        return place_of(node.children[0])
    if node.is_swizzle:
        return _swizzled(node)
    if node.kind == "ARRAY_SUBSCRIPT_EXPR" and node.children[0].type.lanes > 1:
        return _indexed_lane(node)
    if not node.type.space or node.type.family in ("array", "image", "sampler", "other"):
        return None
    if node.kind == "DECL_REF_EXPR" and node.type.space == "constant":
        return None  # compilers fold it
    is_lvalue = node.kind in ("ARRAY_SUBSCRIPT_EXPR", "MEMBER_REF_EXPR", "DECL_REF_EXPR")
    if is_lvalue or (node.kind == "UNARY_OPERATOR" and node.operator == "*"):
        return Place(node, node.type, tuple(range(node.type.lanes)))
    return None


def whole_access(operation: Operation, target: DataType) -> Accessor:
    """A load of *a0, or a store of a1 there."""
    shape = _shape(operation, target, tuple(range(target.lanes)))
    if operation == "load":
        return Accessor(operation, target, target, (), "*a0", shape)
    store = Accessor(operation, target, target, (target.name,), "*a0 = a1", shape)
    return replace(store, value_type=target.name, old_value="*a0", change="_now = a1")


def builtin_accessor(call: Node, pointer: int) -> Accessor | None:
    """For a built-in function's access through that argument; None if the function is not known."""
    arguments = call.children[1:]
    target = arguments[pointer].type.target
    assert target
    # A memory order or scope may have to be a constant.
    names = [a.code if a.constant and a.code.startswith("memory_") else f"a{at}" for at, a in enumerate(arguments)]
    operands = tuple(argument.type.name for at, argument in enumerate(arguments) if at != pointer)
    shape = _shape("load", target, tuple(range(target.lanes)))
    store = Accessor(
        "store", call.type, target, operands, f"{call.name}({', '.join(names)})", shape, pointer, f"a{pointer}"
    )
    if match := _VECTOR_ACCESS.fullmatch(call.name):
        return _vector_access(match, store)
    if _ATOMIC.fullmatch(call.name) and not pointer:
        return replace(store, operation="atomic")
    return store if call.name in _SECOND_RESULT else None


def _vector_access(call: re.Match[str], access: Accessor) -> Accessor:
    lanes, element = int(call["lanes"] or 1), access.target
    room = 4 if lanes == 3 else lanes
    stride = room if call["aligned"] else lanes
    shape = AccessShape((Span(0, lanes * element.bytes),), element.bytes * (room if call["aligned"] else 1))
    if call["operation"] == "load":  # halves cannot be read one by one on every device
        return replace(
            access, operation="load", shape=shape, address=f"a1 + a0 * {stride}", loads_lanes=not call["half"]
        )
    store = replace(access, shape=shape, address=f"a2 + a1 * {stride}")
    if call["half"]:
        return store
    shape = replace(shape, value_bytes=room * element.bytes)
    return replace(
        store, shape=shape, value_type=store.operands[0], old_value=f"vload{lanes}(a1, a2)", change="_now = a0"
    )


def _swizzled(node: Node) -> Place | None:
    base, selector = node.children[0], node.operator.lstrip(".->")
    if target := base.type.target:
        vector = Place(base, target, tuple(range(target.lanes)), indirect=True) if target.space else None
    else:
        vector = place_of(base)
    return vector and _select(vector, selector)


def _indexed_lane(node: Node) -> Place | None:
    vector, index = place_of(node.children[0]), node.children[1].bare.code
    if not vector or index.isdigit():
        return vector and _select(vector, f"s{int(index):x}")
    if vector.selector:
        raise node.refusal("the tracer cannot follow a computed index into a part of a vector in memory")
    lane = replace(vector.type.lane, alignment=vector.type.lane_bytes)
    return replace(vector, type=lane, lanes=(0,), index=node.children[1])


def _select(vector: Place, selector: str) -> Place:
    count = len(vector.lanes)
    half = (count + 1) // 2
    halves = {"lo": range(half), "hi": range(half, count), "even": range(0, count, 2), "odd": range(1, count, 2)}
    if selector in halves:
        chosen = list(halves[selector])
    elif selector[0] in "sS":
        chosen = [int(digit, 16) for digit in selector[1:]]
    else:
        chosen = ["xyzwrgba".index(letter) % 4 for letter in selector]
    lanes = tuple(vector.lanes[lane] for lane in chosen if lane < count)
    return replace(vector, lanes=lanes or vector.lanes, selector=f"{vector.selector}.{selector}")


def _parts(lanes: tuple[int, ...], lane_bytes: int) -> tuple[Span, ...]:
    """Neighbouring lanes make one part."""
    firsts = sorted(lane for lane in set(lanes) if lane - 1 not in lanes)
    ends = sorted(lane + 1 for lane in set(lanes) if lane + 1 not in lanes)
    return tuple(Span(first * lane_bytes, (end - first) * lane_bytes) for first, end in zip(firsts, ends, strict=True))


def operator_counts(node: Node) -> dict[str, int]:
    return _with_doubles(_operator_counts(node), node)


def builtin_counts(call: Node) -> dict[str, int]:
    return _with_doubles(_builtin_counts(call), call)


def converts(node: Node) -> bool:
    """Between integers and floating point, or between two precisions."""
    is_cast = node.kind == "CSTYLE_CAST_EXPR" or (node.kind == "UNEXPOSED_EXPR" and not node.operator)
    if not (node.children and (is_cast or (node.kind == "CALL_EXPR" and node.name.startswith("convert_")))):
        return False
    types = node.type, node.children[-1].type
    kinds = {datatype.lane_bytes * (datatype.family == "float") for datatype in types if datatype.is_number}
    return len(kinds) == 2


def _with_doubles(counts: dict[str, int], node: Node) -> dict[str, int]:
    if not any(part.type.family == "float" and part.type.lane_bytes == 8 for part in (node, *node.children)):
        return counts
    steps = _DOUBLE_STEPS * counts.get("special_steps", 0)
    return counts | {"double_ops": counts.get("float_ops", 0) + counts.get("special_ops", 0), "special_steps": steps}


def _special(name: str, count: int) -> dict[str, int]:
    steps = next(steps for pattern, steps in _STEPS.items() if re.fullmatch(pattern, name))
    return {"special_ops": count, "special_steps": steps * count}


def _operator_counts(node: Node) -> dict[str, int]:
    operator = node.operator[:-1] if node.kind == "COMPOUND_ASSIGNMENT_OPERATOR" else node.operator
    if operator not in _ARITHMETIC + _LOGIC or (node.kind == "UNARY_OPERATOR" and operator in ("*", "&", "+", "-")):
        return {}
    is_float = operator in _ARITHMETIC and any(part.type.family == "float" for part in (node, *node.children))
    if operator in ("/", "%") and (is_float or not node.children[1].constant):
        return _special("/" if is_float else "%", node.type.lanes)
    return {"float_ops" if is_float else "integer_ops": node.type.lanes}


def _builtin_counts(call: Node) -> dict[str, int]:
    if _SPECIAL.fullmatch(call.name):
        return _special(call.name, call.type.lanes)
    if per_lane := 1 if _COMBINES_ACROSS_ITEMS.search(call.name) else _OPERATIONS_PER_LANE.get(call.name):
        return {"float_ops" if call.type.family == "float" else "integer_ops": per_lane * call.type.lanes}
    if per_lane := _GEOMETRY_PER_LANE.get(call.name.removeprefix("fast_")):
        kind = "float_ops" if call.type.family == "float" else "integer_ops"
        return {kind: per_lane * call.children[1].type.lanes - 1} | _special("sqrt", int(call.name != "dot"))
    return {}
