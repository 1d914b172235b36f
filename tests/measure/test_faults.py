"""A bad configuration is one trial's status, and the next trial is unharmed."""

import re

import pytest

from autotune.errors import NoResultError

RIGHT = "dst[i] = 2 * src[i];"
WRONG = {
    f"{RIGHT} if (i == 7) dst[i] += 0.01f;": r"dst\[7\] is [\d.]+; expected",
    "if (i != 200) dst[i] = 2 * src[i];": r"dst\[200\] was not written",
    "dst[i] = i == 3 ? NAN : 2 * src[i];": r"dst\[3\] is nan",
    f"{RIGHT} if (i == n - 1) dst[n] = 0;": r"dst\[256\] was written, past its end",
    f"{RIGHT} if (i == n - 1) dst[n] = src[n];": r"dst\[256\] was written, past its end",
    f"{RIGHT} if (i == n - 1) dst[n] *= 2;": r"dst\[256\] was written, past its end",
    f"{RIGHT} if (i == 0) dst[-1] = 0;": r"dst\[-1\] was written, before its start",
    f"{RIGHT} if (i == 5) ((__global float *)src)[i] = 9;": r"src\[5\] is read-only, but changed",
    "dst[i] = 2 * src[i] + (i == n - 1 ? 0 * src[n] : 0);": r"dst\[255\] is nan",
}
ENDLESS_BUILD = "".join(f"#define X{n + 1} X{n} X{n}\n" for n in range(40)) + "#define X0\nX40"


def with_variants(twice, *bodies, **keys):
    code = "".join(f"\n#if V == {number}\n{body}\n#endif" for number, body in enumerate([RIGHT, *bodies]))
    return twice(code, f"GROUP = [16]\nV = {list(range(len(bodies) + 1))}", **keys)


def test_wrong_results_name_the_buffer_and_index(twice, evaluate):
    changes = [change for number in range(len(WRONG)) for change in ({"V": number + 1}, {"GROUP": 32})]
    measured = evaluate(with_variants(twice, *WRONG), *changes)
    for reason, wrong, following in zip(WRONG.values(), measured[::2], measured[1::2], strict=True):
        assert (wrong.status, wrong.time_ms) == ("wrong_result", None)
        assert re.match(reason, wrong.reason)
        assert following.ok


@pytest.mark.parametrize(
    ("body", "status", "reason", "limits"),
    [
        ("dst[i] = undeclared;", "compile_error", "twice.cl:.*undeclared", {}),
        ("dst[(long)n << 36 | i] = 1;", "crashed", "died|device failed", {}),
        ("while (((volatile __global const float *)src)[i] >= 0);", "timeout", "still running twice after 2 s", {}),
        (ENDLESS_BUILD, "timeout", "still compiling after 6 s", {"compile_timeout_s": 6}),
    ],
    ids=["compile error", "crash", "endless loop", "endless build"],
)
def test_the_study_outlives(twice, evaluate, body, status, reason, limits):
    failed, following = evaluate(with_variants(twice, body), {"V": 1}, {"GROUP": 32}, **limits)
    assert failed.status == status
    assert re.search(reason, failed.reason)
    assert following.ok


def test_too_much_local_memory_is_a_status(twice, evaluate, device):
    floats = device.limits["local_mem_size"]
    body = f"volatile __local float big[{floats}]; big[i] = src[i]; dst[i] = 2 * big[i];"
    [measured] = evaluate(with_variants(twice, body), {"V": 1})
    assert measured.status in ("launch_error", "compile_error")


def test_a_default_that_disagrees_with_the_reference_stops_everything(twice, evaluate):
    with pytest.raises(NoResultError, match=r"(?s)default configuration.*dst\[0\].*Suspect the reference"):
        evaluate(twice(reference="3 * src"), {"GROUP": 32})


def test_with_a_reference_others_run_although_the_default_does_not(twice, evaluate):
    space = twice(f"\n#if GROUP == 16\n#error no\n#endif\n{RIGHT}", reference="2 * src")
    assert [measured.status for measured in evaluate(space, {}, {"GROUP": 32})] == ["compile_error", "ok"]


@pytest.mark.parametrize(
    ("body", "reason"), [("", "every element of dst is unwritten"), ("dst[i] += src[i];", "depends on what it held")]
)
def test_an_empty_answer_is_no_answer(twice, evaluate, body, reason):
    with pytest.raises(NoResultError, match=reason):
        evaluate(twice(body), {"GROUP": 32})


@pytest.mark.parametrize("reference", [None, "np.concatenate([[0], 2 * src[1:]])"])
def test_a_halo_must_stay_unwritten(twice, evaluate, reference):
    space = twice("if (i > 0 || GROUP == 64) dst[i] = 2 * src[i];", reference=reference)
    keeps, writes = evaluate(space, {"GROUP": 32}, {"GROUP": 64})
    assert keeps.ok
    assert "the default leaves it unwritten" in writes.reason


def test_a_gap_where_the_reference_has_a_value_is_no_halo(twice, evaluate):
    [default] = evaluate(twice("if (i > 0) dst[i] = 2 * src[i];", reference="2 * src"), {})
    assert "dst[0] was not written" in default.reason


def test_nan_equals_nan(twice, evaluate):
    space = twice("dst[i] = sqrt(src[i] - 0.5f);", reference="np.sqrt(src - np.float32(0.5))")
    assert evaluate(space, {"GROUP": 32})[0].ok
