"""Compile CUDA with NVRTC and assemble PTX with nvJitLink. Neither needs a GPU, a driver or the toolkit."""

import contextlib
import functools
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cuda import pathfinder
from cuda.bindings import nvjitlink, nvrtc

from autotune.backends import BuildError
from autotune.source.options import read_options

_HEADERS = Path(__file__).with_name("headers")
# A file that is written for nvcc includes these for its host code, or for a few names.
_HOST_HEADERS = [
    *(form.format(name) for form in ("{}.h", "c{}") for name in (
        "assert", "ctype", "errno", "float", "inttypes", "limits", "math", "stdarg", "stdbool", "stddef", "stdint",
        "stdio", "stdlib", "string", "time",
    )),
    "algorithm", "array", "chrono", "fstream", "functional", "iomanip", "iostream", "map", "memory", "numeric",
    "random", "sstream", "stdexcept", "string", "utility", "vector", "getopt.h", "omp.h", "sys/time.h", "sys/types.h",
    "unistd.h", "cuda.h", "cuda_runtime.h", "cuda_runtime_api.h", "device_launch_parameters.h",
]  # fmt: skip
_NO_CACHE = "-no-cache"  # the driver's own, for which each builder would have to open that driver
_ARCHITECTURE = re.compile(r"(?:-arch|--gpu-architecture)=(\w+)")


@dataclass(frozen=True)
class Compiled:
    image: bytes  # what the driver loads
    ptx: str
    log: str = ""
    symbols: dict[str, str] = field(default_factory=dict)  # the mangled name of each kernel that was asked for


def version() -> str:
    return "NVRTC {}.{}".format(*nvrtc.nvrtcVersion()[1:])


@functools.cache
def header(name: str) -> str:
    return (_HEADERS / name).read_text(encoding="utf-8")


@functools.cache
def _library_folders() -> list[str]:
    """Those with cuda_fp16.h, cooperative groups and CUB, and with cuRAND if it is installed."""
    return list(filter(None, map(pathfinder.find_nvidia_header_directory, ("cudart", "cccl", "curand"))))


def compiled(
    source: str, name: str, architecture: str, options: Sequence[str], kernels: Sequence[str] = ()
) -> Compiled:
    """Macros are defined in the source, since an option such as -DT=float would break NVRTC's built-in header."""
    given = read_options([one if " " in one else shlex.quote(one) for one in options], dropped=("-O", "-cl-"))
    asked = [found[1] for flag in given.flags if (found := _ARCHITECTURE.fullmatch(flag))]
    target = next((one for one in asked if one.startswith(architecture)), architecture)  # such as sm_90a
    flags = [f"-arch={target}", _NO_CACHE, *(f"-I{folder}" for folder in (*given.folders, *_library_folders()))]
    flags += [flag for flag in given.flags if not _ARCHITECTURE.fullmatch(flag)]
    text = "".join(f"#define {macro} {value}\n" for macro, value in given.macros.items()) + f"#line 1\n{source}\n"
    headers = {"autotune_host.h": header("host.h")} | dict.fromkeys(_HOST_HEADERS, '#include "autotune_host.h"')
    headers["cub/cub.cuh"] = _parts_of_cub(source)
    _, program = nvrtc.nvrtcCreateProgram(
        text.encode(), name.encode(), len(headers), _encoded([*headers.values()]), _encoded([*headers])
    )
    with contextlib.ExitStack() as owned:
        owned.callback(nvrtc.nvrtcDestroyProgram, program)
        for kernel in kernels:
            nvrtc.nvrtcAddNameExpression(program, kernel.encode())
        [status] = nvrtc.nvrtcCompileProgram(program, len(flags), _encoded(flags))
        log = _text(_output(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog))
        if int(status):
            raise BuildError(log or status.name)
        return Compiled(
            _output(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN),
            _text(_output(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)),
            log,
            {kernel: nvrtc.nvrtcGetLoweredName(program, kernel.encode())[1].decode() for kernel in kernels},
        )


def _parts_of_cub(source: str) -> str:
    """NVRTC cannot compile all of CUB, and each part is slow. So a source gets the collectives that it names."""
    parts = {
        re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower() for name in re.findall(r"\b(?:Block|Warp)[A-Z]\w+", source)
    }
    paths = [f"<cub/{part.partition('_')[0]}/{part}.cuh>" for part in sorted(parts) or ("block_reduce", "block_scan")]
    return "".join(f"#if __has_include({path})\n#include {path}\n#endif\n" for path in paths)


def assembled(ptx: str, architecture: str, options: Sequence[str]) -> Compiled:
    """The driver's own assembler may be older than NVRTC, and would then refuse its PTX."""
    target = re.search(rf"\.target\s+({architecture}\w*)", ptx)
    flags, text = [f"-arch={target[1] if target else architecture}", _NO_CACHE, *options], ptx.encode() + b"\0"
    linker = nvjitlink.create(len(flags), flags)
    try:
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, text, len(text), "kernel")
        nvjitlink.complete(linker)
        nvjitlink.get_linked_cubin(linker, image := bytearray(nvjitlink.get_linked_cubin_size(linker)))
    except nvjitlink.nvJitLinkError as error:
        nvjitlink.get_error_log(linker, log := bytearray(nvjitlink.get_error_log_size(linker) + 1))
        raise BuildError(_text(bytes(log)) or str(error)) from None
    finally:
        nvjitlink.destroy(linker)
    return Compiled(bytes(image), ptx)


def _encoded(texts: Sequence[str]) -> list[bytes]:
    return [text.encode() for text in texts]


def _output(program: Any, size: Callable[..., Any], fetch: Callable[..., Any]) -> bytes:
    fetch(program, output := bytearray(size(program)[1]))
    return bytes(output)


def _text(output: bytes) -> str:
    return output.rstrip(b"\0").decode(errors="replace").strip()
