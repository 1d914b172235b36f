"""What a kernel's text says about its arguments and macros, before anyone has given those macros values."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)
_ATTRIBUTES = r"(?:__attribute__\s*\(\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)\)\s*)*"
_KERNEL = re.compile(rf"({_ATTRIBUTES}\b(?:__)?kernel\s+{_ATTRIBUTES}void\s+{_ATTRIBUTES})(\w+)\s*\(([^{{;]*)\)\s*\{{")
_QUALIFIERS = re.compile(r"\b_*(global|local|constant|private|const|restrict|volatile|read_only|write_only)_*\b|[*]")
_BUILT_IN = re.compile(
    r"(CLK?|FLT|DBL|HALF|FP|ATOMIC)_\w+|M_(E|PI|LN|LOG|SQRT|[12]_)\w*|[US]?(CHAR|SHRT|INT|LONG)_(MAX|MIN|BIT)"
    r"|MAXFLOAT|HUGE_VALF?|INFINITY|NAN|NULL"
)


@dataclass(frozen=True)
class Declared:
    name: str
    type: str
    kind: Literal["scalar", "local", "read", "write", "readwrite"]


@dataclass(frozen=True)
class ScannedKernel:
    name: str
    arguments: list[Declared]
    dimensions: int
    required_group: list[str] | None
    body: str


def code_only(text: str) -> str:
    return _COMMENT_OR_STRING.sub(" ", text.replace("\\\n", " "))


def kernels(code: str) -> list[ScannedKernel]:
    found = list(_KERNEL.finditer(code))
    ends = [match.start() for match in found[1:]] + [len(code)]
    return [_kernel(match, code[match.end() : end], code) for match, end in zip(found, ends, strict=False)]


def without_other_kernels(code: str, may_be_launched: Callable[[str], object]) -> str:
    """Leaves out each kernel that nothing launches or names. One that sets macros, or has no clear end, stays."""
    for match in reversed(list(_KERNEL.finditer(code))):
        if may_be_launched(match[2]) or len(re.findall(rf"\b{match[2]}\b", code)) > 1:
            continue
        depth = 1
        for brace in re.compile(r"[{}]|#\s*(?:define|undef|include)|\b(?:__)?kernel\b").finditer(code, match.end()):
            depth += {"{": 1, "}": -1}.get(brace[0], 0)
            if not depth:
                code = code[: match.start()] + code[brace.end() :]
            if not depth or brace[0] not in "{}":
                break
    return code


def overridable_macros(code: str) -> dict[str, str]:
    """Those given a value under `#ifndef NAME`, with that value."""
    pattern = r"#\s*(?:ifndef\s+|if\s*!\s*defined\s*\(?\s*)(\w+)\)?\s+#\s*define[ \t]+\1[ \t]+(\S[^\n]*)"
    return {name: value.strip() for name, value in re.findall(pattern, code)}


def undefined_macros(code: str) -> list[str]:
    """Upper-case names that are used, and neither defined nor declared."""
    known = set(re.findall(r"#\s*define\s+(\w+)", code))
    for group in re.findall(r"#\s*define\s+\w+\(([^)]*)\)|\benum\b[^{;]*\{([^}]*)\}", code):
        known.update(re.findall(r"\w+", " ".join(group)))
    types = r"(?:u?(?:char|short|int|long)|float|double|half|bool|size_t|unsigned)\d*"
    known.update(re.findall(rf"\b{types}\b(?:\s|\*|\bconst\b|\b_*restrict_*\b)+(\w+)", code))
    known.update(re.findall(r"[,;{]\s*(\w+)\s*=(?!=)", code))
    known.update(re.findall(r"\}\s*(\w+)\s*;", code))
    # A macro that is only tested for being defined would be on for every value, so it is no parameter.
    used = re.sub(r"#\s*(pragma\s+OPENCL|include|ifn?def|undef|error)[^\n]*|\bdefined\s*\(?\s*\w+", " ", code)
    names = dict.fromkeys(re.findall(r"(?<![\w.])[A-Z][A-Z0-9_]*\b", used))
    return [name for name in names if name not in known and not _BUILT_IN.fullmatch(name)]


def _kernel(match: re.Match[str], body: str, code: str) -> ScannedKernel:
    index = r"get_(?:global|local|group)_id\s*\(\s*([012])"
    axes = re.findall(index, body) or re.findall(index, code)
    required = re.search(r"reqd_work_group_size\s*\((.*?)\)\s*\)\s*\)", match[1], re.DOTALL)
    listed = re.sub(r"^\s*#[^\n]*", "", match[3], flags=re.MULTILINE).split(",")
    arguments = [_declared(text, body) for text in listed if text.strip() not in ("", "void")]
    group = [size.strip() for size in required[1].split(",")] if required else None
    return ScannedKernel(match[2], arguments, 1 + int(max(axes, default=0)), group, body)


def _declared(text: str, body: str) -> Declared:
    *type_words, name = _QUALIFIERS.sub(" ", re.sub(r"\[.*\]", "", text)).split()
    spelling = " ".join(type_words).replace("unsigned", "unsigned int" if type_words == ["unsigned"] else "unsigned")
    if "*" not in text and "[" not in text:
        return Declared(name, spelling, "scalar")
    if re.search(r"\b_*local\b", text):
        return Declared(name, spelling, "local")
    if re.search(r"\b_*const(ant)?\b", text.partition("*")[0]):
        return Declared(name, spelling, "read")
    subscript = rf"\b{name}\s*\[(?:[^\[\]]|\[[^\[\]]*\])*\]"
    uses, indexed = len(re.findall(rf"\b{name}\b", body)), len(re.findall(subscript, body))
    assigned = len(re.findall(rf"{subscript}\s*=(?!=)", body))
    changed = re.search(rf"{subscript}[\w.]*\s*([-+*/%&|^]?=(?!=)|<<=|>>=|\+\+|--)|(&|\+\+|--)\s*{subscript}", body)
    if uses == indexed and not changed:
        return Declared(name, spelling, "read")
    return Declared(name, spelling, "write" if uses == assigned else "readwrite")
