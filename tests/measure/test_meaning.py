"""What is tuned is what the user meant: each parameter has an effect, and each argument has the kernel's type."""

import pytest

import autotune
from autotune.errors import InputError

KERNEL = "kernel void k(global const float *x, global float *y) { int i = get_global_id(0); y[i] = x[i]; USE; }"
BUFFERS = {name: {"type": "float32", "shape": 64, "access": access} for name, access in (("x", "read"), ("y", "write"))}


def check(device, code, arguments=("x", "y"), buffers=BUFFERS, **keys):
    keys = {"parameters": {"TILE": [1, 2], "ON": [0, 1]}} | keys
    launch = {"kernel": "k", "global": 64, "local": "16 << ON", "arguments": list(arguments)}
    return autotune.check(autotune.define_space("k", code=code, buffers=buffers, launch=launch, **keys), device=device)


@pytest.mark.parametrize(
    ("top", "use", "keys", "message"),
    [
        ("#ifndef TIEL\n#define TIEL 4\n#endif", "(void)TIEL", {}, "did you mean 'TIEL'"),
        ("// TILE\n#define UNUSED TILE\n#if 0\nTILE\n#endif", "", {"constraints": ["TILE > 0"]}, "changes nothing"),
        ("", "", {"defines": {"WIDE": "2 * TILE"}}, "changes nothing"),
        ("#ifdef TILE\n#endif", "", {}, "write #if TILE"),
        ("#undef TILE\n#define TILE 4", "(void)TILE", {}, "defines TILE for itself"),
        ('#include "fixed.h"', "(void)TILE", {}, "defines TILE for itself"),
        ("kernel void other(global int *a) { if (*a) { *a = TILE; } }", "", {}, "not launched"),
    ],
    ids=["misspelt", "dead code", "dead define", "ifdef", "redefined", "redefined in an include", "other kernel"],
)
def test_a_parameter_that_changes_nothing_is_refused(device, tmp_path, top, use, keys, message):
    (tmp_path / "fixed.h").write_text("#ifndef kernel_tuner\n#define TILE 4\n#endif\n")
    with pytest.raises(InputError, match=rf"parameters\.TILE: .*{message}"):
        check(device, f"{top}\n{KERNEL.replace('USE', use)}", **keys)


def test_parameters_that_reach_the_kernel_by_winding_ways(device):
    top = """#define JOIN(a, b) a##b
        #if !ON
        #undef PAD
        #define PAD 0
        #endif
        #if UNROLL == 0
        #undef UNROLL
        #define UNROLL 1
        #endif
        kernel void called(global float *y) { *y += INNER; }
        kernel void other(global float *y) {
        #if SETTING
        #define SET 1
        #else
        #define SET 2
        #endif
        }
        """
    use = "(void)(JOIN(TI, LE) + PAD + UNROLL + WIDE + SET); if (x[i] != x[i]) called(y)"
    tuned = "TILE", "ON", "PAD", "UNROLL", "HALF", "INNER", "SETTING"
    parameters = {name: [0, 1] for name in tuned} | {"LONELY": [1]}
    assert check(
        device, top + KERNEL.replace("USE", use), parameters=parameters, defines={"WIDE": "2 * HALF"}
    ).measurement.ok


TYPEDEFS = """typedef float real; typedef real value; typedef global value *values; typedef struct { int a; } Pair;
kernel void k(values x, global value *y, value a, global Pair *pairs) { y[get_global_id(0)] = a * x[get_global_id(0)]; }
"""


@pytest.mark.parametrize(
    ("scalar", "element", "message"),
    [
        ("float32(2)", "float32", None),
        ("int32(2)", "float32", r'`value a`, which is float; pass "float32\(VALUE\)"'),
        ("float32(2)", "int32", r'arguments\[0\].*give it type = "float32"'),
    ],
)
def test_types_are_checked_through_typedefs(device, scalar, element, message):
    buffers = BUFFERS | {"x": BUFFERS["x"] | {"type": element}, "pairs": BUFFERS["x"] | {"type": "int32"}}
    arguments = device, TYPEDEFS, ["x", "y", scalar, "pairs"], buffers
    if not message:
        assert check(*arguments, parameters={"ON": [0, 1]}).measurement.ok
        return
    with pytest.raises(InputError, match=message):
        check(*arguments, parameters={"ON": [0, 1]})
