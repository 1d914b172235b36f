"""Declarations that libclang needs to type-check a kernel. Its wheel has no OpenCL headers.

The device never sees these, so a constant needs the right type but seldom the right value.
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
_VALUE_BITS = {"S?CHAR": 7, "UCHAR": 8, "SHRT": 15, "USHRT": 16, "INT": 31}
_CONSTANTS = {
    rf"{_MATH}_F|FLT_(MAX|MIN|EPSILON)|MAXFLOAT|HUGE_VALF|INFINITY|NAN": "1.0f",
    rf"{_MATH}|DBL_(MAX|MIN|EPSILON)|HUGE_VAL": "1.0",
    rf"{_MATH}_H|HALF_(MAX|MIN|EPSILON)": "1.0h",
    r"(FLT|DBL|HALF)_(DIG|MANT_DIG|RADIX|(MAX|MIN)_(10_)?EXP)": "1",
    **{f"{name}_MAX": str(2**bits - 1) for name, bits in _VALUE_BITS.items()},
    **{f"{name}_MIN": f"(-{2**bits - 1} - 1)" for name, bits in _VALUE_BITS.items() if name[0] != "U"},
    r"CL_VERSION_\d_\d|FP_ILOGB(0|NAN)|__OPENCL_VERSION__|ATOMIC_FLAG_INIT": "1",
    r"CLK_\w+": "{}",  # each its own number, since a switch may list them
    r"CHAR_BIT": "8",
    r"UINT_MAX": "1u",
    r"LONG_(MAX|MIN)": "1l",
    r"ULONG_MAX": "1ul",
    r"NULL": "0",
}

# clang declares the functions of each only if its macro is defined.
_FEATURES = [
    *(f"__opencl_c_{name}" for name in (
        "named_address_space_builtins", "work_group_collective_functions", "atomic_order_seq_cst",
        "atomic_scope_device", "integer_dot_product_input_4x8bit", "integer_dot_product_input_4x8bit_packed",
    )),
    *(f"__opencl_c_ext_fp{bits}_{space}_atomic_{operation}" for bits in (16, 32, 64) for space in ("global", "local")
      for operation in ("add", "min_max", "load_store")),
    *(f"cl_khr_subgroup_{name}" for name in (
        "extended_types", "non_uniform_vote", "ballot", "non_uniform_arithmetic", "shuffle", "shuffle_relative",
        "clustered_reduce", "rotate",
    )),
    "__opencl_subgroup_builtins", "cl_khr_extended_bit_ops", "cl_ext_float_atomics",
]  # fmt: skip
_ENUMS = {
    "memory_order": ("relaxed", "acquire", "release", "acq_rel", "seq_cst"),
    "memory_scope": ("work_item", "sub_group", "work_group", "device", "all_svm_devices", "all_devices"),
}

# Vendors' functions that clang does not declare. These return their operands' type T.
_SAME_TYPE = {
    r"intel_sub_group_shuffle(_xor)?": "T, uint",
    r"intel_sub_group_shuffle_(up|down)": "T, T, uint",
    r"intel_sub_group_broadcast": "T, uint",
    r"intel_sub_group_(reduce|scan_(in|ex)clusive)_(add|min|max)": "T",
    r"amd_(bitalign|bytealign|lerp|sad|sadhi|sadw|sadd|msad|(min|max|median)3)": "T, T, T",
    r"amd_bfm": "T, T",
}
BLOCK_ACCESS = re.compile(r"intel_sub_group_block_(?P<operation>read|write)(_u(?P<type>[csil]))?(?P<lanes>\d*)")
_BLOCK_TYPES = {"c": "uchar", "s": "ushort", "i": "uint", "l": "ulong", None: "uint"}
_OVERLOADED = "__attribute__((overloadable))"

_TYPES = [
    *(f"#define {feature} 1" for feature in _FEATURES),
    "#define ATOMIC_VAR_INIT(value) (value)",
    "#pragma OPENCL EXTENSION cl_khr_fp16 : enable",
    *(f"typedef unsigned {name} u{name};" for name in ("char", "short", "int", "long")),
    *(f"typedef {name} {name}{n} __attribute__((ext_vector_type({n})));" for name in SCALAR_BYTES for n in _LANES),
    "typedef ulong size_t, uintptr_t; typedef long ptrdiff_t, intptr_t; typedef uint cl_mem_fence_flags;",
    "int printf(__constant const char *, ...);",
    "#if __OPENCL_C_VERSION__ >= 200",
    *(
        f"typedef enum {name} {{ {', '.join(f'{name}_{x}' for x in values)} }} {name};"
        for name, values in _ENUMS.items()
    ),
    "#endif",
]


def prelude_for(text: str) -> str:
    names = sorted(set(re.findall(r"\b[A-Za-z_]\w*", text)))
    constants = [
        f"#define {name} {value.format(number)}"
        for pattern, value in _CONSTANTS.items()
        for number, name in enumerate(filter(re.compile(pattern).fullmatch, names))
    ]
    casts = [line for name in names if name.startswith("as_") for line in _reinterpretations(name[3:])]
    extensions = [line for name in names if name.startswith(("intel_", "amd_")) for line in _vendors_function(name)]
    return "\n".join([*_TYPES, *constants, *casts, *extensions, ""])


def _reinterpretations(target: str) -> list[str]:
    """Functions, since the arguments of a macro would lose their place in the text."""
    size = 8 if target in ("size_t", "ptrdiff_t", "intptr_t", "uintptr_t") else _TYPE_BYTES.get(target)
    return [f"{target} {_OVERLOADED} as_{target}({source});" for source in _TYPE_BYTES if _TYPE_BYTES[source] == size]


def _vendors_function(name: str) -> list[str]:
    if block := BLOCK_ACCESS.fullmatch(name):
        lane = _BLOCK_TYPES[block["type"]]
        value, places = lane + block["lanes"], [f"__global {lane} *", f"__local {lane} *"]
        if block["operation"] == "read":
            sources = [*(f"const {place}" for place in places), "read_only image2d_t, int2"]
            return [f"{value} {_OVERLOADED} {name}({source});" for source in sources]
        return [f"void {_OVERLOADED} {name}({place}, {value});" for place in (*places, "write_only image2d_t, int2")]
    lists = [parameters for pattern, parameters in _SAME_TYPE.items() if re.fullmatch(pattern, name)]
    return [f"{t} {_OVERLOADED} {name}({parameters.replace('T', t)});" for parameters in lists for t in _TYPE_BYTES]


def is_builtin_constant(name: str) -> bool:
    return any(re.fullmatch(pattern, name) for pattern in _CONSTANTS)
