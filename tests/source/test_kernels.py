import time

import pytest

from autotune.source.front_end import FrontEnd
from autotune.source.kernels import kernels_in
from autotune.source.syntax import deep_trees

TOP = """
typedef struct { float a; int list[4]; float2 v; } S;
float load(global float *from) { return *from; }
void store(global float to[], int at) { to[at] = 1; }
global float *row(global float *all, int at) { return all + 8 * at; }
void unseen(global float *);
"""
USES = {
    "": [
        "", "q[0] = sizeof(p[0])", "if (p && p != q && !p) q[0] = p ? 1 : 2", "(void)p", "prefetch(p, 4)",
        "{ float p[1]; p[0] = 1; }", "p += 4; p++", "global float *r = p + 1; q[r - p] = 1", "bool has = p",
    ],
    "read": [
        "q[0] = p[0]", "q[0] = *(p + 1)", "q[0] = 1[p]", "q[(int)p[0]] = 1", "q[0] += p[0]", "q[0] = load(p)",
        "*row(q, 0) = *row(p, 1)", "vstore4(vload4(0, p), 0, q)", "q[0] = ((global S *)p)->list[1]",
        "local float t[4]; async_work_group_copy(t, p, 4, 0)", "S s = *(global S *)p", "q[0] = -((global S *)p)->v.x",
        "q[0] = vload_half(0, (global half *)p)", "if (*p) return", "global float *r; q[0] = *(r = p)",
    ],
    "write": [
        "(p[0]) = 1", "*p++ = 1", "*&p[1] = 1", "q[0] = p[0] = 1", "store(p + 1, 2)", "row(p, 1)[2] = 1",
        "((global float4 *)p)[0].x = 1", "((global float4 *)p)->lo.y = 1", "((global S *)p)->list[2] = 1",
        "((global S *)p)[1].v.x = 1", "global int *r = ((global S *)p)->list; *r = 1", "(q ? p : q)[0] = 1",
        "global float *r, *s = q; r = s; s = p; s = r; *r = 1", "vstore2((float2)(1), 0, p)", "sincos(1.0f, p)",
        "const global float *r = p; *(global float *)r = 1", "local float t[4]; async_work_group_copy(p, t, 4, 0)",
        "for (global float *r = p; r < p + 4; r++) *r = 0", "*(q, p) = 1", "((global float (*)[4])p)[1][2] = 1",
    ],
    "readwrite": [
        "p[0] = p[1]", "p[0]++", "*p *= 2", "((global S *)p)->v.x -= 1", "atomic_inc((global int *)p)", "unseen(p)",
        "store(p, load(p))", "global float **r = &p; **r = 1", "*(global float *)(size_t)p = 1", "q[p - q] = 1",
        "global float *all[] = {p}; *all[0] = 1", "global float *all[1]; all[0] = p; *all[0] = 1", "*({ p; }) = 1",
        "*(p ?: q) = 1", "q[0] = p[0] & 1", '__asm__("" : "=r"(p[0]))',
    ],
}  # fmt: skip


def kernel(tmp_path, source):
    (tmp_path / "k.cl").write_text(source)
    return kernels_in(FrontEnd(tmp_path / "k.cl", [], [], {}).parsed)["k"]


def accesses(found):
    return ["".join(sorted(found.accesses(parameter))) for parameter in found.parameters]


@pytest.mark.parametrize(("body", "access"), [(body, access) for access, bodies in USES.items() for body in bodies])
def test_a_pointer_is_followed(tmp_path, body, access):
    found = kernel(tmp_path, f"{TOP} kernel void k(global float *p, global float *q) {{ {body}; }}")
    assert accesses(found)[0] == access


def test_qualifiers_settle_only_what_cannot_be_cast_away(tmp_path):
    parameters = "const global int *a, constant int *b, image2d_t c, write_only image2d_t d, int n, global int e[]"
    source = f"void f(constant int *); kernel void k({parameters}) {{ *(global int *)a = 1; f(b); *(e + 1) = 1; }}"
    assert accesses(kernel(tmp_path, source)) == ["write", "read", "read", "write", "", "write"]


@pytest.mark.parametrize(
    ("top", "access"),
    [("void f(global Unknown *p) { *p = 1; }", "readwrite"), ("void f(global int *p) {} void g() { x = 1; }", "")],
)
def test_an_error_counts_unless_it_is_in_a_body_that_is_never_run(tmp_path, top, access):
    found = kernel(tmp_path, f"{top} kernel void k(global int *p) {{ f(p); }}")
    assert (accesses(found), found.depends_on_groups) == ([access], bool(access))


def test_a_large_kernel_is_followed_quickly(tmp_path):
    helpers = "".join(f"void f{n + 1}(global int *p) {{ f{n}(p); f{n}(p + 1); }}\n" for n in range(40))
    parameters = ", ".join(f"global int *p{n}" for n in range(50))
    body = "".join(f"p{n % 50} = p{(n + 1) % 50} + 1; f40(p{n % 50});\n" for n in range(300))
    with deep_trees():
        found = kernel(
            tmp_path, f"void f0(global int *p) {{ *p = 1; }} {helpers} kernel void k({parameters}) {{{body}}}"
        )
        start = time.process_time()
        assert set(accesses(found)) == {"write"}
    assert time.process_time() - start < 2
