"""A build's header: the first winner as macros, and a C function that finds the one for a device and size."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from autotune.build.formula import PLACEHOLDER, Formula, Sizes, Term, filled, value_of
from autotune.build.job import place
from autotune.build.lock import Winner
from autotune.build.translation import Translator, c_constant
from autotune.config import config_text, macro_text
from autotune.errors import InputError
from autotune.export.header import Constants, c_comment, c_name, c_string, header_text, macro_prefix

_RUNTIME = Path(__file__).with_name("lookup.h")
_MOST_LAUNCHES, _MOST_MACROS, _MOST_SIZES = 16, 128, 32  # as in lookup.h


def lookup_header(name: str, winners: Sequence[Winner], default: Formula) -> str:
    code = "\n\n".join(_functions(macro_prefix(name).lower(), winners, default))
    body = [
        "#if !defined(__OPENCL_VERSION__) && !defined(__OPENCL_C_VERSION__)",
        _RUNTIME.read_text(encoding="utf-8"),
        *(["#include <math.h>"] if "autotune_power(pow" in code else []),
        code,
        "#endif",
    ]
    return header_text(name, _constants(winners[0]), short_names=len(winners) == 1, body="\n".join(body))


def _constants(winner: Winner) -> Constants:
    formula, scope = winner.formula, winner.formula.scope(winner.sizes)

    def counts(terms: Sequence[Term]) -> list[int]:
        return [int(value_of(term, scope)) for term in terms]

    macros = {name: macro_text(scope[name]) for name in [*formula.config, *formula.defines]}
    defined = [f'-D{name}="{text}"' if " " in text else f"-D{name}={text}" for name, text in macros.items()]
    options = " ".join(filter(None, [filled(formula.options, scope), *defined]))
    launches = [(filled(x.kernel, scope), counts(x.global_size), counts(x.local_size)) for x in formula.launches]
    return Constants(winner.device, winner.sizes, macros, options, launches)


def _functions(prefix: str, winners: Sequence[Winner], default: Formula) -> Iterator[str]:
    every = [at for winner in winners for at in (winner.sizes, *winner.also_verified)]
    sizes = {name: 0.0 if any(isinstance(at[name], float) for at in every) else 0 for name in winners[0].sizes}

    def row(device: str, at: Sizes, maker: object, match: str) -> str:
        numbers = ", ".join(repr(float(at[name])) for name in sizes) or "0"
        return f"{{{c_string(device)}, {{{numbers}}}, {prefix}_make_{maker}, AUTOTUNE_{match}}}"

    for number, winner in enumerate(winners):
        about = f"/* The winner {c_comment(place(winner.device, winner.sizes))} */\n"
        yield about + _maker(f"{prefix}_make_{number}", winner.formula, sizes)
    rows = [row(winner.device, winner.sizes, number, "EXACT") for number, winner in enumerate(winners)]
    rows += [row(w.device, at, number, "NEAREST") for number, w in enumerate(winners) for at in w.also_verified]
    if all(winner.default_ms for winner in winners):  # it was right wherever it was tried
        yield "/* The default */\n" + _maker(f"{prefix}_make_default", default, sizes)
        rows += dict.fromkeys(
            row("", at, "default", "DEFAULT") for w in winners for at in (w.sizes, *w.default_verified)
        )
    yield _lookup(prefix, sizes, rows)


def _maker(function: str, formula: Formula, sizes: Sizes) -> str:
    """Fills in an autotune_kernel. Its own names start with autotune_, to be safe from other headers' macros."""
    for things, count, most in (
        ("launches", len(formula.launches), _MOST_LAUNCHES),
        ("parameters and defines", len(formula.config) + len(formula.defines), _MOST_MACROS),
        ("sizes", len(sizes), _MOST_SIZES),
    ):
        if count > most:
            raise InputError(f"a header holds {most} {things} at most, not {count}; use fewer")
    names = [*sizes, *formula.defines]
    lines = [f"(void)autotune_v; /* {c_comment(config_text(formula.config))} */"]
    lines += _statements(formula, names, Translator(names))
    signature = f"static inline void {function}(autotune_kernel *autotune_k, autotune_value *autotune_v)"
    return _block(signature, lines)


def _statements(formula: Formula, names: list[str], c: Translator) -> Iterator[str]:
    for name, term in formula.defines.items():
        yield f"autotune_v[{names.index(name)}] = {c.term(term)};"
    for term in formula.requires:
        yield f"autotune_require(autotune_k, {c.term(term)});"
    yield from (f"autotune_add_option(autotune_k, {piece});" for piece in _pieces(formula.options, c))
    macros = {name: c_constant(value) for name, value in formula.config.items()} | {
        n: c.term(n) for n in formula.defines
    }
    yield from (f"autotune_add_macro(autotune_k, {c_string(name)}, {value});" for name, value in macros.items())
    for launch in formula.launches:
        yield "autotune_add_launch(autotune_k);"
        yield from (f"autotune_add_to_name(autotune_k, {piece});" for piece in _pieces(launch.kernel, c))
        for items, group in zip(launch.global_size, [*launch.local_size, 0, 0, 0], strict=False):
            yield f"autotune_add_axis(autotune_k, {c.term(items)}, {c.term(group)});"


def _pieces(template: str, c: Translator) -> list[str]:
    parts = enumerate(PLACEHOLDER.split(template))
    return [c.term(part) if at % 2 else c_constant(part) for at, part in parts if part]


def _lookup(prefix: str, sizes: Sizes, rows: list[str]) -> str:
    types = {
        name: ("double", "real") if isinstance(size, float) else ("long long", "whole") for name, size in sizes.items()
    }
    parameters = ["autotune_kernel *autotune_k", "const char *autotune_device"]
    parameters += [f"{c_type} autotune_size_{c_name(name)}" for name, (c_type, _) in types.items()]
    lines = [
        "static const autotune_entry autotune_entries[] = {",
        *(f"    {row}," for row in rows),
        "};",
        "autotune_value autotune_v[AUTOTUNE_MAX_SIZES + AUTOTUNE_MAX_MACROS];",
        *(
            f"autotune_v[{at}] = autotune_of_{kind}((double)autotune_size_{name});"
            for at, (name, (_, kind)) in enumerate(types.items())
        ),
        f"return autotune_find(autotune_k, autotune_device, autotune_v, {len(sizes)}, autotune_entries, {len(rows)});",
    ]
    about = "/* Fills in the kernel for a device (its CL_DEVICE_NAME) and sizes, or returns AUTOTUNE_NONE. */"
    return _block(f"{about}\nstatic inline autotune_match {prefix}_lookup({', '.join(parameters)})", lines)


def _block(signature: str, lines: Sequence[str]) -> str:
    return "\n".join([f"{signature} {{", *(f"    {line}" for line in lines), "}"])
