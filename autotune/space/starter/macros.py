"""Find the macros that a source expects from outside, and values for them under which it parses."""

import functools
import itertools
import re
from collections.abc import Mapping

from autotune.source.cuda.files import template_head
from autotune.source.files import KernelSource
from autotune.source.front_end import FrontEnd
from autotune.source.kernels import KernelDefinition, kernels_in
from autotune.source.outline import Outline
from autotune.source.preprocess import CONDITIONALS
from autotune.source.syntax import Parsed
from autotune.space.starter.names import names_a_group, names_padding

_COMPILERS_OWN = ("_", "cl_", "CL_", "CLK_", "FP_", "ATOMIC_", "atomic_", "memory_order", "memory_scope")
# There is no device to ask, so the source is read as for one of OpenCL 1.2 with doubles, or for an H100.
_PREDEFINED = {
    "opencl": {"cl_khr_fp64": "1", "__OPENCL_VERSION__": "120", "__OPENCL_C_VERSION__": "120", "CL_VERSION_1_2": "120"},
    "cuda": {"__CUDACC__": "1", "__CUDACC_RTC__": "1", "__CUDA_ARCH__": "900", "__cplusplus": "201703"},
}
_NEVER_AFTER_A_NUMBER = {"(", "[", ".", "->", "=", "+=", "++"}
_WORD = re.compile(r"-?[\w.]+([eE][+-]\w+)?")
# Beside a scope, before a template's arguments, or where it is declared.
_IN_CPP = re.compile(
    r"(\w+) (?=: ?:|< \w+ [,>])|: ?: (\w+)|(?:\b(?!return|case|else|const|static|unroll|__)\w+) (?=(\w+) [;=\[(])"
)
_CPP_WORDS = ("typename", "template", "class", "this", "operator", "using", "namespace", "decltype", "new", "public")
_MOST_ATTEMPTS = 24  # at other branches, since each means parsing again


class Macros:
    """Those that a space can set: the source gives them a value only under #ifndef, or never."""

    def __init__(self, source: KernelSource, wanted: str | None) -> None:
        """Branches are chosen so that the `wanted` kernel is there."""
        self.source, self._wanted = source, wanted
        self.outline = outline = Outline(source.files.values())
        self._undefined = [n for n in outline.names if n not in outline.bodies and not n.startswith(_COMPILERS_OWN)]
        self._readings: dict[frozenset[tuple[str, str]], Parsed] = {}
        self.numbers = {name: int(text) for name, text in outline.defaults.items() if text.isdecimal()}
        self.numbers |= {n: self._first_value(n) for n in self._undefined if n in self.branching | outline.unrolled}
        # Types, reals, and macros that only need to be defined. A default that is an expression is left to the source.
        self.texts = {
            n: text for n, text in outline.defaults.items() if n not in self.numbers and _WORD.fullmatch(text)
        }
        # Branches come first only for what one of them defines, since any other name may come from outside.
        for sought in outline.declared, set(outline.names):
            self._choose_branches(sought)
            while self._learn_from_errors():
                pass

    @property
    def branching(self) -> set[str]:
        return self.outline.in_conditions

    def is_guessed(self, name: str) -> bool:
        return str(self.numbers.get(name, self.texts.get(name))) != self.outline.defaults.get(name)

    def parsed(self, changes: Mapping[str, object] | None = None) -> Parsed:
        home, language = self.source.home, self.source.language
        given = {**_PREDEFINED[language], **self.texts, **self.numbers, **(changes or {})}
        macros = {name: str(value) for name, value in given.items()}
        if (key := frozenset(macros.items())) not in self._readings:
            folders = [home / folder for folder in self.source.include_folders]
            self._readings[key] = FrontEnd(home / self.source.name, folders, (), macros, language=language).parsed
        return self._readings[key]

    def kernels(self, changes: Mapping[str, object] | None = None) -> dict[str, KernelDefinition]:
        return kernels_in(self.parsed(changes))

    def choices(self, name: str) -> list[int]:
        """The values that the source tells apart; none for a macro that is used as a number."""
        compared = self.outline.compared_with(name)
        return sorted(compared if len(compared) > 1 else {0, 1, *compared} if self._is_switch(name) else ())

    def _is_switch(self, name: str) -> bool:
        outline = self.outline
        if ")" in outline.following("if", "(", name) + outline.following("if", "(", "!", name):
            return True
        uses = {line.directive for line in outline.lines if name in line.words[line.directive == "define" :]}
        return bool(uses) and uses <= set(CONDITIONALS) and not outline.following(name, ">")

    def _first_value(self, name: str) -> int:
        if choices := self.choices(name):
            return 32 if {32, 64} <= set(choices) else choices[0]  # single precision runs everywhere
        return 0 if names_padding(name) else 16 if names_a_group(name) else 1

    def _choose_branches(self, sought: set[str]) -> None:
        """Where the first values leave out the kernel, or something that it needs, try the source's other branches."""
        flags = [(name, 1) for name in self._undefined if name in self.outline.tested and name not in self.numbers]
        others = [(name, value) for name in self.numbers for value in self.choices(name)[:4]]
        missed = {error.missing_name for error in self.parsed().errors} & sought
        deciding = self.outline.conditions_around({*missed, self._wanted or "", "error"})
        singles = [(name, value) for name, value in (*flags, *others) if name in deciding]
        for changes in map(dict, [*zip(singles), *itertools.combinations(singles, 2)][:_MOST_ATTEMPTS]):
            if any(lacks := self._lacks({}, sought)) and self._lacks(changes, sought) < lacks:
                self.texts |= {name: "1" for name in changes if name not in self.numbers}
                self.numbers |= {name: value for name, value in changes.items() if name in self.numbers}

    def _lacks(self, changes: Mapping[str, int], sought: set[str]) -> tuple[bool, int]:
        parsed = self.parsed(changes)
        missed = {error.missing_name for error in parsed.errors} & sought
        is_absent = self._wanted in self.outline.kernels and self._wanted not in kernels_in(parsed)
        return is_absent, len(parsed.source.errors) + len(missed)

    def _learn_from_errors(self) -> bool:
        """A name that the parser misses must come from outside. Returns whether there was a new one."""
        missed = {error.missing_name: error for error in self.parsed().errors}
        unknown = [n for n in self.outline.names if self._may_be_given(n)]
        pasted = missed.keys() - set(self.outline.names) if self.outline.pastes_tokens else set()
        after = {
            name: set(self.outline.following(name))
            for name in unknown
            if name in missed or any(word.endswith(name) for word in pasted if name.isupper())
        }
        types = [n for n in after if n in missed and (missed[n].is_of_type or any(map(str.isidentifier, after[n])))]
        numbers = [name for name, words in after.items() if name not in missed or not words & _NEVER_AFTER_A_NUMBER]
        # Types first, since a variable of an unknown type is missed too.
        self.texts |= {name: self._type_for(name) for name in types}
        self.numbers |= {} if types else {name: self._first_value(name) for name in numbers}
        return bool(types or numbers)

    def _may_be_given(self, name: str) -> bool:
        return not (name in self.texts or name in self.numbers or name.startswith(_COMPILERS_OWN) or name in self._cpp)

    @functools.cached_property
    def _cpp(self) -> set[str]:
        """The names that the parser misses only because they belong to C++ which it cannot read."""
        if self.source.language != "cuda":
            return set()
        texts, code = (
            self.source.files.values(),
            " ".join(" ".join(x.words) for x in self.outline.lines if not x.directive),
        )
        given = {name for kernel in self.outline.kernels for _, name, _ in template_head(texts, kernel)}
        found = (name for names in _IN_CPP.findall(code) for name in names)
        return {*found, *self.source.template_parameters, *_CPP_WORDS} - given

    def _type_for(self, name: str) -> str:
        """float, unless the source uses it as only a whole number can be used."""
        return min(("float", "int"), key=lambda held: sum(not e.missing_name for e in self.parsed({name: held}).errors))
