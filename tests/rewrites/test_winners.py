"""A rewritten winner, in each place where it is shown or used."""

import contextlib
import json
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyopencl as cl
import pytest

import autotune
from autotune.backends.opencl.discovery import handles
from autotune.build import Job, build_header, load_kernel
from autotune.build.job import StaleError
from autotune.errors import InputError
from autotune.measurement import Depth
from autotune.prior.model import RewritePrior
from autotune.study.problem import DeviceProblem, Target
from autotune.study.walk import route

KERNEL = """// The sum of each row.
__kernel void rows(__global const float *x, __global float *y, int n) {
    int i = get_global_id(0);
    y[i] = 0;
    for (int k = 0; k < n; k++)
        y[i] += x[k * 256 + i];  // <b>
}
"""
SPACE = """
source = "rows.cl"
rewrites = ["fold", "restrict", "coarsen"]
[sizes]
n = 2048
[buffers]
x = { type = "float32", shape = ["n", 256], access = "read" }
y = { type = "float32", shape = [256], access = "write" }
[[launch]]
kernel = "rows"
global = [256]
local = [16]
arguments = ["x", "y", "int32(n)"]
"""
OPTIONS = {"trials": 2, "counters": "none"}  # the kernel as written, and the prior's first pick
PROGRAM = r"""
#include "rows.h"
int main(int argc, char **argv) {
    autotune_kernel k;
    int n = 2048, other = 7, x, y;
    if (rows_lookup(&k, argv[argc - 1], n) != AUTOTUNE_EXACT || !k.rewritten) return 1;
    const autotune_argument calls[][3] = {
        {{&x, 64, 0}, {&y, 64, 0}, {&n, sizeof n, 0}}, {{&x, 64, 0}, {&x, 64, 64}, {&n, sizeof n, 0}},
        {{&x, 64, 0}, {&x, 64, 63}, {&n, sizeof n, 0}}, {{&x, 64, 0}, {&y, 64, 0}, {&other, sizeof n, 0}}};
    for (int at = 0; at < 4; at++) printf("%d", autotune_may_rewrite(&k, calls[at], 3));
    printf(" %zu [%s]\n%s", k.launches[0].global_size[0], k.options, k.rewritten->source);
    return rows_lookup(&k, argv[argc - 1], 64) != AUTOTUNE_NEAREST || k.rewritten;
}
"""


@pytest.fixture(autouse=True)
def files():
    Path("rows.cl").write_text(KERNEL)
    Path("rows.toml").write_text(SPACE)


@pytest.fixture
def rewrites_win(favour_rewrites, monkeypatch):
    favour_rewrites(monkeypatch)


@pytest.fixture
def queue(device):
    context = cl.Context([handles()[device.index]])
    yield cl.CommandQueue(context)


@pytest.mark.usefixtures("rewrites_win")
def test_the_commands_name_each_rewrite_at_the_users_line(cli, calibrated_db):
    listed = cli("check", "rows.toml", "--rewrites", "all").stdout
    assert re.search(r"restrict +restrict = 0, 1", listed) and "does not apply: it declares no local array" in listed
    assert cli("check", "rows.toml", "--rewrites", "none", "--json").json["rewrites"] == []
    assert "did you mean 'fold'" in cli("check", "rows.toml", "--rewrites", "folds", status=2).stderr

    autotune.tune("rows.toml", trials=2)
    told = cli("tune", "rows.toml", "--trials", 2).stdout  # which finds the study finished
    assert "keeps the element of y that the loop updates in a register (line 5)" in told
    assert "y does not overlap x" in told
    explained = cli("explain", "--json").json
    assert "-        y[i] += x[k * 256 + i];  // <b>" in explained["diff"].splitlines()
    assert "     int i = get_global_id(0);" in explained["diff"].splitlines()
    assert not explained["rewrites"]["reorders_sum"]
    steps = [(step["changes"], step["time_ms"], step["gain"]) for step in explained["rewrites"]["steps"]]
    assert steps == [({"fold": 1}, 2, 2), ({"restrict": 1}, 1, 2)]
    assert explained["rewrites"]["steps"] == explained["steps"]
    assert re.search(r"fold=1 +2.00 ms +2.00x \(2.00 to 2.00\) +\w", cli("explain").stdout)
    traced = autotune.load_study().finished.best.measurement.readings["trace"].lines
    assert {(line.file, line.line) for line in traced if line.counters.get("global_load_bytes")} == {("rows.cl", 6)}

    cli("dashboard", "--output", "report.html")
    page = Path("report.html").read_text()
    assert '<span class="removed">-        y[i] += x[k * 256 + i];  // &lt;b&gt;' in page
    assert '<a href="#line-0-5">Line 5</a>' in page
    assert re.search(r'id="steps".*As written.*fold=1.*2.00x.*restrict=1.*1.00 ms', page, re.DOTALL)
    header = cli("export")
    assert "--format source" in header.stderr and "restrict" not in header.stdout


def test_profile_ranks_the_rewrites(cli, calibrated_db):
    told = cli("profile", "rows.toml", "--source", "trace").stdout
    assert re.search(r"Rewrites worth trying.*(restrict|coarsen) +[\d.]+x +[56] .*are modelled", told, re.DOTALL)
    assert cli("profile", "rows.toml", "--counters", "none", "--json").json["advice"] is None


@pytest.mark.usefixtures("rewrites_win")
def test_a_study_profiles_first_and_learns_from_others_unless_it_is_fresh(calibrated_db, monkeypatch):
    lessons = []
    monkeypatch.setattr(RewritePrior, "learn_from", lambda _, studies: lessons.append([len(ms) for _, ms in studies]))
    monkeypatch.setattr("autotune.study.priors._FEWEST_TRIALS", 2)
    options = {"trials": 2, "sources": ["trace"], "rewrites": "restrict"}
    first = autotune.tune("rows.toml", **options)
    assert first.new_trials == 2 and len(first.trials[0].measurement.readings["trace"].patterns) == 3
    autotune.tune("rows.toml", sizes={"n": 32}, **options)
    autotune.tune("rows.toml", sizes={"n": 32}, fresh=True, **options | {"counters": "none"})
    assert lessons == [[], [2]]


def test_the_way_to_a_winner_is_valid_at_every_step(plain):
    problem = plain(
        "float s = 0; for (int k = 0; k < n; k++) s += a[k * m + get_global_id(0)]; c[get_global_id(0)] = s;"
    )
    candidates, rng = problem.candidates, np.random.default_rng(0)
    for winner in map(candidates.config, rng.choice(candidates.rows, 30)):
        between = route(winner, problem.default, {name: rng.random() for name in winner}, candidates.__contains__)
        assert all(step in candidates and step not in (winner, problem.default) for step in between)
        changed = [{name for name in step if step[name] == winner[name]} for step in (problem.default, *between)]
        assert changed == sorted(changed) and len(set(map(frozenset, changed))) == len(changed)


@pytest.mark.usefixtures("rewrites_win")
def test_an_exported_kernel_runs_as_its_comment_says(queue):
    text = autotune.export_study(study := autotune.tune("rows.toml", **OPTIONS), "source", "tuned.cl")
    with pytest.raises(InputError, match="--force"):
        autotune.export_study(study, "source", "rows.cl")  # the user's own kernel
    assert "y does not overlap x" in text and Path("tuned.cl").read_text() == text
    sizes = re.search(r"global size of (\d+) and a local size of (\d+)", text).groups()
    x, y = np.random.default_rng(0).random((2048, 256), np.float32), np.empty(256, np.float32)
    buffers = [cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=array) for array in (x, y)]
    cl.Program(queue.context, text).build().rows(queue, *((int(size),) for size in sizes), *buffers, np.int32(2048))
    cl.enqueue_copy(queue, y, buffers[1])
    np.testing.assert_allclose(y, x.sum(axis=0), rtol=1e-4)


@pytest.mark.parametrize("kept_in", ["lock", "database"])
@pytest.mark.usefixtures("rewrites_win")
def test_the_loader_runs_the_original_where_buffers_overlap(queue, kept_in):
    if kept_in == "lock":
        build_header(Job("rows.toml"), "rows.h", autotune.TuneOptions(**OPTIONS, db="other.db"))
    else:
        autotune.tune("rows.toml", **OPTIONS)
    kernel, x = load_kernel("rows.toml", queue), np.ones(2049 * 256, np.float32)
    assert kernel.match == "exact" and kernel.config["restrict"] == 1
    whole, y = cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=x), np.empty(256, np.float32)
    rows, after, last_row = whole[: 2048 * 1024], whole[2048 * 1024 :], whole[2047 * 1024 : 2048 * 1024]
    cl.enqueue_copy(queue, y, after, wait_for=[kernel(x=rows, y=after)])
    assert (set(y), kernel.fallbacks) == ({2048}, 0)
    results = []
    Path("none.lock").touch()
    for call in kernel, load_kernel("rows.toml", queue, db="none.db", lock="none.lock"):
        cl.enqueue_copy(queue, whole, x)
        cl.enqueue_copy(queue, y, last_row, wait_for=[call(x=rows, y=last_row)])
        results.append(set(y))
    assert (results[0], kernel.fallbacks, call.match) == (results[1], 1, "default")
    assert load_kernel("rows.toml", queue, {"n": 64}).plan.rewritten is None


@pytest.mark.usefixtures("rewrites_win")
def test_a_header_carries_the_winner_and_its_guard(cli, device):
    job = Job("rows.toml", verify_sizes={"n": 64})
    built = build_header(job, "rows.h", autotune.TuneOptions(**OPTIONS))
    text, source = Path("rows.h").read_text(), built.winners[0].formula.rewritten.source
    with pytest.raises(StaleError, match="other --rewrites"):
        build_header(Job("rows.toml", rewrites="none"), "other.h", locked=True)
    Path("rows.h").unlink()
    assert json.loads(cli("build", "rows.toml", "-o", "rows.h", "--locked", "--json").stdout)["best"]["config"][
        "restrict"
    ]
    assert Path("rows.h").read_text() == text
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    Path("main.c").write_text(PROGRAM)
    subprocess.run(["cc", "-std=c99", "-Wall", "-Wextra", "-Werror", "main.c", "-o", "main"], check=True)
    said = subprocess.run(["./main", device.name], capture_output=True, text=True, check=True).stdout
    assert said == f"1100 256 []\n{source}"

    Path("autotune.lock").write_text(Path("autotune.lock").read_text().replace("y_value = 0", "y_value = 1"))
    assert "was edited" in cli("build", "rows.toml", "-o", "rows.h", "--locked", status=2).stderr


def test_a_rewritten_finalist_is_checked_on_other_data_than_the_given(device):
    """As if a compiler had swapped two indices, which symmetric data cannot show."""
    code = (
        "__kernel void k(__global const float *a, __global float *b) { int i = get_global_id(0), j = get_global_id(1);"
    )
    code += " b[j * 16 + i] = 2 * a[j * 16 + i]; }"
    symmetric = np.outer(*[np.arange(1, 17, dtype=np.float32)] * 2)
    buffers = {"a": symmetric, "b": {"type": "float32", "shape": [256], "access": "write"}}
    launch = {"kernel": "k", "global": [16, 16], "arguments": ["a", "b"]}
    space = autotune.define_space("k", code=code, buffers=buffers, launch=launch, rewrites=["restrict"])
    problem = DeviceProblem(Target(space, device))
    right = problem.space.plan({"restrict": 1}, device)
    source = right.own_source.replace("a[j * 16 + i]", "a[i * 16 + j]")
    wrong = replace(right, config={"restrict": 2}, rewritten=replace(right.rewritten, source=source))
    with contextlib.closing(problem.evaluator()) as evaluator:
        evaluator.require_proof()
        faults = evaluator._further_inputs.faults([right, wrong], Depth.FINALIST)
    assert faults[0] is None and faults[1].startswith("with random floats in place of the given data")
