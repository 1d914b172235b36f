"""Run `init`, `check` and a trace on every kernel of other people's suites, with nothing edited.

    python benchmarks/outside_kernels.py [--only TEXT] [--no-trace] [--keep FOLDER] CHECKOUT...

Each checkout is one suite, whose kernels are in .cl files. A .opencl file is taken for one part of a program, as
CLBlast's are: it is joined to common.opencl and to the parts that the checkout's C++ includes before it.
"""

import argparse
import re
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import autotune
from autotune.api import init_in_full

STAGES = ("init", "check", "trace")
TIMEOUT_S = 20


def declares_kernels(path: Path) -> bool:
    return bool(re.search(r"\b__kernel\b|\bkernel\s+void\b", path.read_text(errors="replace")))


def programs(checkout: Path, folder: Path) -> Iterator[tuple[Path, Path]]:
    """Each file that declares kernels, with the whole program that it is in."""
    yield from ((path, path) for path in sorted(checkout.rglob("*.cl")) if declares_kernels(path))
    parts = {path.name: path for path in sorted(checkout.rglob("*.opencl"))}
    hosts = [path.read_text(errors="replace") for path in sorted(checkout.rglob("*.cpp"))] if parts else []
    orders = [re.findall(r'#include ".*?(\w+\.opencl)"', host) for host in hosts]
    for name, path in parts.items():
        leading = [order[: order.index(name) + 1] for order in orders if name in order]
        if leading and declares_kernels(path):
            names = dict.fromkeys(["common.opencl", *min(leading, key=len)])
            (folder / name).write_text("".join(parts[part].read_text() for part in names))
            yield path, folder / name


def kernels(path: Path, program: Path, folder: Path) -> list[str | None]:
    """None stands for the kernels of a file that `init` refuses."""
    try:
        names = init_in_full(program, folder / "names.toml", None, force=True)[1].kernels
    except Exception as error:
        return re.findall(r"try --kernel (\w+)", str(error)) or [None]
    return [name for name in names if path == program or re.search(rf"\b{name}\b", path.read_text())]


def failure(program: Path, kernel: str | None, space: Path, traces: bool) -> tuple[str, str] | None:
    """The stage that fails, and why."""
    stage = "init"
    try:
        autotune.init(program, space, kernel, force=True)
        stage = "check"
        autotune.check(space, timeout_s=TIMEOUT_S)
        stage = "trace"
        if traces:
            [profile] = autotune.profile(space, sources=["trace"], db=space.with_name("db"), timeout_s=TIMEOUT_S)
            reading = profile.measurement.readings.get("trace")
            if not (profile.measurement.ok and reading and reading.counters):
                return stage, profile.measurement.reason or (reading.note if reading else "no reading")
    except Exception as error:  # a bug of ours is a failure too
        kind = "" if isinstance(error, autotune.AutotuneError) else f"{type(error).__name__}: "
        return stage, kind + str(error).replace(f"{space}: ", "")
    return None


def suite(checkout: Path, folder: Path, only: str, traces: bool) -> str:
    failed = []
    for path, program in programs(checkout, folder):
        name = path.relative_to(checkout).as_posix()
        for kernel in kernels(path, program, folder) if re.search(only, name) else ():
            found = failure(program, kernel, folder / f"{name.replace('/', '-')}-{kernel}.toml", traces)
            failed.append(STAGES.index(found[0]) if found else len(STAGES))
            if found:
                print(f"  {name} {kernel}: {found[0]}: {' '.join(found[1].split())[:300]}", flush=True)
    passed = {stage: sum(at > rank for at in failed) for rank, stage in enumerate(STAGES[: 2 + traces])}
    shares = ", ".join(f"{stage} {count} ({count / max(len(failed), 1):.0%})" for stage, count in passed.items())
    return f"{checkout}: {len(failed)} kernels; {shares}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkouts", nargs="+", type=Path)
    parser.add_argument("--only", default="", help="a pattern for the files' paths")
    parser.add_argument("--no-trace", action="store_true")
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the spaces")
    given, start = parser.parse_args(), time.monotonic()
    with tempfile.TemporaryDirectory() as temporary:
        (folder := given.keep or Path(temporary)).mkdir(parents=True, exist_ok=True)
        for checkout in given.checkouts:
            print(suite(checkout, folder, given.only, not given.no_trace), flush=True)
    print(f"{time.monotonic() - start:.0f} s")


if __name__ == "__main__":
    main()
