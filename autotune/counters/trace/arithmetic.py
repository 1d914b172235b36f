"""The arithmetic in one node of the syntax tree, under the catalogue's names."""

import re

from autotune.counters.trace.syntax import Node

OPERATION_COUNTERS = ("float_ops", "integer_ops", "special_ops")

_ARITHMETIC = ("+", "-", "*", "/", "%", "++", "--")
_LOGIC = ("<<", ">>", "&", "|", "^", "~", "!", "&&", "||", "<", ">", "<=", ">=", "==", "!=")
_SPECIAL = re.compile(
    r"(native_|half_)?(r?sqrt|cbrt|recip|divide|exp(2|10|m1)?|log(2|10|1p)?|pow[nr]?|rootn|hypot|erfc?"
    r"|a?(sin|cos|tan)(h|pi)?|atan2(pi)?|sincos|[lt]gamma(_r)?|fmod|remainder|remquo)"
)
_OPERATIONS_PER_LANE = {
    **dict.fromkeys(["fabs", "fmin", "fmax", "fdim", "floor", "ceil", "round", "rint", "trunc", "fract", "modf"], 1),
    **dict.fromkeys(["copysign", "ldexp", "frexp", "sign", "step", "degrees", "radians", "maxmag", "minmag"], 1),
    **dict.fromkeys(["min", "max", "abs", "abs_diff", "add_sat", "sub_sat", "hadd", "rhadd", "mul24", "mul_hi"], 1),
    **dict.fromkeys(["clz", "popcount", "rotate", "upsample"], 1),
    **dict.fromkeys(["fma", "mad", "mad24", "mad_hi", "mad_sat", "clamp"], 2),
    **{"mix": 3, "cross": 3, "smoothstep": 8},
}
# Each sums products over the lanes, which takes one addition fewer than there are lanes. All but dot take a root.
_GEOMETRY_PER_LANE = {"dot": 2, "length": 2, "distance": 3, "normalize": 3}


def operator_counts(node: Node) -> dict[str, int]:
    return _with_doubles(_operator_counts(node), node)


def builtin_counts(call: Node) -> dict[str, int]:
    return _with_doubles(_builtin_counts(call), call)


def _with_doubles(counts: dict[str, int], node: Node) -> dict[str, int]:
    is_double = any(part.type.family == "float" and part.type.lane_bytes == 8 for part in (node, *node.children))
    return counts | {"double_ops": counts["float_ops"]} if is_double and "float_ops" in counts else counts


def _operator_counts(node: Node) -> dict[str, int]:
    operator = node.operator[:-1] if node.kind == "COMPOUND_ASSIGNMENT_OPERATOR" else node.operator
    if operator not in _ARITHMETIC + _LOGIC or (node.kind == "UNARY_OPERATOR" and operator in ("*", "&", "+", "-")):
        return {}
    is_float = operator in _ARITHMETIC and any(part.type.family == "float" for part in (node, *node.children))
    if operator in ("/", "%") and (is_float or not node.children[1].constant):
        return {"special_ops": node.type.lanes}
    return {"float_ops" if is_float else "integer_ops": node.type.lanes}


def _builtin_counts(call: Node) -> dict[str, int]:
    if _SPECIAL.fullmatch(call.name):
        return {"special_ops": call.type.lanes}
    if per_lane := _OPERATIONS_PER_LANE.get(call.name):
        return {"float_ops" if call.type.family == "float" else "integer_ops": per_lane * call.type.lanes}
    if per_lane := _GEOMETRY_PER_LANE.get(call.name.removeprefix("fast_")):
        return {"float_ops": per_lane * call.children[1].type.lanes - 1, "special_ops": int(call.name != "dot")}
    return {}
