"""The manual's examples work, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

import autotune
from autotune.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_every_command_line_parses():
    lines = [line for page in PAGES for block in examples(page, "sh") for line in block.splitlines()]
    calls = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("autotune ")]
    commands = app.commands
    assert len(calls) > 15
    for name, *arguments in calls:
        assert commands[name].make_context(name, arguments).args == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_architecture_names_files_that_exist():
    named = re.findall(r"`(\w+/[\w/]*(?:\.\w+)?)`", (ROOT / "docs" / "architecture.md").read_text())
    assert len(named) > 40
    assert [name for name in named if not ((ROOT / "autotune" / name).exists() or (ROOT / name).exists())] == []


def test_the_space_file_example(tmp_path, device):
    (tmp_path / "example.toml").write_text(examples("spaces.md", "toml")[0])
    (tmp_path / "transpose.py").write_text(examples("spaces.md", "python")[0])
    (tmp_path / "transpose.cl").write_text("""
        __kernel void transpose(__global const float *src, __global float *dst, int n) {
            const int x = get_global_id(0), top = get_group_id(1) * TILE + 0 * PAD;
            for (int y = top + get_local_id(1); y < top + TILE; y += ROWS) dst[x * n + y] = src[y * n + x];
        }""")
    assert autotune.check("example.toml", device=device, sizes={"n": 128}).measurement.ok


def test_the_python_api_example(calibrated_db, tmp_path):
    exec(examples("python.md", "python")[0].replace("trials=40", "trials=1").replace("4096", "64"), {})
    assert "#define TRANSPOSE_TILE 16" in (tmp_path / "transpose_tuned.h").read_text()


def test_the_example_for_kernel_tuners_users(tmp_path):
    (tmp_path / "add.cl").write_text(examples("kernel-tuner.md", "c")[0])
    names = {}
    exec(
        examples("kernel-tuner.md", "python")[1].replace("tune(space)", 'tune(space, trials=2, counters="none")'), names
    )
    assert [trial.measurement.ok for trial in names["study"].trials] == [True, True]
