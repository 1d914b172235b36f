"""Which rewrites are offered, and what each does. Analysis must refuse before verification has to."""

from pathlib import Path

import pytest

import autotune
from autotune.errors import InputError
from autotune.rewritten import REWRITES
from autotune.study.problem import DeviceProblem, Target

ID = "int i = get_global_id(0);"
PRODUCT = """int j = get_global_id(0), i = get_global_id(1);
if (i >= n || j >= n) return;
c[i * n + j] = 0;
for (int k = 0; k < m; k++)
    c[i * n + j] += a[i * m + k] * b[k * n + j];"""
ROW_SUM = f"{ID} T sum = 0; for (int k = 0; k < m; k++) sum += a[i * m + k] * b[k]; c[i] = sum;"
TRANSPOSE = """__local T tile[16][16]; int x = get_local_id(0), y = get_local_id(1);
tile[y][x] = a[get_global_id(1) * n + get_global_id(0)];
barrier(CLK_LOCAL_MEM_FENCE);
c[(get_group_id(0) * 16 + y) * n + get_group_id(1) * 16 + x] = tile[x][y];"""
BOTH = {"fold": 1, "restrict": 1}


@pytest.mark.parametrize(
    ("body", "before", "refused", "reason"),
    [
        (f"{ID} c[i] = get_group_id(0);", "", "group coarsen", "calls get_group_id at k.cl:4"),
        (f"{ID} c[i] = a[i]; barrier(CLK_GLOBAL_MEM_FENCE); c[i + 64] = c[i ^ 1];", "", "group coarsen", "barrier"),
        (f"__local T t[64]; {ID} t[i] = a[i]; c[i] = t[i];", "", "group coarsen split", "sized for one shape"),
        ("c[own()] = a[own()];", "int own(void) { return get_global_id(0); }", "coarsen", "calls own, which asks"),
        (f"{ID} c[i] = lane();", "int lane(void) { return get_local_id(0); }", "group coarsen", "get_local_id"),
        ("c[get_global_id(m - 64)] = 1;", "", "coarsen", "in a way that cannot be followed"),
        (f"{ID} for (int k = 0; k < m; k++) if (a[k] < b[i]) return; c[i] = 1;", "", "coarsen", "returns from inside"),
        ("c[atomic_inc((__global int *)c + 99) & 63] = 1;", "", "coarsen", "wait for each other through atomic_inc"),
        (f"{ID} if (a[i] < 0.5f) goto end; c[i] = 1; end: c[i] += 1;", "", "fold restrict coarsen", "a goto at k.cl:4"),
        (f'{ID} if (n < 0) printf("x"); c[i] = 1;', "", "fold restrict coarsen", "it prints"),
        (f"{ID} T p = 1; for (int k = 0; k < m; k++) p = p * a[k] + 1; c[i] = p;", "", "split", "but for a sum"),
        (f"{ID} T s = 0; for (int k = 0; k < m; k++) c[i * m + k] = s += a[k];", "", "split", "but for a sum"),
        (f"{ID} int s = 0; for (int k = 0; k < m; k++) s += a[k] * 9; c[i] = s;", "", "split", "but for a sum"),
        (f"{ID} for (int k = 1; k < m; k++) c[i * m + k] += c[i * m + k - 1];", "", "split stage", "no "),
        (f"{ID} for (int k = 0; k < i; k++) c[i] += a[k];", "", "stage", "run alike"),
    ],
)
def test_a_rewrite_that_could_change_the_answer_is_not_offered(plain, body, before, refused, reason):
    rewrites = plain(body, local=[16], before=before).description.rewrites
    assert list(rewrites) == list(REWRITES)
    assert [name for name in refused.split() if reason not in (rewrites[name] or "")] == []


def test_an_id_worked_out_from_a_constant_group_size_assumes_that_size(plain, verified):
    body = "int i = get_group_id(0) * 16 + get_local_id(0); c[i] = a[i];"
    [plan] = verified(plain(body, local=[16]), {"group_x": 32})
    assert "get_global_id(0)" in plan.own_source and plan.rewritten.assumptions.local_size == [16]
    assert "get_group_id" in plain(body, local=[8]).description.rewrites["group"]


def test_buffers_that_share_memory_are_not_restricted(plain):
    problem = plain(ROW_SUM, launch={"arguments": ["a", "c[8192:]", "c", "int32(n)", "int32(m)"]})
    assert problem.description.rewrites["restrict"] == "c and b share memory"
    assert "needs `restrict`" in problem.description.rewrites["stage"]


def test_a_pointer_that_is_written_across_a_barrier_is_not_restricted(plain, verified):
    body = f"{ID} c[i] = a[i]; barrier(CLK_GLOBAL_MEM_FENCE); c[i + 64] = c[i ^ 1];"
    [plan] = verified(plain(body, local=[16]), {"restrict": 1})
    assert "restrict a" in plan.own_source and "restrict c" not in plan.own_source


def test_a_loop_that_never_runs_touches_no_memory(plain, verified):
    problem = plain(f"{ID} for (int k = 0; k < m; k++) c[i + 100000000] += a[k]; c[i] = 2;", m=0)
    assert "if (0 < m)" in verified(problem, {"restrict": 1})[0].own_source


def test_a_test_that_unsigned_arithmetic_decides_is_kept(plain, verified):
    [plan] = verified(plain("uint i = get_global_id(0) - 1; if (i < 100 && n > 0) c[i] = a[i];"), {"fold": 1})
    assert "if (i < 100)" in plan.own_source


@pytest.mark.parametrize("how", [{"varies": {"m": 1}}, {"also": [{"sizes": {"m": 32}}]}])
def test_a_scalar_that_varies_is_not_folded(plain, verified, how):
    [plan] = verified(plain(PRODUCT, (64, 64), **how), {"fold": 1})
    assert [(scalar.argument, scalar.value) for scalar in plan.rewritten.assumptions.scalars] == [(3, "64")]


def test_a_size_that_varies_is_neither_assumed_nor_rounded_up(plain):
    problem = plain(f"{ID} if (i < n) c[i] = a[i];", ("n",), [8], n=96, varies={"n": 32})
    configs = map(problem.candidates.config, problem.candidates.rows)
    assert max(config["group_x"] * config["coarsen_x"] for config in configs) == 32
    assert "vary between launches" in problem.description.rewrites["fold"]


@pytest.mark.parametrize("kind", ["cpu", "gpu"])
@pytest.mark.parametrize(("n", "m"), [(64, 64), (50, 37)])
def test_a_product_is_tiled_whether_or_not_its_sizes_divide(plain, verified, kind, n, m):
    tiled = BOTH | {"group_x": 4, "group_y": 8, "coarsen_x": 8, "coarsen_y": 2, "vector": 4, "stage": 8}
    [plan] = verified(plain(PRODUCT, (n, n), None, n, m, kind=kind), tiled)
    changes = {change.rewrite: change for change in plan.rewritten.changes}
    assert plan.launches[0].global_size == (8, 32)
    assert (changes["stage"].line, changes["coarsen"].line, changes["restrict"].line) == (7, 7, 7)
    assert plan.own_source.count("for (int k") == 2 and not plan.rewritten.reorders_sum
    assert ("__local float4 *" in plan.own_source) == (kind == "gpu")
    assert plan.rewritten.assumptions.apart == [(2, 0), (2, 1)]
    assert {
        origin.line
        for origin, line in zip(plan.origins, plan.own_source.splitlines(), strict=True)
        if "+= a_in" in line
    } == {8}


@pytest.mark.parametrize(("element", "reorders"), [("float32", True), ("uint32", False)])
def test_a_split_says_when_it_changes_the_order_of_a_sum(plain, verified, element, reorders):
    [plan] = verified(plain(ROW_SUM, (50,), element=element), {"fold": 1, "group_x": 4, "split": 8})
    assert (plan.launches[0].global_size, plan.launches[0].local_size) == ((416,), (32,))
    assert plan.rewritten.reorders_sum == reorders


@pytest.mark.parametrize(("start", "mirror", "splits"), [("i", "k * n + i", True), ("i", "i * n + 63 - k", False)])
def test_a_loop_is_shared_only_if_its_iterations_never_meet(plain, verified, start, mirror, splits):
    problem = plain(f"{ID} for (int k = {start}; k < n; k++) {{ c[i * n + k] += a[k]; c[{mirror}] = c[i * n + k]; }}")
    assert (problem.description.rewrites["split"] is None) == splits
    if splits:
        assert verified(problem, BOTH | {"group_x": 2, "split": 8})[0].rewritten.assumptions.global_size == [64]


def test_a_local_array_is_padded_unless_a_subscript_may_leave_its_row(plain, verified):
    [plan] = verified(plain(TRANSPOSE, (64, 64), [16, 16]), {"pad": 1})
    assert "tile[16][17]" in plan.own_source and plan.rewritten.assumptions.local_size == [16, 16]
    flat = (
        TRANSPOSE.replace("tile[16][16]", "tile[256]")
        .replace("[y][x]", "[y * 16 + x]")
        .replace("[x][y]", "[x * 16 + y]")
    )
    assert "tile[264]" in verified(plain(flat, (64, 64), [16, 16]), {"pad": 1})[0].own_source
    across = plain(TRANSPOSE.replace("tile[y][x]", "tile[0][y * 16 + x]"), (64, 64), [16, 16])
    assert "stay in their rows" in across.description.rewrites["pad"]


def test_rewrites_compose_with_the_users_own_parameters(plain, verified):
    body = f"{ID} T s = 0;\n#pragma unroll STEPS\nfor (int k = 0; k < 4; k++) s += a[i + k];\n"
    body += "#if LATE\ns += 0 * get_local_id(0);\n#endif\nc[i] = s;"
    problem = plain(body, local=["WIDTH"], parameters={"WIDTH": [8, 16], "STEPS": [1, 2], "LATE": [0, 1]})
    assert "own parameters choose" in problem.description.rewrites["group"]
    coarse, late = verified(problem, {"WIDTH": 16, "STEPS": 2, "coarsen_x": 2}, {"LATE": 1, "coarsen_x": 2})
    assert "#pragma unroll 2" in coarse.own_source and coarse.launches[0].local_size == (16,)
    assert (coarse.launches[0].global_size, late.launches[0].global_size, late.rewritten) == ((32,), (64,), None)


def test_the_compiler_is_asked_about_its_own_macros(plain, verified):
    body = f"{ID}\n#if __OPENCL_VERSION__ >= 110\nc[i] = a[i] * sizeof(i);\n#else\nc[i] = 0;\n#endif"
    assert "a[i] * (ulong)4" in verified(plain(body), {"restrict": 1})[0].own_source


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"rewrites": ["corsen"]}, "unknown rewrite 'corsen'; did you mean 'coarsen'"),
        ({"rewrites": 3}, "expected true, false or a list"),
        ({"parameters": {"unroll": [1, 2]}}, "parameters.unroll: a rewrite has a parameter of this name"),
        ({"varies": {"k": 1}}, "varies.k: unknown key"),
    ],
)
def test_bad_keys_name_the_fix(plain, keys, message):
    with pytest.raises(InputError, match=message):
        plain(ROW_SUM, **keys)


def test_only_the_rewrites_named_become_parameters(plain):
    assert list(plain(ROW_SUM, rewrites=["unroll", "restrict"]).default) == ["restrict", "unroll"]
    assert plain(ROW_SUM, rewrites=False).default == {}


def test_a_cuda_product_is_tiled(plain, verified, cuda_device):
    tiled = BOTH | {"group_x": 8, "group_y": 8, "coarsen_x": 4, "coarsen_y": 2, "vector": 4, "stage": 8, "unroll": 4}
    [plan] = verified(plain(PRODUCT, (56, 56), [8, 8], 50, 37, on=cuda_device), tiled)
    assert {"stage", "coarsen", "restrict", "vector", "fold"} <= {change.rewrite for change in plan.rewritten.changes}
    assert "__shared__" in plan.own_source and "__launch_bounds__(64)" in plan.own_source
    assert "get_" not in plan.own_source


def test_cuda_sums_are_split_and_tiles_padded(plain, verified, cuda_device):
    [plan] = verified(plain(ROW_SUM, (50,), [10], on=cuda_device), {"fold": 1, "group_x": 4, "split": 8})
    assert plan.rewritten.reorders_sum and "__syncthreads()" in plan.own_source
    [plan] = verified(plain(TRANSPOSE, (64, 64), [16, 16], on=cuda_device), {"pad": 1})
    assert "tile[16][17]" in plan.own_source


def test_a_rewritten_cuda_template_keeps_its_symbol_and_its_dynamic_shared_memory(verified, cuda_device):
    space = autotune.load_space(Path(__file__).parents[2] / "examples/cuda/blur.toml", {"width": 512, "height": 4})
    [plan] = verified(DeviceProblem(Target(space, cuda_device, rewrites=True)), {"fold": 1, "PER_THREAD": 2})
    assert "extern __shared__ float tile[]" in plan.own_source and "const int width = 512" in plan.own_source


@pytest.mark.parametrize(
    ("body", "refused", "reason"),
    [
        (f"{ID} c[i] = __shfl_down_sync(~0u, a[i], 1);", "group coarsen", "calls __shfl_down_sync"),
        (f"{ID} auto twice = [](T v) {{ return 2 * v; }}; c[i] = twice(a[i]);", "fold coarsen", "k.cu:4"),
        (f'{ID} int at; asm("mov.u32 %0, %%laneid;" : "=r"(at)); c[i] = at;', "group coarsen", "k.cu:4"),
    ],
)
def test_cuda_that_cannot_be_followed_is_left_alone(plain, cuda_device, body, refused, reason):
    rewrites = plain(body, local=[32], on=cuda_device).description.rewrites
    assert [rewrites[name] for name in refused.split() if reason not in (rewrites[name] or "")] == []


def test_a_cuda_symbol_is_no_parameter(plain, verified, cuda_device):
    gain = {"gain": {"type": "float32", "shape": 2, "access": "read", "symbol": True}}
    keys = {"before": "__constant__ float gain[2];", "on": cuda_device, "more_buffers": gain}
    [plan] = verified(plain(f"{ID} if (i < n) c[i] = gain[i & 1] * a[i];", local=[8], **keys), BOTH | {"coarsen_x": 2})
    assert (plan.rewritten.parameters, plan.launches[0].global_size) == (["a", "b", "c", "n", "m"], (32,))
