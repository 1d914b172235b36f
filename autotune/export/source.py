"""A winner as a kernel file that a person can read and keep, and as a diff against the kernel as written."""

import difflib
import operator
import re
import textwrap
from collections.abc import Iterator, Sequence

from autotune.errors import InputError
from autotune.export.header import BANNER
from autotune.files import OutputKind, starts_like
from autotune.rewritten import RewrittenKernel
from autotune.store.records import LaunchSizes, Study
from autotune.wording import factor, milliseconds

_HEADING = BANNER.replace("Written", "Tuned")  # a build ignores an include that starts as a header does
SOURCE = OutputKind("a tuned kernel", starts_like(re.escape(_HEADING)))
_COMMENT_OR_BRACE = re.compile(r"//[^\n]*|/\*.*?\*/|[{}]", re.DOTALL)


def source_text(study: Study) -> str:
    about, recipe = study.description, study.finished.recipe
    if not about.source:
        raise InputError(f"study {study.name} is of a recording, which has no source; export another format")
    own = recipe.rewritten.source if recipe.rewritten else ""
    macros = "".join(f"#define {name} {text}\n" for name, text in recipe.macros.items())
    comment = "\n".join(f" * {line}".rstrip().replace("*/", "* /").replace("??", "? ?") for line in _about(study))
    code = own or macros + "\n" * bool(macros) + about.files[about.source]
    return f"{_HEADING}.\n *\n{comment}\n */\n\n{code}"


def _about(study: Study) -> Iterator[str]:
    recipe, rewritten = study.finished.recipe, study.finished.recipe.rewritten
    gain = f", {factor(study.speedup)} as fast as it was" if study.speedup else ""
    yield from _wrapped(f"{study.description.source} on {study.device.name}: {milliseconds(study.time_ms or 0)}{gain}.")
    yield from (line for warning in study.warnings for line in ("", *_wrapped(f"Warning: {warning}")))
    if rewritten:
        yield from ("", "What changed:")
        yield from (
            line for change in rewritten.changes for line in _wrapped(change.told(study.description.source), "- ")
        )
    yield ""
    for at, launch in enumerate(recipe.launches):
        if rewritten and recipe.written_launch and at == rewritten.table:
            yield from _new_launch(rewritten, recipe.written_launch)
        else:
            yield from _launch(launch)
    flags = (
        rewritten.options
        if rewritten and rewritten.source
        else recipe.options[: len(recipe.options) - len(recipe.macros)]
    )
    yield from _wrapped(f"Build it with {' '.join(flags)}") if flags else ()
    if rewritten and (conditions := rewritten.conditions()):
        yield from ("", "It assumes the following. Where any of that fails, launch the original.")
        yield from (line for condition in conditions for line in _wrapped(condition, "- "))


def _launch(launch: LaunchSizes) -> list[str]:
    if launch.shared_bytes is not None and launch.local_size:
        grid = map(operator.floordiv, launch.global_size, launch.local_size)
        shape = ", ".join(f"dim3({', '.join(map(str, sizes))})" for sizes in (grid, launch.local_size))
        return [f"Launch it as {launch.kernel}<<<{shape}, {launch.shared_bytes}>>>."]
    local = f"a local size of {_sizes(launch.local_size)}" if launch.local_size else "no local size"
    return _wrapped(f"Launch {launch.kernel} with a global size of {_sizes(launch.global_size)} and {local}.")


def _new_launch(kernel: RewrittenKernel, written: LaunchSizes) -> Iterator[str]:
    global_size, local_size = kernel.sizes(written.global_size, written.local_size)
    yield from _launch(
        LaunchSizes(kernel.kernel, list(global_size), list(local_size or ()) or None, written.shared_bytes)
    )
    if global_size != tuple(written.global_size):
        terms = (f"ceil({'xyz'[a.source]} / {a.tile}) * {a.local or 1}" for a in kernel.axes)
        yield from _wrapped(f"That stands for the original's {_sizes(written.global_size)}, as ({', '.join(terms)}).")


def _sizes(sizes: Sequence[int]) -> str:
    return " x ".join(map(str, sizes))


def _wrapped(text: str, bullet: str = "") -> list[str]:
    return textwrap.wrap(text, 104, initial_indent=bullet, subsequent_indent=" " * len(bullet))


def source_diff(study: Study) -> list[str]:
    """A unified diff of the kernel's own lines, which ignores spacing. Empty if the winner keeps the source."""
    kernel = study.finished.recipe.rewritten
    if not (kernel and kernel.source and (text := study.description.files.get(kernel.file))):
        return []
    old = _function_at(text, kernel.line)
    new = kernel.source.splitlines()[kernel.new_lines[0] - 1 : kernel.new_lines[1]]
    before, after = (["".join(line.split()) for line in side] for side in (old, new))
    before[-1], after[-1] = f"last {before[-1]}", f"last {after[-1]}"  # so that it matches no inner brace
    matcher = difflib.SequenceMatcher(None, before, after, autojunk=False)
    lines = [
        f"--- {kernel.file}",
        f"+++ {kernel.file} (rewritten)",
        f"@@ -{kernel.line},{len(old)} +{kernel.line},{len(new)} @@",
    ]
    for tag, start, end, first, last in matcher.get_opcodes():
        lines += [("-" if tag != "equal" else " ") + line for line in old[start:end]]
        lines += ["+" + line for line in new[first:last] if tag != "equal"]
    return lines


def _function_at(text: str, line: int) -> list[str]:
    rest, depth = "\n".join(text.split("\n")[line - 1 :]), 0
    for mark in _COMMENT_OR_BRACE.finditer(rest):
        depth += (mark[0] == "{") - (mark[0] == "}")
        if mark[0] == "}" and not depth:
            return rest[: mark.end()].split("\n")
    return rest.split("\n")[:1]  # a macro makes it
