"""What the text of a CUDA file says before it is preprocessed: its declarations, and which of them are host code."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

TOKEN = re.compile(
    r"""(?P<ignored>//(?:\\\n|.)*|/\*(?s:.*?)\*/|^[ \t]*\#(?:\\\n|/\*(?s:.*?)\*/|.)*)"""
    r"""|R"(?P<mark>\w*)\((?s:.*?)\)(?P=mark)"|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])+'|\w+|\S""",
    re.MULTILINE,
)
WORD = re.compile(r"[A-Za-z_]\w*")
ON_DEVICE = frozenset(["__global__", "__device__", "__constant__", "__shared__", "__managed__"])
_TYPES = frozenset(["struct", "class", "union", "enum"])
_NEEDS_NO_SPACE = frozenset(["constexpr", "typedef", "using", "namespace", "static_assert", "_Pragma", "asm"])
_HAS_OPERANDS = ("__launch_bounds__", "__align__", "__attribute__", "alignas", "__maxnreg__", "__cluster_dims__")
_DEFINITION = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)((?:\\\n|.)*)", re.MULTILINE)
_TEMPLATE = re.compile(r"\btemplate\s*<((?:[^<>]|<[^<>]*>)*)>")


def declarations(words: Sequence[str]) -> Iterator[range]:
    """Those at file scope, in namespaces and in `extern "C"` blocks. The ends of such a block stand by themselves."""
    start = depth = 0
    for at, word in enumerate(words):
        opens_block = word == "{" and not depth and ("namespace" in words[start:at] or words[at - 1].startswith('"C'))
        depth += (word in ("(", "{") and not opens_block) - (word in (")", "}"))
        is_last = word == ";" or (word == "}" and (depth < 0 or is_function(words[start:at])))
        if opens_block or (depth <= 0 and is_last):
            yield range(start, at + 1)
            start, depth = at + 1, 0


def head_of(declaration: Sequence[str]) -> list[str]:
    """Up to and with its first bracket or equals sign, without attributes and a template's parameters."""
    head, depth, brackets = list[str](), 0, ("(", ")")
    for before, word in zip(["", *declaration], declaration, strict=False):
        if not depth and before in ("template", *_HAS_OPERANDS) and word in ("<", "("):
            brackets = ("<", ">") if word == "<" else ("(", ")")
        elif not depth:
            head += [] if word in _HAS_OPERANDS else [word]
            if word in ("(", "{", "=", "[", ";") and "operator" not in head[-3:-1]:
                break
            continue
        depth += (word == brackets[0]) - (word == brackets[1])
    return head


def is_function(declaration: Sequence[str]) -> bool:
    return head_of(declaration)[-1:] == ["("]


def device_code(text: str, all_texts: Collection[str]) -> str:
    """NVRTC refuses a host function or variable, so those are blanked. Lines and directives stay where they are."""
    macros = defaultdict(set)
    for name, body in (found for other in all_texts for found in _DEFINITION.findall(other)):
        macros[name].update(WORD.findall(body))
    tokens = [token for token in TOKEN.finditer(text) if not token["ignored"]]
    words, letters = [token[0] for token in tokens], list(text)
    for span in (span for span in declarations(words) if _is_for_the_host(words[span.start : span.stop], macros)):
        for token in tokens[span.start : span.stop]:
            letters[token.start() : token.end()] = re.sub(r".", " ", token[0])
    return "".join(letters)


def _is_for_the_host(declaration: Sequence[str], macros: dict[str, set[str]]) -> bool:
    head = head_of(declaration)
    meant = [word for word in head if WORD.fullmatch(word)]
    if len(meant) < 2 or declaration[-1] not in (";", "}"):
        return False
    # A word in capitals that nothing here defines may stand for __device__.
    if any(word.isupper() and len(word) > 1 and word not in macros for word in meant[:-1]):
        return False
    for word in meant:  # which grows meanwhile
        meant += macros.get(word, set()).difference(meant)
    stays = ON_DEVICE | _NEEDS_NO_SPACE | (set() if head[-1] == "(" else {"const", *_TYPES})
    return not stays.intersection(meant)


def template_parameters(texts: Collection[str]) -> frozenset[str]:
    """A macro of the same name would break the template."""
    lists = (found for text in texts for found in _TEMPLATE.findall(without_comments(text)))
    named = (WORD.findall(part.partition("=")[0])[1:][-1:] for parameters in lists for part in parameters.split(","))
    return frozenset(name for names in named for name in names)


def template_head(texts: Collection[str], kernel: str) -> list[tuple[str, str, str]]:
    """Each parameter of that kernel's template: its kind, its name, and its default if it has one."""
    pattern = rf"{_TEMPLATE.pattern}[^;{{}}]*?\b{kernel}\s*\("
    found = next(filter(None, (re.search(pattern, without_comments(text)) for text in texts)), None)
    parts = (part.partition("=") for part in split_list(found[1] if found else ""))
    return [(*declared.strip().rpartition(" ")[::2], default.strip()) for declared, _, default in parts]


def without_comments(text: str) -> str:
    return re.sub(r"//.*|/\*(?s:.*?)\*/", "", text)


def split_list(text: str) -> list[str]:
    """At the commas that lie in no brackets."""
    parts, depth = [""], 0
    for letter in text:
        depth += (letter in "(<[") - (letter in ")>]")
        parts[-1:] = [parts[-1], ""] if letter == "," and not depth else [parts[-1] + letter]
    return [part.strip() for part in parts if part.strip()]


def plain_name(kernel: str) -> str:
    """Of a kernel such as `image::blur<float, 4>`."""
    return kernel.partition("<")[0].rpartition("::")[2].strip()
