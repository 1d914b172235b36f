"""Find parameters that change nothing: the source never uses them, or defines them for itself."""

import re
from collections.abc import Callable, Collection, Iterable

from autotune.errors import InputError, suggestion
from autotune.space.elements import element_in_kernel
from autotune.space.model import PLACEHOLDER, LocalSpec, ScalarSpec, Space
from autotune.space.scan import code_only, without_other_kernels

_WORD = re.compile(r"[A-Za-z_]\w*")
_DEAD = re.compile(r"^[ \t]*#[ \t]*if[ \t]+0[ \t]*$(?:(?!^[ \t]*#[ \t]*(?:if|el|endif)).)*", re.MULTILINE | re.DOTALL)
_DEFINE = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)(.*)$", re.MULTILINE)
# Every value passes these alike.
_EXISTENCE = re.compile(
    r"#[ \t]*(?:ifn?def|undef)[ \t]+\w+|\bdefined\b[ \t(]*\w+|#[ \t]*(?:error|warning|include[ \t]*<).*"
)

# Of the names in doubt, those that the preprocessor reads and those that the source replaces, for each of some plans.
Preprocessed = Callable[[Collection[str]], Iterable[tuple[set[str], set[str]]]]


def require_effect(space: Space, preprocessed: Preprocessed) -> None:
    """The text settles most spaces at once. The preprocessor is asked only where it leaves a doubt."""
    code = _DEAD.sub("", code_only("\n".join(space.source.files.values())))
    tuned = [name for name, values in space.parameters.items() if len(values) > 1]
    mentioned, outside = _mentioned(space, _launched(space, code)), _used_outside(space)
    macros = [*tuned, *(name for name, define in space.defines.items() if space.parameters_behind(define.names))]
    redefined = {name for name in macros if _is_redefined(name, code) and name in mentioned}
    pasted = (
        set(macros) - mentioned if "##" in code and set(tuned) - space.parameters_behind(mentioned | outside) else set()
    )
    unread, replaced = redefined | pasted, set(redefined)
    for read, replaced_here in preprocessed(unread) if unread else ():
        mentioned |= read
        unread, replaced = unread - read, (replaced - read) & replaced_here
        if not unread:
            break
    for name in sorted(replaced & set(tuned)):
        fix = f"to let its values through, put that definition between #ifndef {name} and #endif"
        raise InputError(f"{space.origin}: parameters.{name}: the source defines {name} for itself; {fix}")
    for name in (name for name in tuned if name not in space.parameters_behind((mentioned - replaced) | outside)):
        raise InputError(f"{space.origin}: parameters.{name}: {_why_unused(name, space, code)}")


def _launched(space: Space, code: str) -> str:
    patterns = [PLACEHOLDER.sub(".*", launch.kernel.text) for launch in space.launches]
    macros = {*space.parameters, *space.defines, *_WORD.findall(" ".join(option.text for option in space.options))}
    return without_other_kernels(code, lambda name: name in macros or any(re.fullmatch(p, name) for p in patterns))


def _is_redefined(name: str, code: str) -> bool:
    guarded = re.sub(rf"#\s*(?:ifndef\s+|if\s*!\s*defined\s*\(?\s*){name}\b\)?\s+#\s*define[ \t]+{name}\b", "", code)
    return bool(re.search(rf"#[ \t]*(?:define|undef)[ \t]+{name}\b", guarded))


def _mentioned(space: Space, code: str) -> set[str]:
    """The names in the code, and in the macros and values that those names lead to."""
    bodies = [
        *_DEFINE.findall(code),
        *((name, " ".join(map(str, values))) for name, values in space.parameters.items()),
    ]
    bodies += [(name, define.text) for name, define in space.defines.items()]
    options = " ".join(option.text for option in space.options)
    found = set(_WORD.findall(_EXISTENCE.sub("", _DEFINE.sub("", code)) + " " + options))
    while more := {word for name, body in bodies if name in found for word in _WORD.findall(body)} - found:
        found |= more
    return found


def _used_outside(space: Space) -> set[str]:
    """By the launches, buffers, options and Python functions. A constraint only rules values out."""
    parts = [*space.options, *space.buffers.values(), *space.hooks.values()]
    names = set[str]().union(*(part.names for part in parts))  # type: ignore[attr-defined]
    for launch in space.launches:
        names.update(
            launch.kernel.names, *(extent.names for extent in (*launch.global_size, *(launch.local_size or ())))
        )
        for argument in launch.arguments:
            if isinstance(argument, ScalarSpec):
                names.update(argument.type.names, *(lane.names for lane in argument.lanes))
            elif isinstance(argument, LocalSpec):
                names |= argument.bytes.names
    return names


def _why_unused(name: str, space: Space, code: str) -> str:
    if re.search(rf"(?:#[ \t]*ifn?def|\bdefined)[ \t(]*{name}\b(?!\)?\s+#\s*define[ \t]+{name}\b)", code):
        return f"the source only asks whether {name} is defined, which it is at every value; write #if {name}"
    if name in _mentioned(space, code):
        return f"only a kernel that is not launched uses {name}, so it changes nothing; give it one value"
    macros = {word for word in _WORD.findall(code) if len(word) > 1 and not element_in_kernel(word)} - {
        name,
        *space.parameters,
        *space.defines,
    }
    guess = suggestion(name, macros)
    fix = guess if guess.startswith("did you mean") else "use it, or remove it"
    return f"neither the source nor a launch uses {name}, so it changes nothing; {fix}"
