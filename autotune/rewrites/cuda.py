"""What a CUDA kernel needs on its way into the rewrites, and out of them."""

from collections.abc import Sequence
from dataclasses import replace

from autotune.rewrites.ir.printing import Line
from autotune.rewritten import RewrittenKernel
from autotune.source.cuda.files import plain_name, split_list, template_head
from autotune.source.cuda.from_opencl import as_cuda
from autotune.source.cuda.names import in_cuda_words, unescaped
from autotune.source.files import KernelSource
from autotune.space.plan import LaunchPlan


def instantiated(source: KernelSource, kernels: Sequence[str]) -> tuple[dict[str, str], dict[str, str]]:
    """The head of each kernel's template, and macros that give its parameters their values."""
    heads, macros = dict[str, str](), dict[str, str]()
    for kernel in kernels:
        parameters = template_head(source.files.values(), name := plain_name(kernel))
        given = split_list(kernel.partition("<")[2].rpartition(">")[0])
        listed = ", ".join(f"{kind} {own}" + f" = {default}" * bool(default) for kind, own, default in parameters)
        heads[name] = f"template <{listed}>" * bool(parameters)
        for at, (kind, own, default) in enumerate(parameters):
            value = given[at] if at < len(given) else default
            value = value if kind in ("typename", "class") else f"({value})" if kind == "int" else f"(({kind}){value})"
            # Two launches that disagree leave the name without a meaning, and the kernel unread.
            macros[own] = value if macros.get(own, value) == value else own
    return heads, macros


def in_cuda(kernel: RewrittenKernel, lines: list[Line], launch: LaunchPlan) -> tuple[RewrittenKernel, list[Line]]:
    helpers, texts = as_cuda([text for text, _ in lines])
    own = [(text, at) for text, (_, at) in zip(texts, lines, strict=False)]
    lines = [*((helper, own[0][1]) for helper in helpers), *own]
    first, last = (line + len(helpers) for line in kernel.new_lines)
    return replace(
        kernel,
        kernel=launch.kernel,
        parameters=list(map(unescaped, kernel.parameters[: len(launch.passed)])),
        changes=[replace(change, text=in_cuda_words(change.text)) for change in kernel.changes],
        source="".join(f"{text}\n" for text, _ in lines),
        new_lines=(first, last),
    ), lines
