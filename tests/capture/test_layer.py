"""C programs under the layer: what is captured, and that the program is none the worse."""

import json
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import numpy as np
import pytest

import autotune
from autotune.capture import environment
from autotune.capture.library import SOURCES, compile_layer, library_name

ROOT = Path(__file__).parents[2]


def space_of(kernel, folder="captured"):
    return tomllib.loads(Path(folder, f"{kernel}.toml").read_text())


def test_a_demanding_program_under_address_sanitizer(app, build_app, make_instance, monkeypatch, tmp_path, device):
    sanitizers = ["-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    app[0] = build_app(*sanitizers)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    compile_layer(["cc"], tmp_path / "cache/autotune" / library_name(), [*sanitizers, "-Wall", "-Wextra", "-Werror"])
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0:protect_shadow_gap=0:use_sigaltstack=0")  # for the drivers
    capture = autotune.capture_program([*app, "all"])
    kernels = {kernel.kernel: kernel for kernel in capture.kernels}
    assert capture.status == 0
    assert {name: kernel.launches for name, kernel in kernels.items()} == {
        "threaded": 400,
        "spin": 43,
        "forked": 2,
    } | dict.fromkeys(("shifted", "hidden", "same", "parts", "gated", "called", "linked", "plain", "shared"), 1)
    assert "binary" in kernels.pop("plain").reason and "shared virtual memory" in kernels.pop("shared").reason
    assert sum(kernel.share for kernel in capture.kernels) == pytest.approx(1)

    shutil.rmtree("headers")
    Path("captured").rename("moved")
    spaces = {name: space_of(name, "moved") for name in kernels}
    launches = {name: space["launch"][0] for name, space in spaces.items()}
    assert spaces["spin"]["sizes"] == {"rounds": 100000, "global_x": 1024}
    assert spaces["spin"]["varies"].keys() == {"rounds", "global_x"}
    assert {"rounds": 1} in [other.get("sizes") for other in spaces["spin"]["also"]]
    assert launches["shifted"]["offset"] == [256] and spaces["shifted"]["buffers"]["y"]["answer"]["unwritten"] == 512
    assert launches["same"]["arguments"] == ["x", "x"] and launches["parts"]["arguments"] == ["x", "x[512:1024]"]
    assert {name: keys["access"] for name, keys in spaces["hidden"]["buffers"].items()} == {"x": "read", "y": "write"}
    answer = np.load(Path("moved", spaces["gated"]["buffers"]["y"]["answer"]["file"]))
    assert answer.tolist() == list(range(1, 3 * 1024, 3))
    for name in kernels.keys() - {"threaded", "forked", "gated", "called", "spin"}:
        assert make_instance(f"moved/{name}.toml").verify() > 0
    assert autotune.check("moved/spin.toml", device=device).measurement.ok


def test_the_dispatch_table_and_constants_are_opencls(built_app):
    ours = (SOURCES / "opencl.h").read_text()
    facts = [
        f"offsetof(cl_icd_dispatch, cl{n}) == {at} * sizeof(void *)"
        for at, n in re.findall(r"F\((\d+), .+?, (\w+),", ours)
    ]
    facts += [f"{name} == {value}" for name, value in re.findall(r"(CL_\w+) = (-?\w+)", ours)]
    assert len(facts) > 80
    code = "#define CL_TARGET_OPENCL_VERSION 300\n#include <CL/cl_layer.h>\n"
    code += "".join(f'_Static_assert({fact}, "");\n' for fact in facts)
    subprocess.run(["cc", "-fsyntax-only", "-x", "c", "-"], input=code, text=True, check=True)


@pytest.mark.parametrize("has_layers", [True, False])
def test_it_sees_every_runtime_with_its_own_first(cli, built_app, all_devices, monkeypatch, capfd, has_layers):
    if not has_layers:
        monkeypatch.setattr(environment, "_loader_of", lambda _: b"")
        monkeypatch.delenv("OCL_ICD_FILENAMES", raising=False)  # which the real loader may not read
    own = subprocess.run([built_app], capture_output=True, text=True).stdout.splitlines()
    assert autotune.capture_program([built_app]).kernels == []
    seen = capfd.readouterr().out.splitlines()
    assert seen[: len(own)] == own and set(seen) == {device.name for device in all_devices}


def test_output_and_exit_status_pass_through(cli, app):
    done = cli("capture", "--json", "--", *app, "plain", "say", "fail", status=7)
    assert "said" in done.stderr and "exited with 7" in done.stderr
    [kernel] = done.json
    assert (kernel["kernel"], kernel["space"], kernel["share"]) == ("plain", "captured/plain.toml", 1)
    assert "cannot be run" in cli("capture", "--", "./absent", status=2).stderr
    assert "such as 500M" in cli("capture", "--max-size", "lots", "--", "true", status=2).stderr


def test_a_crash_keeps_what_was_captured(cli, app):
    done = cli("capture", "--", *app, "say", "plain", "crash", status=-signal.SIGKILL)
    assert done.stdout.startswith("said\n") and "captured/plain.toml" in done.stdout


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_ctrl_c_keeps_what_was_captured(cli, app, kill):
    def as_in_a_terminal():
        os.setsid(), signal.signal(signal.SIGINT, signal.SIG_DFL)

    command = [*cli.command, "capture", "--", *app, "plain", "say", "hang"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=as_in_a_terminal) as process:
        assert process.stdout.readline() == "said\n"
        kill(process.pid, signal.SIGINT)
        assert "captured/plain.toml" in process.stdout.read()
    assert process.returncode == -signal.SIGINT


@pytest.mark.parametrize("limit", ["--max-size", "the disk"])
def test_what_does_not_fit_is_listed_and_the_rest_is_kept(cli, app, limit):
    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4 << 20, 4 << 20))

    options, before = (["--max-size", "4M"], None) if limit == "--max-size" else ([], little_room)
    command = [*cli.command, "capture", "--json", *options, "--", *app, "large", "plain"]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=before, check=True)
    kernels = {kernel["kernel"]: kernel for kernel in json.loads(done.stdout)}
    assert kernels["plain"]["space"] and kernels["large"]["space"] is None and limit in kernels["large"]["reason"]


def test_data_is_private_and_git_ignores_it(app):
    subprocess.run(["git", "init", "-q"], check=True)
    [kernel, other] = sorted(
        autotune.capture_program([*app, "plain", "child"], kernels=["plain"]).kernels, key=lambda k: not k.space
    )
    assert kernel.kernel == "plain" and "--kernel" in other.reason
    assert [path for path in (Path("captured"), *Path("captured").rglob("*")) if path.stat().st_mode & 0o077] == []
    assert "captured" not in subprocess.run(["git", "status", "-uall"], capture_output=True, text=True).stdout


def test_a_second_capture_replaces_only_what_nobody_edited(app):
    def captured():
        kernels = autotune.capture_program([*app, "plain", "child"]).kernels
        return {kernel.kernel: Path(kernel.space).name for kernel in kernels}

    captured()
    edited = Path("captured/plain/plain.cl")
    edited.write_text(edited.read_text() + "// mine\n")
    shutil.copy("captured/forked.toml", "captured/mine.toml")
    assert captured() == captured() == {"plain": "plain.new.toml", "forked": "forked.toml"}
    assert edited.read_text().endswith("// mine\n") and autotune.load_space("captured/mine.toml")
    assert len([path for path in Path("captured").iterdir() if path.is_dir()]) == 4


def test_a_wheel_captures_without_a_compiler(app, tmp_path, monkeypatch):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*linux*.whl"))).extractall("site")
    variables = {"PATH": "", "CC": "", "XDG_CACHE_HOME": str(tmp_path / "cache")}
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
    subprocess.run(
        [sys.executable, "-m", "autotune", "capture", "--", *app, "plain"], env=os.environ | variables, check=True
    )
    assert space_of("plain")["defines"] == {"SHIFT": 1}
