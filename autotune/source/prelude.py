"""Declarations that libclang needs to type-check a kernel. Its wheel has no OpenCL headers.

The device never sees these, so a constant needs the right type but not the right value.
"""

import re

SCALAR_BYTES = {
    "char": 1, "uchar": 1, "short": 2, "ushort": 2, "half": 2, "int": 4, "uint": 4, "float": 4,
    "long": 8, "ulong": 8, "double": 8,
}  # fmt: skip
_LANES = (2, 3, 4, 8, 16)
_TYPE_BYTES = SCALAR_BYTES | {
    f"{name}{n}": size * (n + (n == 3)) for name, size in SCALAR_BYTES.items() for n in _LANES
}

_MATH = r"M_(E|LOG2E|LOG10E|LN2|LN10|PI|PI_2|PI_4|1_PI|2_PI|2_SQRTPI|SQRT2|SQRT1_2)"
_CONSTANTS = {
    rf"{_MATH}_F|FLT_(MAX|MIN|EPSILON)|MAXFLOAT|HUGE_VALF|INFINITY|NAN": "1.0f",
    rf"{_MATH}|DBL_(MAX|MIN|EPSILON)|HUGE_VAL": "1.0",
    rf"{_MATH}_H|HALF_(MAX|MIN|EPSILON)": "1.0h",
    r"(FLT|DBL|HALF)_(DIG|MANT_DIG|RADIX|(MAX|MIN)_(10_)?EXP)|(S?CHAR|UCHAR|U?SHRT|INT)_(MAX|MIN)": "1",
    r"CLK_\w+|CL_VERSION_\d_\d|FP_ILOGB(0|NAN)|__OPENCL_VERSION__": "1",
    r"CHAR_BIT": "8",
    r"UINT_MAX": "1u",
    r"LONG_(MAX|MIN)": "1l",
    r"ULONG_MAX": "1ul",
    r"NULL": "0",
}

_TYPES = [
    "#define __opencl_c_named_address_space_builtins 1",  # without it, clang declares no vloadN
    "#pragma OPENCL EXTENSION cl_khr_fp16 : enable",
    *(f"typedef unsigned {name} u{name};" for name in ("char", "short", "int", "long")),
    *(f"typedef {name} {name}{n} __attribute__((ext_vector_type({n})));" for name in SCALAR_BYTES for n in _LANES),
    "typedef ulong size_t, uintptr_t; typedef long ptrdiff_t, intptr_t; typedef uint cl_mem_fence_flags;",
    "void work_group_barrier(cl_mem_fence_flags);",
    "int printf(__constant const char *, ...);",
]


def prelude_for(text: str) -> str:
    names = sorted(set(re.findall(r"\b[A-Za-z_]\w*", text)))
    constants = [
        f"#define {name} {value}"
        for pattern, value in _CONSTANTS.items()
        for name in filter(re.compile(pattern).fullmatch, names)
    ]
    casts = [line for name in names if name.startswith("as_") for line in _reinterpretations(name[3:])]
    return "\n".join([*_TYPES, *constants, *casts, ""])


def _reinterpretations(target: str) -> list[str]:
    """Functions, since the arguments of a macro would lose their place in the text."""
    sources = [name for name, size in _TYPE_BYTES.items() if size == _TYPE_BYTES.get(target)]
    return [f"{target} __attribute__((overloadable)) as_{target}({source});" for source in sources]
