import ast
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
# Each may import those before it. Modules at the package's top are plain data, and come first.
STEPS = [
    "space",
    "search",
    "counters",
    "device",
    "calibration",
    "study",
    "cluster",
    "explain",
    "export",
    "build",
    "dashboard",
    "api",
    "cli",
]


def test_imports_run_one_way():
    backwards = []
    for rank, step in enumerate(STEPS):
        for file in [*(ROOT / "autotune" / step).rglob("*.py"), *(ROOT / "autotune").glob(f"{step}.py")]:
            nodes = [node for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.ImportFrom)]
            imported = {node.module.split(".")[1] for node in nodes if node.module.startswith("autotune.")}
            backwards += [(file.name, later) for later in imported & set(STEPS[rank + 1 :])]
    assert backwards == []


def test_workers_load_no_search_and_no_database():
    code = "import sys, autotune.device.session, autotune.counters.trace; print(*sys.modules)"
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
