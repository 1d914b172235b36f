"""Does the explanation name a planted cost first? Each pair is explained from its two configurations alone.

    python benchmarks/planted_costs.py [--device D] [--save FILE.json | --load FILE.json]

With --load, saved measurements are explained again and no device is needed.
"""

import argparse
import contextlib
import tempfile
from dataclasses import dataclass
from pathlib import Path

import msgspec
from known_causes import Pair, report_all

import autotune
from autotune.counters import Coverage
from autotune.device.selection import choose_device
from autotune.store import Store
from autotune.store.records import Comparison, Settings, Study
from autotune.study.comparator import Comparator
from autotune.study.counting import Counting
from autotune.study.problem import DeviceProblem, Target
from autotune.study.trials import Trials
from autotune.study.verifier import Verifier

PLANTED = {
    "compute": ["multiply_adds", "transcendentals", "integer_divisions", "divergence", "doubles"],
    "global_load": ["strided_loads", "gathered_loads", "extra_loads"],
    "global_store": ["strided_stores", "scattered_stores", "repeated_stores"],
    "atomics": ["atomics"],
    "local_memory": ["load_conflicts", "store_conflicts", "local_traffic"],
    "barriers": ["extra_barriers", "barriers_in_a_loop"],
    "occupancy": ["local_memory_hog", "large_tile", "few_groups"],
    "spills": ["indexed_array", "large_array"],
    "launch": ["small_groups", "little_work_each"],
    None: ["unused_macro", "operand_order", "loop_direction", "mirrored_tile"],
}
PAIRS = {name: resource for resource, names in PLANTED.items() for name in names}


@dataclass
class Measured:
    study: Study  # with no trials
    comparisons: dict[str, Comparison]


def space(device):
    def by_pair(otherwise, **cases):
        return "".join(f"({value}) if PAIR == PAIR_{name} else " for name, value in cases.items()) + str(otherwise)

    group = by_pair(256, small_groups="32 if A else 256", little_work_each=64, local_memory_hog=64, large_tile=128)
    return autotune.define_space(
        "planted",
        source=Path(__file__).with_suffix(".cl"),
        parameters={"PAIR": range(len(PAIRS)), "A": [0, 1]},
        defines={f"PAIR_{name}": number for number, name in enumerate(PAIRS)}
        | {
            "N": 2**24 if device.kind == "gpu" else 2**20,
            "GROUP": group,
            "ITEMS": by_pair("N", few_groups="GROUP * (32 if A else 2048)", little_work_each="N if A else N // 8"),
            "TILE": by_pair(
                8192,
                local_memory_hog="40000 if A else 256",
                large_tile="48000 if A else 512",
                small_groups=4,
                little_work_each=4,
            ),
        },
        buffers={
            "src": {"type": "float32", "shape": "N", "access": "read", "fill": 1},
            "dst": {"type": "float32", "shape": "N", "access": "write", "rtol": 1e-3},
            "tally": {"type": "int32", "shape": 1024, "access": "scratch", "fill": 0},
        },
        launch={
            "kernel": "planted",
            "global": "ITEMS",
            "local": "GROUP",
            "arguments": ["src", "dst", "tally", "local(TILE)", "uint32(0)"],
        },
    )


def measure(device, db):
    problem = DeviceProblem(Target(space(device), device))
    with Store(db, writable=True) as store, contextlib.closing(problem.evaluator()) as evaluator:
        name = store.create(
            None, problem.identity, device, problem.description, Settings("none", 0, problem.timeouts_s)
        )
        counting, verifier = (
            Counting(evaluator, device, store, Coverage.ALL, None),
            Verifier(evaluator, problem.default),
        )
        comparator = Comparator(problem.candidates, evaluator, counting, Trials(store, name), verifier)
        comparator.contenders([{"PAIR": number, "A": a} for number in range(len(PAIRS)) for a in (0, 1)])
        comparisons = {
            pair: comparator.counted(comparator.compare({"PAIR": n, "A": 0}, {"PAIR": n, "A": 1}))
            for n, pair in enumerate(PAIRS)
        }
        return Measured(store.study(name), comparisons)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device")
    parser.add_argument("--db", type=Path, default=Path(tempfile.mkdtemp()) / "planted.db")
    parser.add_argument("--save", type=Path)
    parser.add_argument("--load", type=Path)
    arguments = parser.parse_args()
    if arguments.load:
        measured = msgspec.json.decode(arguments.load.read_bytes(), type=Measured)
    else:
        measured = measure(choose_device(arguments.device), arguments.db)
    if arguments.save:
        arguments.save.write_bytes(msgspec.json.encode(measured, enc_hook=float))
    report_all([Pair(name, cause, measured.study, measured.comparisons[name]) for name, cause in PAIRS.items()])


if __name__ == "__main__":
    main()
