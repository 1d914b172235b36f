"""Place the regions and access sites of a traced kernel, and generate the functions that they call."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from autotune.source.datatypes import AddressSpace, DataType
from autotune.source.syntax import Node
from autotune.trace.accessors import Accessor, argument_names, parameter_list
from autotune.trace.dataflow import UNTRACKED
from autotune.trace.loops import variables_in
from autotune.trace.sites import KernelMap, Region, Site

KERNEL_KEY = "0u"
_HOISTED = frozenset({"conversions", "special_steps"})  # not counted where they are the same in each iteration
_KEY_MIXER = "0x9E3779B1u"  # odd and large, so that different nests of iterations get different keys


class Probes:
    def __init__(self, kernel: KernelMap) -> None:
        self.kernel = kernel
        self.region: int | None = None
        self.key = KERNEL_KEY  # C code for a number that identifies the calls and loop iterations in progress
        self._accessors: dict[Accessor, str] = {}
        self._typedefs: dict[tuple[str, int], str] = {}
        self._definitions: list[str] = []
        self._functions = 0
        self._loops: dict[int, set[int | None]] = {}  # those that it is in, and what varies in each

    @property
    def current(self) -> Region:
        assert self.region is not None
        return self.kernel.regions[self.region]

    def open_region(self, *, branch: bool) -> str:
        """Start a region, and give the expression that counts a run of it."""
        self.kernel.regions.append(Region(self.region, repeats=self.key != KERNEL_KEY, branch=branch))
        self.region = len(self.kernel.regions) - 1
        return f"_TR_ENTER_{self.region}({self.key})"

    @contextlib.contextmanager
    def inner_region(self, *, branch: bool, key: str | None = None) -> Iterator[str]:
        """The present region goes on afterwards."""
        outer = self.region, self.key
        self.key = key or self.key
        yield self.open_region(branch=branch)
        self.region, self.key = outer

    @contextlib.contextmanager
    def in_loop(self, loop: int, varying: set[int | None]) -> Iterator[None]:
        self._loops[loop] = varying
        yield
        del self._loops[loop]

    def nested_key(self, node: Node) -> str:
        return f"({self.key} * {_KEY_MIXER} + {node.start}u)"

    def count(self, node: Node, counts: Mapping[str, int]) -> None:
        location = node.source.location(node.children[0].end - 1)  # of the operator, in a statement of many lines
        if self._loops and _HOISTED & counts.keys() and not variables_in(node) & [*self._loops.values()][-1]:
            counts = {name: n for name, n in counts.items() if name not in _HOISTED}
        self.current.tally.update({(location, name): n for name, n in counts.items() if n})

    def new_definitions(self) -> str:
        """The functions generated since the last call."""
        code, self._definitions = "".join(["\n", *self._definitions]), []
        return code

    def stand_in(self, struct: DataType) -> DataType:
        """A struct of the same size, which generated functions can name."""
        name = self._typedef(f"struct {{ uchar all[{struct.bytes}]; }}", struct.alignment)
        return replace(struct, name=name, is_nameless=False)

    def less_aligned(self, datatype: DataType, alignment: int) -> DataType:
        """For a member of a packed struct, which an aligned instruction would fail on."""
        return replace(datatype, name=self._typedef(datatype.name, alignment), alignment=alignment)

    def _typedef(self, spelling: str, alignment: int) -> str:
        if (key := (spelling, alignment)) not in self._typedefs:
            self._typedefs[key] = f"_tr_type_{len(self._typedefs)}"
            self._definitions.append(
                f"typedef {spelling} {self._typedefs[key]} __attribute__((aligned({alignment})));\n"
            )
        return self._typedefs[key]

    def call(self, result: str, parameters: Sequence[str], body: Callable[[], str], arguments: Sequence[str]) -> str:
        """A call to a new function, whose parameters are named a0, a1 and so on. Its body may place probes."""
        key = self.key
        self.key = key if key == KERNEL_KEY else "_tr_key"
        statements, self.key = body(), key
        name, self._functions = f"_tr_function_{self._functions}", self._functions + 1
        head = f"_TR_FUNCTION {result} {name}(_tr_state *_tr, uint _tr_key, {parameter_list(parameters)})"
        self._definitions.append(f"{head} {{\n    {statements}\n}}\n")
        return f"{name}(_tr, {key}, {', '.join(arguments)})"

    def access(self, node: Node, accessor: Accessor, origins: Collection[int], arguments: Sequence[str]) -> str:
        """Through a pointer into one of those objects, at least one of which is tracked."""
        by_space: dict[AddressSpace, list[int]] = {}
        for index in sorted(set(origins) - {UNTRACKED}):
            by_space.setdefault(self.kernel.objects[index].space, []).append(index)
        choices = [
            replace(accessor, target=replace(accessor.target, space=space), objects=tuple(objects))
            for space, objects in by_space.items()
        ]
        if len(choices) == 1 and UNTRACKED not in origins:
            return self._site(node, choices[0], arguments)
        self.kernel.chooses_spaces |= accessor.target.space == "generic"
        return self.call(
            accessor.result.name,
            accessor.parameters,
            lambda: self._choice(node, accessor, choices),
            _with_cast(accessor, arguments),
        )

    def _choice(self, node: Node, plain: Accessor, choices: list[Accessor]) -> str:
        """The address tells which memory it is. One that is in no object is taken to be private."""
        arguments, arms = argument_names(plain.parameters), []
        bases = "generic_base" if plain.target.space == "generic" else "base"
        for choice in choices:
            tests = [f"(size_t)({plain.address}) - _tr->{bases}[{at}] < _tr->size[{at}]" for at in choice.objects]
            with self.inner_region(branch=True) as enter:
                access = plain.returning(self._site(node, choice, arguments))
            arms.append(f"if ({' || '.join(tests)}) {{ {enter}; {access} }}")
        return "\n    ".join([*arms, plain.returning(plain.action)])

    def _site(self, node: Node, accessor: Accessor, arguments: Sequence[str]) -> str:
        target, number, code = accessor.target, len(self.kernel.sites), " ".join(node.code.split())
        assert target.space and self.region is not None
        self.current.sites.append(number)
        what = target.space, accessor.operation, accessor.shape, accessor.objects
        loops, variables = tuple(reversed(self._loops)), variables_in(node)
        invariant_in = sum(not variables & varying for varying in self._loops.values())
        self.kernel.sites.append(Site(node.location, code, *what, self.region, target.volatile, loops, invariant_in))
        if accessor not in self._accessors:
            self._accessors[accessor] = f"_tr_access_{len(self._accessors)}"
            self._definitions.append(accessor.definition(self._accessors[accessor]))
        return (
            f"{self._accessors[accessor]}(_tr, {number}, {self.region}, {', '.join(_with_cast(accessor, arguments))})"
        )


def _with_cast(accessor: Accessor, arguments: Sequence[str]) -> list[str]:
    """The pointer may be generic, or be to an enum that the accessor knows as an int."""
    cast = f"({accessor.target.pointer})"
    return [f"{cast}({code})" if at == accessor.pointer else code for at, code in enumerate(arguments)]
