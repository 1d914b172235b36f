"""Expand a kernel's macros and includes, remembering the line that each token came from."""

import bisect
import io
import itertools
import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pcpp

from autotune.source import Location
from autotune.source.prelude import is_builtin_constant

MacroLookup = Callable[[tuple[str, ...]], Mapping[str, str]]

CONDITIONALS = ("if", "ifdef", "ifndef", "elif")
COMPILER_MACRO = re.compile(r"(_|cl_|CL_|FP_)\w+")
_NUMBER = re.compile(r"\.?\d([eEpP][+-]|[\w.])*")
_INTEGER = re.compile(r"(0[xX][0-9a-fA-F]+|\d+)[uUlL]*")
_LINE_COMMENT = re.compile(r"//(\\\n|.)*")
HAS_INCLUDE = re.compile(r'\b__has_include\s*\(\s*(["<])([^">\n]+)[">]\s*\)')
_OPERAND = re.compile(r"\bdefined\W+\w+|\w+")
FEATURE_TESTS = ("builtin", "feature", "extension", "attribute", "c_attribute", "declspec_attribute")
_FEATURE_TEST = re.compile(r"(__has_\w+?)_OF_(\w+)")  # what such a test expands to here, to be asked of the compiler
_LOOP_WORDS = ("for", "while", "do")
MAX_INCLUDE_DEPTH = 200  # as in clang
UNROLL_HINT = re.compile(r"__attribute__\s*\(\(\s*opencl_unroll_hint\s*(\((?:[^()]|\([^()]*\))*\))?\s*\)\)")


@dataclass(frozen=True)
class Expanded:
    text: str
    token_starts: list[int]
    token_locations: list[Location]
    token_macros: list[Sequence[str]]  # those that each token came from
    errors: list[tuple[Location, str]]
    unroll_hints: dict[int, int]  # by the offset of the loop, for each `#pragma unroll N`

    def location(self, offset: int) -> Location:
        """For code from a macro, this is where the macro is used."""
        return self.token_locations[max(bisect.bisect(self.token_starts, offset) - 1, 0)]

    def words(self, start: int, end: int, kept: Collection[str]) -> list[str]:
        """The tokens between two offsets, with each of the `kept` macros in place of what it expands to."""
        starts, words = [*self.token_starts, len(self.text)], list[str]()
        tokens = range(bisect.bisect_left(starts, start), bisect.bisect_left(starts, end))
        for macro, run in itertools.groupby(
            tokens, lambda at: next((m for m in self.token_macros[at][::-1] if m in kept), None)
        ):
            words += [macro] if macro else [self.text[starts[at] : starts[at + 1]].strip() for at in run]
        return list(filter(None, words))


def expand(
    path: Path, folders: Sequence[Path], macros: Mapping[str, str], compiler_macros: MacroLookup, unrolls: bool = False
) -> Expanded:
    """`unrolls` keeps the source's hints to unroll a loop."""
    preprocessor = _started(path, folders, {"_Pragma(text)": "", **macros}, compiler_macros)
    preprocessor.keeps_unrolling = unrolls
    tokens = preprocessor.all_tokens()
    words = [_spaced(token.value, after.value) for token, after in itertools.pairwise([*tokens, *tokens[:1]])]
    text = UNROLL_HINT.sub(lambda hint: hint[0] if unrolls else " " * len(hint[0]), "".join(words))
    starts = list(itertools.accumulate(map(len, words[:-1]), initial=0))
    locations = [preprocessor.location(token.source, token.lineno) for token in tokens]
    macros_used = [getattr(token, "expanded_from", ()) for token in tokens]
    loops = [(at, start) for at, start, word in zip(locations, starts, words, strict=False) if word in _LOOP_WORDS]
    hints = {
        next((start for at, start in loops if at.file == pragma.file and at.line > pragma.line), -1): factor
        for pragma, factor in preprocessor.unroll_hints
    }
    return Expanded(text, starts, locations, macros_used, preprocessor.errors, hints)


def macro_use(
    path: Path, folders: Sequence[Path], macros: Mapping[str, str], compiler_macros: MacroLookup, names: Collection[str]
) -> tuple[set[str], set[str]]:
    """Of these macros, those whose given value is read, and those that the source undefines or defines anew.

    In a source that cannot be preprocessed, all may be read.
    """
    preprocessor, read = _started(path, folders, macros, compiler_macros), set[str]()
    given = {name: preprocessor.macros[name] for name in names}

    class Watched(pcpp.parser.Macro):  # type: ignore[misc]
        def __getattribute__(self, attribute: str) -> Any:
            if attribute == "value":
                read.add(self.name)
            return super().__getattribute__(attribute)

    for macro in given.values():
        macro.__class__ = Watched
    preprocessor.expands_pragmas = True
    preprocessor.all_tokens()
    if preprocessor.errors:
        return set(names), set()
    return read, {name for name, macro in given.items() if preprocessor.macros.get(name) is not macro}


def _started(
    path: Path, folders: Sequence[Path], macros: Mapping[str, str], compiler_macros: MacroLookup
) -> "_Preprocessor":
    preprocessor = _Preprocessor(path.absolute().parent, compiler_macros)
    for folder in (path.parent, *folders):
        preprocessor.add_path(str(folder.absolute()))
    for name, text in macros.items():
        preprocessor.define(f"{name} {_lexable(text)}")
    preprocessor.parse(_read(path), str(path.absolute()))
    return preprocessor


def _read(path: Path) -> str:
    return _lexable(path.read_text(encoding="utf-8-sig", errors="replace")) + "\n"


def _lexable(text: str) -> str:
    """ASCII, so that clang's byte offsets index it."""
    return text.encode("ascii", "replace").decode()


def _spaced(word: str, after: str) -> str:
    """With N defined as -1, a-N must not become a--1."""
    return word + " " if word + after[:1] in ("--", "++", "&&", "/*", "//") else word


class _Lexer(pcpp.parser.lex.Lexer):  # type: ignore[misc]
    """pcpp's own splits 0.5f, whose f a macro may then replace, and ends a comment at a continued line."""

    def token(self) -> Any:
        token = super().token()
        whole = token and (_NUMBER.match(self.lexdata, token.lexpos) or _LINE_COMMENT.match(self.lexdata, token.lexpos))
        if whole:
            token.value, self.lexpos = whole[0], whole.end()
            self.lineno += whole[0].count("\n")
            if whole.re is _NUMBER:
                token.type = "CPP_INTEGER" if _INTEGER.fullmatch(whole[0]) else "CPP_FLOAT"
        return token


class _Preprocessor(pcpp.Preprocessor):  # type: ignore[misc]
    def __init__(self, folder: Path, compiler_macros: MacroLookup) -> None:
        super().__init__()
        self.lexer.__class__ = _Lexer
        self._folder, self._compiler_macros = folder, compiler_macros
        self._file_names: dict[str, str] = {}
        self.expands_pragmas = self.keeps_unrolling = False
        self.errors: list[tuple[Location, str]] = []
        self.unroll_hints: list[tuple[Location, int]] = []
        self.define("__has_include __has_include")
        for test in FEATURE_TESTS:
            self.define(f"__has_{test}(name) __has_{test}_OF_ ## name")

    def all_tokens(self) -> list[Any]:
        """Up to any directive that pcpp cannot get past."""
        tokens: list[Any] = []
        try:
            tokens.extend(iter(self.token, None))
        except (IndexError, RecursionError):
            directive = self.lastdirective
            self.on_error(directive.source, directive.lineno, f"this #{directive.value} is incomplete or never ends")
        return tokens

    def location(self, file: str, line: int) -> Location:
        if file not in self._file_names:
            self._file_names[file] = Path(os.path.relpath(file or self._folder, self._folder)).as_posix()
        return Location(self._file_names[file], line)

    def on_file_open(self, is_system_include: bool, includepath: str) -> io.StringIO:
        if self.include_depth > MAX_INCLUDE_DEPTH:
            raise RecursionError
        return io.StringIO(_read(Path(includepath)))

    def on_error(self, file: str, line: int, msg: str) -> None:
        self.errors.append((self.location(file, line), msg))

    def on_include_not_found(self, is_malformed: bool, is_system_include: bool, curdir: str, includepath: str) -> None:
        self.on_error(self.lastdirective.source, self.lastdirective.lineno, f"Include file '{includepath}' not found")
        raise pcpp.OutputDirective(pcpp.Action.IgnoreAndRemove)  # left in, it would stop the parser

    def on_directive_handle(self, directive: Any, toks: list[Any], *context: Any) -> Any:
        self.lastdirective = directive
        if directive.value == "pragma" and not toks:
            raise pcpp.OutputDirective(pcpp.Action.IgnoreAndRemove)
        if directive.value in CONDITIONALS:
            self._learn_from_compiler([token.value for token in toks])
        return super().on_directive_handle(directive, toks, *context)

    def on_directive_unknown(self, directive: Any, toks: list[Any], *context: Any) -> bool | None:
        """Keep the pragmas for extensions and packing. Unrolling a traced loop would only slow its build."""
        if directive.value == "error":
            self.on_error(directive.source, directive.lineno, "#error " + "".join(token.value for token in toks))
        if directive.value == "pragma" and toks and toks[0].value in ("unroll", "nounroll"):
            hint = " ".join(filter(str.strip, (token.value for token in self.expand_macros(list(toks)))))
            if factor := re.fullmatch(r"nounroll|unroll \(? ?(\d+) ?\)?", hint):
                self.unroll_hints.append((self.location(directive.source, directive.lineno), int(factor[1] or 1)))
            if self.keeps_unrolling:
                toks[0].value = hint
                for token in toks[1:]:
                    token.value = ""
                return None
        if self.expands_pragmas:
            self.expand_macros(list(toks))
        return None if toks and toks[0].value in ("OPENCL", "pack") else True

    def on_unknown_macro_in_expr(self, ident: str) -> int:
        if test := _FEATURE_TEST.fullmatch(ident):
            question = f"{test[1]}({test[2]})"
            return int(self._compiler_macros((question,)).get(question, "0").rstrip("L"))
        return int(ident == "true")  # a keyword of OpenCL C

    def evalexpr(self, tokens: list[Any]) -> Any:
        """Tests for files and macros are settled before their operands can be expanded."""
        text = "".join(token.value for token in tokens)
        if (settled := HAS_INCLUDE.sub(self._has_include, _OPERAND.sub(self._with_its_tests, text))) != text:
            first, tokens = tokens[0], self.tokenize(settled)
            for token in tokens:
                token.source, token.lineno = first.source, first.lineno
        return super().evalexpr(tokens)

    def _with_its_tests(self, operand: re.Match[str]) -> str:
        """The body of a macro such as `#define FAST defined(X)`."""
        body = self._body(operand[0])
        has_tests = {"defined", "__has_include"} & set(body) and self.macros[operand[0]].arglist is None
        return "".join(body) if has_tests else operand[0]

    def _body(self, name: str) -> list[str]:
        """Looking at it here is no use of the macro, so `macro_use` must not see it."""
        tokens = object.__getattribute__(self.macros[name], "value") if name in self.macros else []
        return [token.value for token in tokens]

    def _has_include(self, test: re.Match[str]) -> str:
        folders = [*self.temp_path[:1], *self.path]
        return str(int(any(Path(folder, test[2]).is_file() for folder in folders)))

    def _learn_from_compiler(self, words: list[str]) -> None:
        """The macros of the compiler that a condition names, itself or through the source's macros."""
        for word in words:  # which grow meanwhile
            words += [inner for inner in self._body(word) if inner not in words]
        unknown = tuple(word for word in dict.fromkeys(words) if word not in self.macros and _is_compilers(word))
        if unknown:
            for name, text in self._compiler_macros(unknown).items():
                self.define(f"{name} {_lexable(text)}")


def _is_compilers(word: str) -> bool:
    is_reserved = COMPILER_MACRO.fullmatch(word) and not word.startswith(("__has_", "__builtin_", "__VA_"))
    return bool(is_reserved) or is_builtin_constant(word)
