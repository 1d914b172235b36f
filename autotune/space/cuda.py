"""What a space means for a CUDA kernel, and what only one of the two languages has."""

import re
from dataclasses import replace

from autotune.errors import InputError
from autotune.space.images import Sampler
from autotune.space.model import LaunchSpec, LocalSpec, Space
from autotune.space.plan import BufferArgument

_TEXTURE_REFERENCE = re.compile(r"^texture\s*<", re.MULTILINE)


def for_language(space: Space) -> Space:
    is_cuda = space.source.language == "cuda"
    for spec in space.buffers.values():
        if spec.symbol and not is_cuda:
            raise InputError(f"{spec.where}.symbol: only CUDA has symbols; pass the buffer as a __constant argument")
        if spec.image and is_cuda:
            raise InputError(f"{spec.where}.image: a CUDA kernel cannot be given a texture; pass a plain buffer")
    if not is_cuda:
        return space
    for name in (name for name, text in space.source.files.items() if _TEXTURE_REFERENCE.search(text)):
        raise InputError(f"{name} declares a texture reference, which CUDA 12 removed; read a plain buffer instead")
    is_all_device_code = any(re.search("-default-device|--device-as-default", option.text) for option in space.options)
    source = replace(space.source, may_have_host_code=not is_all_device_code)
    return replace(space, source=source, launches=tuple(_launch(one, space) for one in space.launches))


def _launch(launch: LaunchSpec, space: Space) -> LaunchSpec:
    """Dynamic shared memory and symbols follow the arguments that are parameters."""
    samplers = any(isinstance(argument, Sampler) for argument in launch.arguments)
    for key, is_given in ("offset", launch.offset), ("partial_groups", launch.partial_groups), ("sampler", samplers):
        if is_given:
            raise InputError(f"{launch.where}: a CUDA launch has no {key}; remove it")
    if not launch.local_size or launch.auto_local:
        raise InputError(f"{launch.where}: CUDA cannot choose a block's size; give `local`, and no `auto_local`")
    symbols = [BufferArgument(name, symbol=spec.symbol) for name, spec in space.buffers.items() if spec.symbol]
    arguments = sorted(launch.arguments, key=lambda argument: isinstance(argument, LocalSpec))
    name, bracket, given = launch.kernel.text.partition("<")

    def placed(word: re.Match[str]) -> str:
        return f"{{{word[0]}}}" if word[0] in (*space.parameters, *space.defines, *space.sizes) else word[0]

    kernel = replace(launch.kernel, text=name + bracket + re.sub(r"\{\w+\}|\w+", placed, given))
    return replace(launch, kernel=kernel, arguments=(*arguments, *symbols))
