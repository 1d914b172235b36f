"""Make a space's entry in the lock file: the files that it is read from, and its configurations as formulas."""

import ast
import contextlib
import tomllib
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from autotune.build.job import Job, relative, users_files
from autotune.build.lock import Formula, LaunchFormula, LockedKernel, Term
from autotune.config import Config, Value, substituted
from autotune.device import Device
from autotune.errors import InputError
from autotune.formats import is_t1
from autotune.formats.t1 import read_t1
from autotune.space.enumeration import rules
from autotune.space.expression import Expression
from autotune.space.model import DataFill, LaunchSpec, LocalSpec, Space
from autotune.study.problem import DeviceProblem, Problem


def new_entry(job: Job, problem: Problem) -> LockedKernel:
    """With no winners yet."""
    keys: dict[str, Any] = {}
    files = [job.path]
    if isinstance(problem, DeviceProblem):
        keys, data_files = (
            read_t1(job.path) if is_t1(job.path) else (tomllib.loads(job.path.read_text("utf-8-sig")), [])
        )
        files += [*data_files, *_files(problem.space, keys, job.path.parent)]
    space, defines = job.key
    hashes = job.hashes({relative(file, job.path.parent) for file in files})
    default = formula(problem, problem.default)
    return LockedKernel(space=space, defines=defines, sizes=keys.get("sizes", {}), files=hashes, default=default)


def formula(problem: Problem, config: Config) -> Formula:
    """A recording knows no launches."""
    if not isinstance(problem, DeviceProblem):
        return Formula(config)
    written = problem.space.written
    found = formula_of(written, {name: config[name] for name in written.parameters}, problem.device)
    rewrites = {name: value for name, value in config.items() if name not in written.parameters}
    return replace(found, rewrites=rewrites, rewritten=problem.space.plan(config, problem.device).rewritten)


def _files(space: Space, keys: dict[str, Any], folder: Path) -> list[Path]:
    home = (folder / keys["source"]).parent if "source" in keys else folder
    sources = [home / name for name in users_files(space.source) if "source" in keys or name != space.source.name]
    hooks = [hook for key, hook in space.hooks.items() if isinstance(keys.get(key), str)]
    data = [part for one in (space, *space.also) for spec in one.buffers.values() for part in (spec.fill, spec.answer)]
    fills = [part.file for part in data if isinstance(part, DataFill)]
    return [*sources, *(file for hook in hooks for file in hook.files), *filter(None, fills)]


def formula_of(space: Space, config: Config, device: Device) -> Formula:
    folder = _Folder({f"device.{name}": limit for name, limit in device.limits.items()} | config)
    defines = {name: folder.define(name, define) for name, define in space.defines.items()}
    demands = dict.fromkeys(folder.term(rule.test) for rule in rules(space, device))
    return Formula(
        config=config,
        defines=defines,
        options=" ".join(filter(None, (substituted(option.text, folder.known) for option in space.options))),
        requires=[demand for demand in demands if isinstance(demand, str) or not demand],
        launches=[folder.launch(launch, space.source.language == "cuda") for launch in space.launches],
        in_templates=[name for name in (*config, *defines) if name in space.source.template_parameters],
    )


class _Folder(ast.NodeTransformer):
    def __init__(self, known: dict[str, Value]) -> None:
        self.known = known

    def term(self, expression: Expression) -> Term:
        text = ast.unparse(self.visit(Expression(expression.text, expression.where).tree))  # a tree of our own
        if (value := self._constant(text)) is None or isinstance(value, str):
            return text
        return int(value) if isinstance(value, bool) else value

    def define(self, name: str, expression: Expression) -> Term:
        term = self.term(expression)
        if (value := self._constant(expression.text)) is not None:
            self.known[name] = value
        return term

    def launch(self, spec: LaunchSpec, is_cuda: bool) -> LaunchFormula:
        global_size, local_size = list(map(self.term, spec.global_size)), list(map(self.term, spec.local_sizes_or(0)))
        shared = " + ".join(f"({given.bytes.text})" for given in spec.arguments if isinstance(given, LocalSpec))
        shared_bytes = self.term(Expression(shared or "0", spec.where)) if is_cuda else None
        return LaunchFormula(substituted(spec.kernel.text, self.known), global_size, local_size, shared_bytes)

    def visit(self, node: ast.AST) -> ast.AST:
        value = self._constant(ast.unparse(node)) if isinstance(node, ast.expr) else None
        return self.generic_visit(node) if value is None else ast.parse(repr(value), mode="eval").body

    def _constant(self, text: str) -> Value | None:
        with contextlib.suppress(InputError):  # a list, or a division by zero in a branch that is never taken
            if (expression := Expression(text, "")).names <= self.known.keys():
                return expression.value(self.known)
        return None
