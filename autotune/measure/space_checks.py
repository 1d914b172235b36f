"""Check a space against its kernel's source: that the arguments fit, and that each parameter has an effect."""

import functools
import re
from collections.abc import Callable, Collection, Iterable, Mapping

from autotune.backends import Program
from autotune.config import PLACEHOLDER
from autotune.errors import InputError, suggestion
from autotune.source.cuda.files import plain_name
from autotune.source.outline import Outline
from autotune.space.elements import Element, element_in_kernel
from autotune.space.images import Sampler
from autotune.space.model import Space
from autotune.space.plan import Argument, BufferArgument, LaunchPlan, LocalArgument, NullArgument, Plan, ScalarArgument

_WORD = re.compile(r"[A-Za-z_]\w*")

# Of the names in doubt, those that the preprocessor reads and those that the source replaces, for each of some plans.
Preprocessed = Callable[[Collection[str]], Iterable[tuple[set[str], set[str]]]]
Resolved = Callable[[str], list[str | None]]  # a kernel's parameter types, seen through their typedefs


def check_launches(space: Space, program: Program, plan: Plan, resolved: Resolved = lambda _: []) -> None:
    """The program must have been compiled with its parameters."""
    launches = list(zip(plan.distinct_launches, (spec.where for spec in space.launches), strict=True))
    for launch, where in (pair for pair in launches if pair[0].kernel not in program.kernel_names):
        fix = suggestion(launch.kernel, program.kernel_names)
        raise InputError(f"{where}.kernel: the source has no kernel {launch.kernel!r}; {fix}")
    for launch, where in launches:
        _check_signature(program, plan, launch, where, resolved)
        _check_symbols(space, program.kernel(launch.kernel).symbols, launch.kernel)


def _check_symbols(space: Space, symbols: Mapping[str, bool], kernel: str) -> None:
    filled = {spec.symbol: spec for spec in space.buffers.values() if spec.symbol}
    words = set(_WORD.findall(" ".join(space.source.files.values()))) if filled else set()
    for name in (name for name in filled if name not in symbols and name not in words):  # an #if may leave it out
        raise InputError(f"{filled[name].where}.symbol: the source has no {name!r}; {suggestion(name, symbols)}")
    for name in (name for name, is_unset in symbols.items() if is_unset and name not in filled):
        fix = f'add a buffer with access = "read" and symbol = "{name}"'
        raise InputError(f"{space.origin}: buffers: {kernel} reads __constant__ {name}, which nothing fills; {fix}")


def _check_signature(program: Program, plan: Plan, launch: LaunchPlan, where: str, resolved: Resolved) -> None:
    declared = program.kernel(launch.kernel).parameters
    if len(declared) != len(launch.passed):
        wanted = f"{len(declared)} arguments ({', '.join(parameter.name for parameter in declared)})"
        raise InputError(f"{where}.arguments: {launch.kernel} takes {wanted}, but {len(launch.passed)} are given")
    is_plain = all(element_in_kernel(parameter.type.rstrip("*")) for parameter in declared)
    found = [] if is_plain else resolved(launch.kernel)
    meanings = [(found[at] if len(found) == len(declared) else None) or p.type for at, p in enumerate(declared)]
    triples = list(zip(launch.passed, declared, meanings, strict=True))
    # One buffer may be passed as several types. It is enough that one of them is its own.
    fitting = {a.name for a, p, m in triples if isinstance(a, BufferArgument) and not _fix(a, m, p.is_local, plan)}
    for at, (argument, parameter, meaning) in enumerate(triples):
        is_shared = isinstance(argument, BufferArgument) and argument.name in fitting and meaning.endswith("*")
        if (fix := _fix(argument, meaning, parameter.is_local, plan)) and (parameter.is_local or not is_shared):
            shown = f"`{parameter.type} {parameter.name}`" + (
                f", which is {meaning}" if meaning != parameter.type else ""
            )
            raise InputError(f"{where}.arguments[{at}]: {launch.kernel} declares {shown}; {fix}")


def _fix(argument: Argument, spelling: str, is_local: bool, plan: Plan) -> str | None:
    declared = element_in_kernel(spelling.rstrip("*"))
    image = argument.image if isinstance(argument, BufferArgument) else None
    if kind := re.fullmatch(r"(?:__\w+ )?image(\w+?)(?:_depth)?_t", spelling):
        return (
            None if image and image.format.kind == kind[1] else f'pass a buffer with image = {{ kind = "{kind[1]}" }}'
        )
    if spelling == "sampler_t":
        return None if isinstance(argument, Sampler) else f'pass a sampler, as in "{Sampler()}"'
    if is_local:
        return None if isinstance(argument, LocalArgument) else 'pass "local(BYTES)"'
    if spelling.endswith("*"):
        if isinstance(argument, NullArgument):
            return None
        if not isinstance(argument, BufferArgument) or image:
            return "pass a buffer" + (" that is not an image" if image else "")
        given = plan.buffers[argument.name].element
        # Bytes stand for anything, and float4* over floats is how vectorised kernels are written.
        if declared and declared.dtype.itemsize > 1 and not _same_bits(given, declared):
            return f'{argument.name} holds {given}, so give it type = "{declared.base}"'
        return None
    if not isinstance(argument, ScalarArgument):
        return f'pass a scalar, as in "{declared or "int32"}(VALUE)"'
    if not (declared and (passed := argument.element)):
        return None
    if not (_same_bits(passed, declared) and passed.lanes == declared.lanes):
        return f'pass "{declared}(VALUE)", not {passed}'
    return None


def _same_bits(given: Element, declared: Element) -> bool:
    return given.base.lstrip("u") == declared.base.lstrip("u")


def require_effect(space: Space, preprocessed: Preprocessed) -> None:
    """The outline settles most spaces at once. The preprocessor is asked only where it leaves a doubt."""
    outline = Outline(space.source.files.values())
    tuned = [name for name, values in space.parameters.items() if len(values) > 1]
    mentioned, outside = _mentioned(space, outline, functools.partial(_may_launch, space)), _used_outside(space)
    macros = [*tuned, *(name for name, define in space.defines.items() if space.parameters_behind(define.names))]
    redefined = outline.replaced & mentioned & set(macros)
    may_be_pasted = outline.pastes_tokens and set(tuned) - space.parameters_behind(mentioned | outside)
    pasted = set(macros) - mentioned if may_be_pasted else set()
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
        raise InputError(f"{space.origin}: parameters.{name}: {_why_unused(name, space, outline)}")


def _may_launch(space: Space, kernel: str) -> bool:
    """A name that is a macro could stand for any kernel."""
    patterns = [PLACEHOLDER.sub(".*", plain_name(launch.kernel.text)) for launch in space.launches]
    is_macro = kernel in (*space.parameters, *space.defines, *_option_words(space))
    return is_macro or any(re.fullmatch(pattern, kernel) for pattern in patterns)


def _option_words(space: Space) -> list[str]:
    return _WORD.findall(" ".join(option.text for option in space.options))


def _mentioned(space: Space, outline: Outline, is_launched: Callable[[str], bool]) -> set[str]:
    """The names in the code, and in the macros and values that those names lead to."""
    texts = {name: " ".join(map(str, values)) for name, values in space.parameters.items()}
    texts |= {name: define.text for name, define in space.defines.items()}
    return outline.used(is_launched, _option_words(space), {name: _WORD.findall(text) for name, text in texts.items()})


def _used_outside(space: Space) -> set[str]:
    """By the launches, buffers, options and Python functions. A constraint only rules values out."""
    parts = [*space.options, *space.buffers.values(), *space.hooks.values(), *space.launches]
    names = set[str]().union(*(part.names for part in parts))  # type: ignore[attr-defined]
    return names | (space.repeat.count.names if space.repeat else set())


def _why_unused(name: str, space: Space, outline: Outline) -> str:
    if name in outline.tested:
        return f"the source only asks whether {name} is defined, which it is at every value; write #if {name}"
    if name in _mentioned(space, outline, lambda _: True):
        return f"only a kernel that is not launched uses {name}, so it changes nothing; give it one value"
    macros = {word for word in outline.names if len(word) > 1 and not element_in_kernel(word)}
    guess = suggestion(name, macros - {*space.parameters, *space.defines})
    fix = guess if guess.startswith("did you mean") else "use it, or remove it"
    return f"neither the source nor a launch uses {name}, so it changes nothing; {fix}"
