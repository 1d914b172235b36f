"""A kernel's parameter types, which PTX does not keep. The compiler spells them out in a string."""

import re

from autotune.backends import KernelParameter
from autotune.source.cuda.files import WORD, plain_name, split_list, without_comments
from autotune.source.cuda.ptx import Ptx

PROBE = "autotune_signature"
PROBE_SOURCE = f"""
template <int Autotune_number, class Autotune_type>
__global__ void {PROBE}(const char **autotune_text) {{ *autotune_text = __PRETTY_FUNCTION__; }}
"""
_SPELLINGS = {
    r"\b(const|volatile|__restrict__|signed)\b": "", r"\b__half": "half", r"long ?long": "long", r"_(16|32)a\b": "",
    r"\bunsigned\b(?!\s+\w)": "unsigned int", r"\s+(?=\*)|^\s+|\s+$": "",
}  # fmt: skip


def probe_of(number: int, kernel: str) -> str:
    return f"{PROBE}<{number}, decltype(&{kernel})>"


def parameters_of(number: int, kernel: str, ptx: Ptx, source: str) -> list[KernelParameter]:
    pattern = re.compile(rf"_number = {number}\b.*_type = void \(\*\)\((.*)\)[^)]*$")
    types = split_list(next(found[1] for found in map(pattern.search, ptx.strings) if found))
    names = _names(plain_name(kernel), source, len(types))
    return [KernelParameter(name, _as_in_opencl(one), is_local=False) for name, one in zip(names, types, strict=True)]


def _as_in_opencl(spelling: str) -> str:
    for pattern, replacement in _SPELLINGS.items():
        spelling = re.sub(pattern, replacement, spelling)
    return spelling


def _names(kernel: str, source: str, count: int) -> list[str]:
    """Only messages use them."""
    for listed in re.findall(rf"\b{kernel}\s*\(([^{{;]*)\)\s*\{{", without_comments(source)):
        if len(parts := split_list(listed)) == count:
            return [["", *WORD.findall(part.partition("[")[0])][-1] for part in parts]
    return [f"argument{at}" for at in range(count)]
