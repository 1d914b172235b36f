"""What a source's tokens say before any macro has a value: every branch of every #if at once."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import pcpp

from autotune.source.preprocess import CONDITIONALS

_BRANCHES = (*CONDITIONALS, "else", "endif")
_SETS_MACROS = "#"  # stands among the words for a directive that later code may depend on
_KERNEL = ("kernel", "__kernel", "__global__")
_KERNEL_NAME = re.compile(
    r"\b(?:(?:__)?kernel\b[^;{}]*?\bvoid|__global__\b[^;{}]*?) (?!__attribute__|__launch_bounds__)(\w+) \("
)


@dataclass(frozen=True)
class Line:
    directive: str  # empty for code
    words: list[str]  # tokens, without spaces, comments or the directive
    value: str = ""  # of a #define that takes no arguments


class Outline:
    def __init__(self, texts: Iterable[str]) -> None:
        self.lines = list(_live(_lines("\n".join(texts))))
        self.bodies: dict[str, list[str]] = defaultdict(list)  # the words in each macro's definitions
        self.defaults: dict[str, str] = {}  # macros that get a value only if they have none
        self.replaced: set[str] = set()  # macros that are defined or undefined whatever they were given
        self.tested: set[str] = set()  # for being defined, other than by their own guard
        self._words: list[str] = []
        padded = [Line("", []), *self.lines, Line("", [])]
        for before, line, after in zip(padded, padded[1:], padded[2:], strict=False):
            if line.directive in ("define", "undef") and line.words:
                self._add_definition(line, is_guarded=_guards(before, line))
            elif line.directive in CONDITIONALS:
                tested, values = _split_condition(line)
                self.tested.update(() if _guards(line, after) else tested)
                self._words += values
            elif line.directive == "include":
                self._words += [_SETS_MACROS, *(line.words if line.words[:1] != ["<"] else ())]
            elif line.directive not in ("error", "warning"):
                self._words += line.words

    def _add_definition(self, line: Line, is_guarded: bool) -> None:
        name, *body = line.words
        self._words.append(_SETS_MACROS)
        if line.directive == "define":
            self.bodies[name] += body
        if not is_guarded:
            self.replaced.add(name)
        elif line.value:
            self.defaults[name] = line.value

    @property
    def names(self) -> list[str]:
        """Every identifier, in the order of first appearance."""
        return list(dict.fromkeys(word for line in self.lines for word in line.words if word.isidentifier()))

    @cached_property
    def kernels(self) -> list[str]:
        """Those whose names are spelt out, in any branch."""
        code = " ".join(word for line in self.lines if not line.directive for word in line.words)
        return [name for name in dict.fromkeys(_KERNEL_NAME.findall(code)) if name not in self.bodies]

    @cached_property
    def declared(self) -> set[str]:
        """The macros, and the types of one-line typedefs, that some branch defines."""
        typedefs = (line.words for line in self.lines if line.words[:1] == ["typedef"] and line.words[-1] == ";")
        return {*self.bodies, *(words[-2] for words in typedefs)}

    @cached_property
    def unrolled(self) -> set[str]:
        """The words that say how far a loop is unrolled."""
        return {word for line in self.lines if _unrolls(line) for word in line.words[1:]}

    @property
    def unrolled_only(self) -> set[str]:
        code = (
            line.words[line.directive == "define" :]
            for line in self.lines
            if not _unrolls(line) and line.directive not in CONDITIONALS
        )
        return self.unrolled.difference(*code)

    @property
    def unroll_switches(self) -> set[str]:
        """The words of each #if that starts with `#pragma unroll`."""
        pairs = itertools.pairwise(self.lines)
        return {
            word for line, after in pairs if line.directive in CONDITIONALS and _unrolls(after) for word in line.words
        }

    def conditions_around(self, words: Collection[str]) -> set[str]:
        """The words of each #if that holds one of these words or directives."""
        found, open_conditions = set[str](), list[list[str]]()
        for line in self.lines:
            if line.directive in ("if", "ifdef", "ifndef"):
                open_conditions.append(list(line.words))
            elif open_conditions and line.directive == "elif":
                open_conditions[-1] += line.words
            elif open_conditions and line.directive == "endif":
                open_conditions.pop()
            elif any(word in words for word in (line.directive, *line.words)):
                found.update(*open_conditions)
        return found

    @cached_property
    def in_conditions(self) -> set[str]:
        """The words whose values an #if reads."""
        return {word for line in self.lines if line.directive in CONDITIONALS for word in _split_condition(line)[1]}

    @property
    def pastes_tokens(self) -> bool:
        """Then a name can be used without appearing."""
        return any("##" in body for body in self.bodies.values())

    def compared_with(self, name: str) -> set[int]:
        """The numbers in `name == 2`, though not in `n % name == 0`."""
        code = " ".join(word for line in self.lines if name in line.words for word in line.words)
        return set(map(int, re.findall(rf"(?<![-+*/%&] )\b{name} == (\d+)\b", code.replace("&&", ","))))

    def following(self, *words: str) -> list[str]:
        """The word after each place where these stand in a row."""
        size = len(words)
        return [
            line.words[at + size]
            for line in self.lines
            for at in range(len(line.words) - size)
            if line.words[at] == words[0] and tuple(line.words[at : at + size]) == words
        ]

    def used(
        self,
        is_launched: Callable[[str], object],
        also: Iterable[str] = (),
        more_bodies: Mapping[str, Iterable[str]] | None = None,
    ) -> set[str]:
        """The words of the code and `also`, and of the macros that those lead to. Unused kernels are left out."""
        found, pending = set[str](), {*self._without_unused_kernels(is_launched), *also}
        while pending:
            found.add(word := pending.pop())
            pending |= {*self.bodies.get(word, ()), *(more_bodies or {}).get(word, ())} - found
        return found

    def _without_unused_kernels(self, is_launched: Callable[[str], object]) -> list[str]:
        words = list(self._words)
        mentions = Counter([*words, *self.bodies, *(word for body in self.bodies.values() for word in body)])
        for start in reversed([at for at, word in enumerate(words) if word in _KERNEL]):
            name, end = _kernel_at(words, start)
            if name and mentions[name] == 1 and not is_launched(name):
                del words[start:end]
        return words


def _lines(text: str) -> Iterator[Line]:
    lexer = pcpp.Preprocessor()
    for tokens in lexer.group_lines(text.replace("\\\n", " "), ""):
        spelt = [" " if token.type in (*lexer.t_WS, *lexer.t_COMMENT) else token.value for token in tokens]
        places = [at for at, word in enumerate(spelt) if word != " "]
        match words := [spelt[at] for at in places]:
            case ["#", "define", _, _, *_] if places[3] > places[2] + 1:
                yield Line("define", words[2:], "".join(spelt[places[3] :]).strip())
            case ["#", directive, *rest]:
                yield Line(directive, rest)
            case [_, *_]:
                yield Line("", words)


def _live(lines: Iterable[Line]) -> Iterator[Line]:
    """Without what follows an `#if 0`."""
    is_dead = False
    for line in lines:
        if line.directive in _BRANCHES:
            is_dead = (line.directive, line.words) == ("if", ["0"])
        if not is_dead:
            yield line


def _split_condition(line: Line) -> tuple[list[str], list[str]]:
    """The names that it tests for being defined, and the words whose values it reads."""
    if line.directive in ("ifdef", "ifndef"):
        return line.words[:1], []
    words = [word for word in line.words if word not in ("(", ")")]
    tested = {at + 1 for at, word in enumerate(words[:-1]) if word == "defined"}
    return [words[at] for at in tested], [
        word for at, word in enumerate(words) if at not in tested and word != "defined"
    ]


def _unrolls(line: Line) -> bool:
    return (line.directive, line.words[:1]) == ("pragma", ["unroll"])


def _guards(condition: Line, definition: Line) -> bool:
    name = definition.words[:1] if definition.directive == "define" else None
    test = [word for word in condition.words if word not in ("(", ")")]
    return name is not None and (condition.directive, test) in (("ifndef", name), ("if", ["!", "defined", *name]))


def _kernel_at(words: list[str], start: int) -> tuple[str | None, int]:
    """Its name, and where its body ends. One that sets macros, or has no clear end, has no name."""
    name, parentheses, braces = None, 0, 0
    for at in range(start + 1, len(words)):
        word = words[at]
        if word in (*_KERNEL, _SETS_MACROS) or (word == ";" and not braces):
            break
        if word == "(" and not (parentheses or braces) and words[at - 1] not in ("__attribute__", "__launch_bounds__"):
            name = words[at - 1] if name is None else ""  # with two lists, a macro makes its name or its attributes
        parentheses += (word == "(") - (word == ")")
        braces += (word == "{") - (word == "}")
        if word == "}" and not braces:
            return name, at + 1
    return None, start
