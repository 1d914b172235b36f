"""Spell preprocessed CUDA as OpenCL C. What only CUDA needs is hidden in comments, from which it can be restored."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from autotune.source import Location
from autotune.source.cuda import names
from autotune.source.cuda.files import WORD, declarations, head_of, is_function
from autotune.source.preprocess import Expanded

HIDDEN = re.compile(r"/\*@(.*?)@\*/")
_NOT_FOUND = re.compile(r"Include file '(.*)' not found")  # those of the toolkit and the host, which NVRTC has
_ONLY_FOR_CUDA = ("__device__", "__host__", "__forceinline__", "__noinline__", "__inline__", "__grid_constant__")
_SPELLINGS = {
    "__global__": "__kernel", "__shared__": "__local", "constexpr": "const", "nullptr": "0", "auto": "__auto_type",
    "__half": "half", "__half2": "half2", "__restrict": "__restrict__", **names.ATOMICS,
}  # fmt: skip
_CASTS = ("static_cast", "reinterpret_cast", "const_cast")
_SCALARS = ("bool", "char", "short", "int", "long", "unsigned", "uint", "size_t", "float", "double", "half")
_OWN_TYPES = ("uchar", "ushort", "uint", "ulong")
_CLOSING = {"(": ")", "[": "]", "{": "}", "<": ">"}


@dataclass
class _Token:
    word: str  # as the source has it
    text: str
    space: str  # after it
    location: Location
    macros: Sequence[str]


_Tokens = list[_Token]


def as_opencl(source: Expanded, kernels: Mapping[str, str] | None) -> tuple[Expanded, str]:
    """With the declarations that it needs. `kernels` are those to keep, with their templates' heads; by default all."""
    includes = [found[1] for _, message in source.errors if (found := _NOT_FOUND.fullmatch(message))]
    tokens = list(_tokens(source))
    parts = _needed([tokens[span.start : span.stop] for span in declarations(_words(tokens))], kernels)
    for part in parts:
        _respell(part, has_half=any("fp16" in name for name in includes))
        _declaration(part, kernels, [other for other in parts if _is_dynamic(other)])
    kept = [token for part in parts for token in part]
    for token in kept[:1]:
        token.text = "".join(_hidden(f"#include <{name}>") + "\n" for name in dict.fromkeys(includes)) + token.text
    texts = [token.text + token.space for token in kept]
    errors = [error for error in source.errors if not _NOT_FOUND.fullmatch(error[1])]
    starts, text = list(itertools.accumulate(map(len, texts[:-1]), initial=0)), "".join(texts)
    own = {names.escaped(name) for part in parts for name in _declared(part)}
    locations = [token.location for token in kept] or source.token_locations
    result = Expanded(text, starts, locations, [token.macros for token in kept], errors, {})
    return result, names.prelude_for(set(WORD.findall(text)) - own)


def _tokens(source: Expanded) -> Iterator[_Token]:
    ends = [*source.token_starts[1:], len(source.text)]
    pieces = [source.text[start:end] for start, end in zip(source.token_starts, ends, strict=True)]
    places = [at for at, piece in enumerate(pieces) if piece.strip()]
    for at, after in itertools.pairwise([*places, len(pieces)]):
        word = pieces[at].strip()
        space = "".join(pieces[at:after]).removeprefix(word)
        yield _Token(word, word, space, source.token_locations[at], source.token_macros[at])


def _words(tokens: _Tokens) -> list[str]:
    return [token.word for token in tokens]


def _hidden(text: str) -> str:
    return f"/*@{' '.join(text.split())}@*/"


def _text(tokens: _Tokens) -> str:
    return "".join(token.text + token.space for token in tokens).strip()


def _replace(tokens: _Tokens, text: str) -> None:
    """They keep their places, for the lines and macros that they came from."""
    for token in tokens[:-1]:
        token.text = token.space = ""
    tokens[-1].text = text


def _closing(tokens: _Tokens, opening: int) -> int:
    bracket, depth = tokens[opening].word, 0
    for at in range(opening, len(tokens)):
        depth += (tokens[at].word == bracket) - (tokens[at].word == _CLOSING[bracket])
        if not depth:
            return at
    return len(tokens) - 1


def _is_scope(part: _Tokens) -> bool:
    """The start or end of a namespace or an `extern "C"` block, or a line about a namespace."""
    return part[-1].word == "{" or len(part) == 1 or "namespace" in _words(part[:2])


def _is_dynamic(tokens: _Tokens) -> bool:
    return {"extern", "__shared__"} <= {*_words(tokens[:3])}


def _declared(part: _Tokens) -> set[str]:
    words = _words(part)
    if is_function(words) and "typedef" not in words[:1]:
        return set(head_of(words)[-2:-1])
    found, depth = set[str](), 0
    for word, after in itertools.pairwise(words):
        depth += (word in "({[") - (word in ")}]")
        is_name = WORD.fullmatch(word) and after in ("=", "[", ",", ";", "{", "}", ":")
        found |= {word} if is_name and (not depth or "enum" in words[:2]) else set()
    return found


def _needed(parts: list[_Tokens], kernels: Mapping[str, str] | None) -> list[_Tokens]:
    """Any operator may be the one that an expression means."""
    declared = list(map(_declared, parts))
    kept = {
        at
        for at, part in enumerate(parts)
        if _is_scope(part) or "operator" in (head := head_of(_words(part)))
        or ("__global__" in head and (kernels is None or declared[at] & kernels.keys()))
    }  # fmt: skip
    while True:
        used = {token.word for at in kept for token in parts[at]}.difference(_OWN_TYPES)
        if not (more := {at for at, own in enumerate(declared) if own & used} - kept):
            return [parts[at] for at in sorted(kept)]
        kept |= more


def _respell(tokens: _Tokens, has_half: bool) -> None:
    """Each token by itself, and the few constructs that span several."""
    words = ["", *_words(tokens), "", ""]
    for at, token in enumerate(tokens):
        before, word, after, third = words[at : at + 4]
        if token.text != word:  # a construct has taken it
            continue
        if word in names.POSITIONS and after == "." and third in ("x", "y", "z"):
            _replace(tokens[at : at + 3], f"((uint){names.POSITIONS[word]}({'xyz'.index(third)}))")
        elif word == "__syncthreads" and after == "(":
            _replace(tokens[at : at + 3], "barrier(CLK_LOCAL_MEM_FENCE)")
        elif word in _CASTS and after == "<":
            _as_cast(tokens, at, _closing(tokens, at + 1))
        elif word in _SCALARS and after == "(" and not (third == "*" or before in ("operator", "long", "unsigned")):
            token.text = f"(({word})"
            tokens[_closing(tokens, at + 1)].text += ")"
        elif word == "__ldg" and after == "(":
            token.text = "(*"
            tokens[_closing(tokens, at + 1)].text += ")"
        elif word in ("__align__", "alignas") and after == "(":
            token.text = "__attribute__((aligned"
            tokens[_closing(tokens, at + 1)].text += "))"
        elif word in _ONLY_FOR_CUDA or before == word == "long":
            token.text = _hidden(word)
        elif names.WARP_FUNCTION.fullmatch(word):
            token.text = names.WARP_PREFIX + word
        elif not (word == "half" and has_half):
            token.text = _SPELLINGS.get(word) or names.escaped(word)


def _as_cast(tokens: _Tokens, start: int, type_end: int) -> None:
    if _words(tokens[type_end + 1 : type_end + 2]) == ["("]:
        tokens[start].text, tokens[start + 1].text, tokens[type_end].text = "(", "(", ")"
        tokens[_closing(tokens, type_end + 1)].text += ")"


def _declaration(part: _Tokens, kernels: Mapping[str, str] | None, dynamic: list[_Tokens]) -> None:
    words = _words(part)
    head, name = head_of(words), next(iter(_declared(part)), "")
    if _is_scope(part):
        return _replace(part, _hidden(_text(part)))
    if words[0] == "template" and (kernels is None or name in kernels):
        _replace(part[: _closing(part, 1) + 1], _hidden((kernels or {}).get(name, "")))
    for at in (at for at, word in enumerate(words[:-1]) if word == "extern" and words[at + 1].startswith('"')):
        _replace(part[at : at + 2], _hidden('extern "C"'))
    if is_function(words):
        _function(part, name if "__global__" in head else None, dynamic)
    elif words[0] == "using" and words[2:3] == ["="]:
        _replace(part[:3], "typedef")
        part[-1].text = f" {names.escaped(words[1])};"
    elif words[0] in ("struct", "union") and words[2:3] == ["{"]:
        part[0].text = f"typedef {words[0]} {part[1].text} {part[1].text}; {words[0]}"
    elif _is_dynamic(part):
        _replace(part, "")
    elif "__constant__" in head:
        part[-1].text = f" {names.UNSET};" if "=" not in words else ";"
    elif constants := [token for token in part[: len(head)] if token.text == "const"]:
        constants[0].text = "__constant"
    return None


def _function(part: _Tokens, kernel: str | None, dynamic: list[_Tokens]) -> None:
    words = _words(part)
    body = words.index("{") if "{" in words else len(words)
    for at in (at for at, word in enumerate(words) if word in ("static", "constexpr")):
        is_plain = at < body or words[at + 1] in ("__shared__", "const", "constexpr")
        if words[at] == "static" or (at < body and "(" not in words[:at]):
            part[at].text = (_hidden(words[at]) * (at < body)) if is_plain else "a_static_variable"
    if not kernel:
        return
    if "__launch_bounds__" in words[:body]:
        bounds = part[(at := words.index("__launch_bounds__")) : _closing(part, at + 1) + 1]
        part[words.index("__global__")].text += f" {_hidden(''.join(_words(bounds)))}"
        _replace(bounds, "")
    opening = next(at + 1 for at in range(body) if words[at : at + 2] == [kernel, "("])
    closing = _closing(part, opening)
    edges = [opening, *(at for at in range(opening, closing) if words[at] == ","), closing]
    for start, end in itertools.pairwise(edges):
        part[start + 1].text = "__global " * bool({"*", "["} & {*words[start:end]}) + part[start + 1].text
    own = [part[at : words.index(";", at) + 1] for at in range(body, len(words)) if words[at] == "extern"]
    for array in [*filter(_is_dynamic, own), *(one for one in dynamic if _declared(one) & {*words})][:1]:
        part[closing].text = f", __local {_as_pointer(array)})"
        _replace(array, "")


def _as_pointer(array: _Tokens) -> str:
    """Dynamic shared memory is what OpenCL passes as a last argument."""
    spelt = re.sub(r"extern|__shared__|(__align__|alignas) \( .*? \)|\[ \] ;", "", " ".join(_words(array)))
    *datatype, name = spelt.split()
    return f"{' '.join(_SPELLINGS.get(word, word) for word in datatype)} *{names.escaped(name)}"
