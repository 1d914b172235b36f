"""Check a launch's arguments against its kernel's declaration."""

from collections.abc import Callable

import pyopencl as cl

from autotune.errors import InputError, suggestion
from autotune.space.elements import Element, element_in_kernel
from autotune.space.plan import Argument, BufferArgument, LaunchPlan, LocalArgument, Plan

ARGUMENT_INFO_OPTION = "-cl-kernel-arg-info"


def check_signature(
    program: cl.Program, plan: Plan, launch: LaunchPlan, where: str, resolved: Callable[[str], list[str | None]]
) -> None:
    """The program must have been built with ARGUMENT_INFO_OPTION. `resolved` sees through a kernel's typedefs."""
    names = [name for name in program.kernel_names.split(";") if name]
    if launch.kernel not in names:
        raise InputError(
            f"{where}.kernel: the source has no kernel {launch.kernel!r}; {suggestion(launch.kernel, names)}"
        )
    kernel = cl.Kernel(program, launch.kernel)
    declared = [str(kernel.get_arg_info(at, cl.kernel_arg_info.NAME)) for at in range(kernel.num_args)]
    if len(declared) != len(launch.arguments):
        wanted = f"{len(declared)} arguments ({', '.join(declared)})"
        raise InputError(f"{where}.arguments: {launch.kernel} takes {wanted}, but {len(launch.arguments)} are given")
    spellings = [str(kernel.get_arg_info(at, cl.kernel_arg_info.TYPE_NAME)) for at in range(kernel.num_args)]
    is_plain = all(element_in_kernel(spelling.rstrip("*")) for spelling in spellings)
    meanings = [] if is_plain else resolved(launch.kernel)
    for at, (argument, spelling) in enumerate(zip(launch.arguments, spellings, strict=True)):
        space = kernel.get_arg_info(at, cl.kernel_arg_info.ADDRESS_QUALIFIER)
        meaning = (meanings[at] if len(meanings) == len(spellings) else None) or spelling
        if fix := _fix(argument, meaning, space == cl.kernel_arg_address_qualifier.LOCAL, plan):
            shown = f"`{spelling} {declared[at]}`" + (f", which is {meaning}" if meaning != spelling else "")
            raise InputError(f"{where}.arguments[{at}]: {launch.kernel} declares {shown}; {fix}")


def _fix(argument: Argument, spelling: str, is_local: bool, plan: Plan) -> str | None:
    declared = element_in_kernel(spelling.rstrip("*"))
    if spelling.startswith(("image", "sampler")):
        return "images and samplers cannot be passed, so use a buffer in the kernel"
    if is_local:
        return None if isinstance(argument, LocalArgument) else 'pass "local(BYTES)"'
    if spelling.endswith("*"):
        if not isinstance(argument, BufferArgument):
            return "pass a buffer"
        given = plan.buffers[argument.name].element
        # Bytes stand for anything, and float4* over floats is how vectorised kernels are written.
        if declared and declared.dtype.itemsize > 1 and not _same_bits(given, declared):
            return f'{argument.name} holds {given}, so give it type = "{declared.base}"'
        return None
    if isinstance(argument, BufferArgument | LocalArgument):
        return f'pass a scalar, as in "{declared or "int32"}(VALUE)"'
    if declared and not (_same_bits(argument.element, declared) and argument.element.lanes == declared.lanes):
        return f'pass "{declared}(VALUE)", not {argument.element}'
    return None


def _same_bits(given: Element, declared: Element) -> bool:
    return given.base.lstrip("u") == declared.base.lstrip("u")
