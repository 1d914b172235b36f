"""CUDA's names, OpenCL's for the same things, and declarations of the functions that OpenCL lacks."""

import itertools
import re
from collections.abc import Iterator

POSITIONS = {
    "threadIdx": "get_local_id", "blockIdx": "get_group_id", "blockDim": "get_local_size", "gridDim": "get_num_groups",
}  # fmt: skip
ATOMICS = {
    **{f"atomic{name}": f"atomic_{name.lower()}" for name in ("Add", "Sub", "Min", "Max", "And", "Or", "Xor")},
    "atomicExch": "atomic_xchg", "atomicCAS": "atomic_cmpxchg", "atomicInc": "atomic_up", "atomicDec": "atomic_down",
}  # fmt: skip
# The front end knows by this prefix that a function ties work-items together.
WARP_PREFIX = "sub_group"
WARP_FUNCTION = re.compile(
    r"__(shfl(_\w+)?|ballot|any|all|match_\w+|reduce_\w+)_sync|__activemask|__syncwarp|__syncthreads_\w+"
)
UNSET = "__cuda_unset"  # stands for the initialiser that OpenCL demands of a __constant variable
_SUFFIX = "__cu"
_RESERVED = (
    r"kernel|global|local|constant|private|generic|pipe|read_only|write_only|read_write|restrict|half|barrier|vec_step"
    rf"|get_(global|local|group|num)_\w+?|v(load|store)[24]|{'|'.join(ATOMICS.values())}"
    r"|(u?(char|short|int|long)|float|double)(3|8|16)"
)

_WIDTHS = (("char", 8), ("short", 16), ("int", 32), ("long", 64))
_WHOLE = ("int", "uint", "long", "ulong")
_NUMBERS = (*_WHOLE, "float", "double")  # in the order of C's conversions
_OVERLOADED = "__attribute__((overloadable))"
_UNARY = (
    r"r?sqrt|r?cbrt|exp(2|10|m1)?|log(2|10|1p|b)?|a?(sin|cos|tan)h?|(sin|cos)pi|erfc?(inv|x)?|[lt]gamma|normcdf(inv)?"
    r"|fabs|floor|ceil|round|trunc|rint|nearbyint|saturate"
)
_BINARY = r"pow|fmin|fmax|fmod|fdim|fdivide|atan2|r?hypot|copysign|remainder|nextafter"
_ROUNDED = r"_r[nzud]"
_FUNCTIONS = {
    rf"(__)?({_UNARY})f|__f(rcp|r?sqrt){_ROUNDED}": "float (float)",
    rf"(__)?({_BINARY})f|__f(add|sub|mul|div){_ROUNDED}": "float (float, float)",
    rf"fmaf|__fmaf{_ROUNDED}": "float (float, float, float)",
    rf"__d(add|sub|mul|div){_ROUNDED}": "double (double, double)",
    r"(__)?sincosf": "void (float, float *, float *)",
    r"sincos": "void (double, double *, double *)",
    r"(ldexp|scalbn)f": "float (float, int)",
    rf"__float2int{_ROUNDED}|__float_as_int": "int (float)",
    rf"__float2uint{_ROUNDED}|__float_as_uint": "uint (float)",
    rf"__int2float{_ROUNDED}|__int_as_float": "float (int)",
    rf"__uint2float{_ROUNDED}|__uint_as_float": "float (uint)",
    r"__(popc|clz|ffs)": "int (uint)",
    r"__(popc|clz|ffs)ll": "int (ulong)",
    r"__brev": "uint (uint)",
    r"__mul(24|hi)": "int (int, int)",
    r"__umul(24|hi)": "uint (uint, uint)",
    r"is(nan|inf|finite)|signbit": "bool (double)",
    r"__half2float": "float (half)",
    rf"__float2half({_ROUNDED})?": "half (float)",
    r"__half22float2": "float2 (half2)",
    r"__float22half2_rn": "half2 (float2)",
    r"__floats2half2_rn": "half2 (float, float)",
    r"__float2half2_rn": "half2 (float)",
    r"__half2half2": "half2 (half)",
    r"__h(add|sub|mul|div|min|max)": "half (half, half)",
    r"__hfma": "half (half, half, half)",
    r"__h(add|sub|mul|min|max)2": "half2 (half2, half2)",
    r"__hfma2": "half2 (half2, half2, half2)",
    r"__threadfence(_block|_system)?": "void (void)",
    rf"{WARP_PREFIX}__(ballot|any|all)_sync": "uint (uint, int)",
    rf"{WARP_PREFIX}__activemask": "uint (void)",
    rf"{WARP_PREFIX}__syncthreads_\w+": "int (int)",
}


def escaped(name: str) -> str:
    """One that means something else in OpenCL gets a suffix."""
    return name + _SUFFIX if re.fullmatch(_RESERVED, name) else name


def unescaped(text: str) -> str:
    return re.sub(rf"(?<=\w){_SUFFIX}", "", text)


def in_cuda_words(message: str) -> str:
    """One about a kernel that was read as OpenCL names what its author wrote."""
    words = {f"calls {opencl}": f"reads {cuda}" for cuda, opencl in POSITIONS.items()}
    words |= {opencl: cuda for cuda, opencl in ATOMICS.items()} | {"calls barrier": "calls __syncthreads"}
    words |= {f"{WARP_PREFIX}__": "__", "local memory": "shared memory", "local array": "shared array"}
    return re.sub("|".join(words), lambda found: words[found[0]], unescaped(message))


def prelude_for(words: set[str]) -> str:
    """For the words that a source uses and does not declare."""
    lines = ["#define __constant__ __constant", f"#define {UNSET} = {{0}}", "enum { warpSize = 32 };"]
    lines += [
        f"typedef {'u' * bool(u)}{name} {u}int{bits}_t;"
        for u in ("", "u")
        for name, bits in _WIDTHS
        if f"{u}int{bits}_t" in words
    ]
    threes = {found[1] for word in words if (found := re.fullmatch(rf"(?:make_)?([a-z]+)3(?:{_SUFFIX})?", word))}
    lines += [f"typedef struct {{ {t} x, y, z; }} {t}3{_SUFFIX};" for t in threes if escaped(f"{t}3") != f"{t}3"]
    return "\n".join([*lines, *(line for word in sorted(words) for line in _declarations(word)), ""])


def _declarations(name: str) -> Iterator[str]:
    for pattern, signature in _FUNCTIONS.items():
        if re.fullmatch(pattern, name):
            yield signature.replace(" ", f" {name}", 1) + ";"
    if vector := re.fullmatch(r"make_(u?(?:char|short|int|long)|float|double|half)([234])", name):
        yield f"{escaped(name[5:])} {name}({', '.join([vector[1]] * int(vector[2]))});"
    yield from (f"{result} {_OVERLOADED} {name}({', '.join(given)});" for result, given in _overloads(name))


def _overloads(name: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    """OpenCL's functions of the same names take no mixed types, and its abs has another result."""
    if name in ("min", "max", "abs"):
        pairs = itertools.product(_NUMBERS, repeat=1 if name == "abs" else 2)
        yield from ((max(given, key=_NUMBERS.index), given) for given in pairs)
    elif count := 1 if re.fullmatch(_UNARY, name) else 2 if re.fullmatch(_BINARY, name) else 3 * (name == "fma"):
        kinds = itertools.product(("int", "float", "double"), repeat=count)
        yield from (("float" if {*given} == {"float"} else "double", given) for given in kinds)
    elif name in ATOMICS.values():
        yield from ((t, (f"{t} *", *[t] * (1 + name.endswith("cmpxchg")))) for t in (*_NUMBERS, "half"))
    elif name.startswith(f"{WARP_PREFIX}__shfl"):
        yield from ((t, ("uint", t, "int", *width)) for t in _NUMBERS for width in ((), ("int",)))
    elif name.startswith(f"{WARP_PREFIX}__reduce"):
        yield from ((t, ("uint", t)) for t in _WHOLE)
    elif name == f"{WARP_PREFIX}__syncwarp":
        yield from (("void", (mask,)) for mask in ("void", "uint"))
