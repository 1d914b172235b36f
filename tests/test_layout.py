import ast
import functools
import subprocess
import sys
import zipfile
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# Each may import those before it. Modules at the package's top are plain data, and come first.
STEPS = [
    "workers", "device", "source", "space", "rewrites", "capture", "search", "backends", "counters", "formats", "prior",
    "trace", "measure", "calibration", "store", "study", "cluster", "explain", "export", "build", "dashboard", "api",
    "cli",
]  # fmt: skip


def test_imports_run_one_way():
    backwards = []
    for rank, step in enumerate(STEPS):
        for file in [*(ROOT / "autotune" / step).rglob("*.py"), *(ROOT / "autotune").glob(f"{step}.py")]:
            nodes = [node for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.ImportFrom)]
            imported = {node.module.split(".")[1] for node in nodes if node.module.startswith("autotune.")}
            backwards += [(file.name, later) for later in imported & set(STEPS[rank + 1 :])]
    assert backwards == []


def test_every_package_has_its_place_in_that_order():
    assert {path.parent.name for path in (ROOT / "autotune").glob("*/__init__.py")} <= set(STEPS)


@functools.cache
def nodes_by_file():
    paths = (ROOT / "autotune").rglob("*.py")
    return {
        path.relative_to(ROOT / "autotune").as_posix(): list(ast.walk(ast.parse(path.read_text()))) for path in paths
    }


@pytest.mark.parametrize(
    ("libraries", "homes"),
    [
        ({"pyopencl"}, ("backends/opencl/", "build/opencl_kernel.py")),
        ({"cuda"}, ("backends/cuda/", "build/cuda_kernel.py", "counters/nvidia/")),
        ({"pcpp", "clang"}, ("source/",)),
    ],
)
def test_a_library_stays_behind_its_seam(libraries, homes):
    def imported(node):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else [getattr(node, "module", "")]
        return {name.partition(".")[0] for name in names if name}

    users = [file for file, nodes in nodes_by_file().items() if any(libraries & imported(node) for node in nodes)]
    assert users
    assert [file for file in users if not file.startswith(homes)] == []


def test_a_class_name_means_one_thing():
    names = Counter(n.name for nodes in nodes_by_file().values() for n in nodes if isinstance(n, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1 and not name.startswith("_")] == []


def test_the_tuners_own_process_loads_no_driver():
    code = "import sys, autotune.api, autotune.cli; autotune.devices(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"pyopencl", "clang"} & set(loaded)


def test_workers_load_no_search_and_no_database():
    code = "import sys, autotune.measure.runner, autotune.trace; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"sklearn", "optuna", "sqlite_utils"} & set(loaded)


def test_a_wheel_holds_every_data_file(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    [wheel] = tmp_path.glob("*.whl")
    files = [path for folder in ("autotune", "kernels", "search_spaces") for path in (ROOT / folder).rglob("*.*")]
    wanted = {
        f"autotune/{path.relative_to(ROOT)}".replace("autotune/autotune/", "autotune/")
        for path in files
        if path.suffix != ".pyc"
    }
    assert wanted <= set(zipfile.ZipFile(wheel).namelist())


def test_a_searchs_first_picks_do_not_wait_for_scikit_learn():
    code = """import sys, numpy as np
from autotune.search.search import Search
from autotune.space.candidates import Candidates
space = Candidates({"A": range(40)}, np.arange(40, dtype="i4")[:, None], 40, lambda rows: rows[:, 0] >= 0)
search = Search(space, "counters", 0, {"A": 0})
for config in search.ask(8):
    search.tell(config, 1 + config["A"], {})
print("sklearn" in sys.modules, bool(search.ask()), "sklearn" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["False", "True", "True"]
