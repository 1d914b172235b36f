import pytest

from autotune.source.outline import Outline

OTHER = "kernel void k(int a) { LAUNCHED; }\n"


@pytest.mark.parametrize(
    ("source", "is_used"),
    [
        ("int a = X;", True),
        ("#if X > 1\n#endif", True),
        ("#pragma unroll X", True),
        ("#define A \\\n B\n#define B X\nint a = A;", True),
        ("#if 0\n#else\nX\n#endif", True),
        ('// X\n/* X\nX */ char *a = "X";', False),
        ("#define A X", False),
        ("#if defined(X) || defined X\n#error X\n#endif\n#include <X>", False),
        ("#if 0\nX\n#endif", False),
        ("kernel __attribute__((reqd_work_group_size(X, 1, 1))) void other(int a) { if (a) { X; } }", False),
        ("kernel void other(int a) { X; }\nvoid f() { other(1); }", True),
        ("kernel void other(int a) {\n#if X\n#define A\n#endif\n}", True),
        ("kernel void JOIN(ot, her)(int a) { X; }", True),
        ("#define other k2\nkernel void other(int a) { X; }", True),
        ("kernel void other(int a) {\n#if A\n{\n#else\n{\n#endif\nX; } }", True),
    ],
)
def test_a_name_is_used_if_any_launched_code_could_read_it(source, is_used):
    used = Outline([source, OTHER]).used("k".__eq__)
    assert ("X" in used, "LAUNCHED" in used) == (is_used, True)


def test_a_guarded_definition_is_a_default_and_any_other_replaces():
    outline = Outline(
        [
            "#ifndef A\n#define A 4 // four\n#endif\n#if !defined(B)\n  # define B unsigned int\n#endif",
            "#ifndef F\n#define F(x) x\n#endif\n#ifndef C\n#define D 1\n#endif\n#undef E",
        ]
    )
    assert (outline.defaults, outline.replaced, outline.tested) == ({"A": "4", "B": "unsigned int"}, {"D", "E"}, {"C"})
