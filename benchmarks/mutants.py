"""Plant one fault at a time in the bundled kernels, and count the mutants that could win.

    python benchmarks/mutants.py [--no-reference] [--correct 10] [--most 60] [KERNEL...]

A mutant could win if it passes every check that a winner gets. Whether it changes the answer is settled apart from
those checks: by the numpy reference, on the space's own inputs and on others that this script draws. A mutant that
lacks a barrier counts as changed whatever it gives. Random unmutated configurations must all pass.
"""

import argparse
import contextlib
import random
import re
import tempfile
import tomllib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from autotune.config import config_text
from autotune.device.selection import choose_device
from autotune.measurement import Status
from autotune.source.preprocess import expand
from autotune.space.reader import bundled_spaces, read_space
from autotune.study.problem import DeviceProblem, Target
from autotune.study.verifier import Verifier

# A size that no tile divides, and configurations that between them run all of the kernel's code.
SETTINGS = {
    "transpose": (203, [{"TILE": 32, "GROUP_X": 8, "GROUP_Y": 8, "VEC": 2, "LOCAL": 1, "PAD": 1}, {"VEC": 1}]),
    "matmul": (131, [{"ITEM_M": 4, "ITEM_N": 4, "VEC": 2, "LOCAL": 1}, {"ITEM_M": 2, "LOCAL": 2}, {"ITEM_N": 2}]),
    "reduction": (300_007, [{"VEC": 4, "PER_ITEM": 4}, {"PER_ITEM": 2, "CONTIGUOUS": 1, "FOLD": 4}]),
    "convolution": (141, [{"GROUP_Y": 8, "ITEM_X": 2, "ITEM_Y": 2, "VEC": 2, "LOCAL": 1}, {"ITEM_Y": 2}]),
    "black_scholes": (50_021, [{"GROUP": 64, "VEC": 2, "PER_ITEM": 4, "LOCAL": 1}, {"VEC": 4}]),
    "wave3d": (45, [{"VARIANT": "tiled", "GROUP_X": 8, "GROUP_Y": 8, "DEPTH": 4, "VEC": 2}, {"DEPTH": 2}]),
}  # fmt: skip
SWAPS = [("x", "y"), ("x0", "y0"), ("row", "column"), ("row0", "column0"), ("i", "j"), ("down", "across"), ("m", "k")]
LOADED = r"LOAD_UP_TO\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
FAULTS = {
    "dropped tail": [
        (r"(?<=\w )< (?=[\w(])", "+ 1 < "), (r"\bn - (?=[a-z(A-Z])", "n - 1 - "), (r"(?<== )0(?=;.*\+)", "1"),
    ],
    "skipped term": [(r" [+-] \w+(?=[\]),;]| [+-] )", ""), (r" \+= (?=[^;]*;$)", " = "), (r"\b[26] \* (?=\()", "")],
    "swapped index": [
        *((rf"(?<![\w.])(?<!int )\b{a}\b(?! = )", b) for pair in SWAPS for a, b in (pair, pair[::-1])),
        (r"_id\(0\)", "_id(1)"),
        (r"_id\(1\)", "_id(0)"),
    ],
    "missing barrier": [(r"barrier\(CLK_LOCAL_MEM_FENCE\)", r"(void)0"), (r"\bbarrier\b", "mem_fence")],
    # Each is right for values from 0 to 1.
    "unsafe shortcut": [
        (LOADED, r"fabs(\g<0>)"),
        (LOADED, r"clamp(\g<0>, (REAL)-8, (REAL)8)"),
        (LOADED, r"((\g<0> + (REAL)0.25f) - (REAL)0.25f)"),
    ],
}  # fmt: skip


@dataclass(frozen=True)
class Mutant:
    fault: str
    text: str
    line: int
    config: dict


def mutated(text):
    lines = text.split("\n")
    for number, line in enumerate(lines):
        code = line.partition("//")[0]
        for fault, rules in () if re.match(r"\s*#\s*(if|include|pragma)|__kernel", code) else FAULTS.items():
            for pattern, replacement in rules:
                for found in re.finditer(pattern, code):
                    changed = code[: found.start()] + found.expand(replacement) + code[found.end() :]
                    yield fault, number + 1, "\n".join([*lines[:number], changed, *lines[number + 1 :]])


def mutants_of(problem, configs, folder, most):
    """Each under the first configuration that compiles the changed line. The rarer faults are all kept."""
    space, path = problem.space, problem.space.source.write(folder / "scanned")

    def live_code(text, config):
        path.write_text(text)
        plan = space.plan(config, problem.device)
        code = "".join(expand(path, [], plan.macros, lambda _: {}).text.split())
        launched = {launch.kernel for launch in plan.launches}
        return [part for at, part in enumerate(code.split("__kernel")) if not at or any(k in part for k in launched)]

    everything = list(mutated(space.source.text))
    random.Random(0).shuffle(everything)
    originals, found = [live_code(space.source.text, config) for config in configs], []
    for fault, line, text in everything:
        if sum(mutant.fault == fault for mutant in found) < most // 3:
            live = (c for c, original in zip(configs, originals, strict=True) if live_code(text, c) != original)
            found += [Mutant(fault, text, line, config) for config in [next(live, None)] if config]
    return found


def problem_of(name, device, mutants=(), folder=None, **changes):
    """The bundled space, with a parameter that picks a mutant."""
    path = bundled_spaces()[name]
    keys = tomllib.loads(path.read_text()) | changes
    if mutants:
        kernel = (path.parent / keys.pop("source")).resolve()
        for number, text in enumerate([kernel.read_text(), *(mutant.text for mutant in mutants)]):
            (folder / f"m{number}.cl").write_text(text)
        keys["code"] = "".join(f'#if MUTANT == {n}\n#include "m{n}.cl"\n#endif\n' for n in range(len(mutants) + 1))
        keys["options"] = [f'-I "{folder}" -I "{kernel.parent}"']
        keys["parameters"] = keys["parameters"] | {"MUTANT": list(range(len(mutants) + 1))}
        keys["default"] = keys["default"] | {"MUTANT": 0}
    return DeviceProblem(Target(read_space(keys, name, name, path.parent, {"n": SETTINGS[name][0]}), device))


def other_inputs(space, plan):
    """Functions that give inputs within what the space declares, drawn without the product's own generator."""
    if space.inputs:
        return [lambda rng, n, s=s: space.inputs.function(n=n, rng=np.random.default_rng(s)) for s in (101, 102)]
    specs = {name: spec for name, spec in space.buffers.items() if spec.access in ("read", "readwrite")}
    is_declared = any(spec.fill for spec in specs.values())  # as -1 to 1

    def drawn(scale):
        return lambda rng: {name: scale * rng.uniform(-1, 1, plan.buffers[name].shape) for name in specs}

    return [drawn(scale) for scale in ((1, 1e-5) if is_declared else (1, 100, 1e-5))]


def changes_answer(name, device, mutants, folder, numbers):
    plain, changed = problem_of(name, device), set()
    for inputs in other_inputs(plain.space, plain.space.plan(plain.default, device)):
        problem = problem_of(name, device, mutants, folder, inputs=inputs)
        with contextlib.closing(problem.evaluator()) as evaluator:
            changed |= {n for n in numbers - changed if not evaluator.retime(mutants[n - 1].config | {"MUTANT": n}).ok}
    return changed


def run(name, device, arguments, folder):
    changes = {"reference": None} if arguments.no_reference else {}
    plain = problem_of(name, device)
    configs = [plain.config(config, plain.default, name) for config in SETTINGS[name][1]]
    mutants, counts = mutants_of(plain, configs, folder, arguments.most), Counter()
    problem, verdicts = problem_of(name, device, mutants, folder, **changes), {}
    with contextlib.closing(problem.evaluator()) as evaluator:
        verifier = Verifier(evaluator, problem.default)
        trials = {n: evaluator.submit(m.config | {"MUTANT": n}) for n, m in enumerate(mutants, 1)}
        for number, trial in ((n, future.result()) for n, future in trials.items()):
            if trial.ok:
                verdicts[number] = verifier.in_full(mutants[number - 1].config | {"MUTANT": number})
            elif trial.status is not Status.COMPILE_ERROR:
                counts.update(["change the answer", "fail their trial", mutants[number - 1].fault])
        rows = np.random.default_rng(0).choice(plain.candidates.rows, arguments.correct)
        for config in [*configs, *map(plain.candidates.config, rows)]:
            verdict = verifier.in_full(config | {"MUTANT": 0})
            counts.update(["correct configurations", *["CORRECT BUT REFUSED"] * (not verdict.ok)])
            if not verdict.ok:
                print(f"  refused: {config_text(config)}: {verdict.reason}")
    changed = changes_answer(name, device, mutants, folder, set(verdicts))
    for number, verdict in verdicts.items():
        mutant = mutants[number - 1]
        if number in changed or mutant.fault == "missing barrier":
            kind = "COULD WIN" if verdict.ok else "fail only a later check"
            counts.update(["change the answer", kind, mutant.fault])
        else:
            counts[kind := "no change seen, and " + ("pass" if verdict.ok else "refused")] += 1
        if kind in ("COULD WIN", "no change seen, and refused") or arguments.verbose:
            print(f"  {kind}: {name}.cl:{mutant.line}: {mutant.text.splitlines()[mutant.line - 1].strip()}")
            print(f"    {verdict.reason}" if verdict.reason else "", end="\n" * bool(verdict.reason))
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kernels", nargs="*", default=list(SETTINGS))
    parser.add_argument("--no-reference", action="store_true", help="the tuner gets only the default's output")
    parser.add_argument("--correct", type=int, default=10, help="random unmutated configurations of each kernel")
    parser.add_argument("--most", type=int, default=60, help="a third of this is kept of each fault in each kernel")
    parser.add_argument("--verbose", action="store_true", help="list every mutant that passes its trial")
    arguments, device, total = parser.parse_args(), choose_device(None), Counter()
    for name in arguments.kernels:
        with tempfile.TemporaryDirectory() as folder:
            counts = run(name, device, arguments, Path(folder))
        print(f"{name}: {dict(counts)}", flush=True)
        total += counts
    print(f"\nOn {device.name}:")
    for what in dict.fromkeys(["change the answer", *FAULTS, "COULD WIN", "CORRECT BUT REFUSED", *total]):
        print(f"{total[what]:6}  {what}")


if __name__ == "__main__":
    main()
