"""The text of a starting space."""

from autotune.config import Value
from autotune.rewritten import PARAMETERS_OF, REWRITES
from autotune.source.cuda.files import template_head
from autotune.source.cuda.names import UNSET, unescaped
from autotune.source.syntax import Node
from autotune.space.starter.buffers import BufferLines
from autotune.space.starter.constraints import constraints_on
from autotune.space.starter.geometry import GROUP_COUNTS
from autotune.space.starter.guess import Guess
from autotune.space.starter.local_size import LOCAL_SIZES
from autotune.space.starter.parameters import Offer
from autotune.space.writing import StructTables, toml, toml_table, unused_name

_CLASHING = "guess; small, since with random inputs several work-groups could write to one place"
_FIXED = "guess; these may change the answer. To tune one that does not, list its values under [parameters] instead"


class Draft:
    def __init__(self, guess: Guess) -> None:
        self._guess, self._kernel, self._values = guess, guess.kernel, guess.sizing.values
        self._offer, self._structs = Offer(guess), StructTables()
        self._buffers = BufferLines(guess, self._offer, self._structs)

    def lines(self) -> list[str]:
        """All but the source."""
        parameters, sizes, defines = self._offer.parameters, self._sizes(), self._defines()
        pointers = [p for p in self._kernel.parameters if p.type.target and p.type.target.space != "local"]
        buffers = [self._buffers.line(p) for p in self._kernel.parameters if p in pointers or p.type.family == "image"]
        buffers += self._symbols()
        launch = self._launch()
        tuned = [
            toml_table("parameters", parameters, "guess; each reaches the kernel as -DNAME=value"),
            toml_table(
                "default", {name: self._values[name] for name in parameters}, "the configuration that you use today"
            ),
        ]
        return [
            '# reference = "reference.py:reference"   # without one, the default configuration\'s output is the answer',
            self._rewrites(),
            self._constraints(),
            *([toml_table("sizes", sizes, _CLASHING if self._guess.is_shrunk else "guess")] if sizes else []),
            *(
                tuned
                if parameters
                else ["\n# No macro here is known to keep the answer when it changes, so there are no [parameters]."]
            ),
            *([toml_table("defines", defines, _FIXED)] if defines else []),
            *self._structs.text(),
            "\n[buffers]   # guess: the shapes, from the kernel's indices",
            *buffers,
            *launch,
        ]

    def _rewrites(self) -> str:
        """A rewrite may not share a name with one of the kernel's own parameters."""
        free = [name for name in REWRITES if not self._offer.parameters.keys() & set(PARAMETERS_OF[name])]
        return f"rewrites = {toml(len(free) == len(REWRITES) or free)}   # `check` lists those that apply"

    def _constraints(self) -> str:
        if not (constraints := constraints_on(self._offer.parameters.keys(), self._guess)):
            return 'constraints = []   # such as "TILE % ROWS == 0"'
        return "\n".join(["constraints = [   # guess", *(f"    {toml(text)}," for text in constraints), "]"])

    def _sizes(self) -> dict[str, Value]:
        scalars, others = self._guess.scalars, {*self._guess.macros.numbers, *self._offer.parameters}
        # Reals lie among the inputs' values and differ, so that no threshold, product or difference is idle.
        sizes: dict[str, Value] = dict.fromkeys(scalars.types, 0)
        reals = [name for name, datatype in scalars.types.items() if datatype.family == "float"]
        sizes |= {name: 0.5 + at % 16 / 32 for at, name in enumerate(reals)}
        return sizes | {n: v for n, v in self._values.items() if n not in {*others, *LOCAL_SIZES, *GROUP_COUNTS}}

    def _defines(self) -> dict[str, Value]:
        macros = self._guess.macros
        fixed: dict[str, Value] = {**macros.texts, **{name: self._values[name] for name in macros.numbers}}
        needed = (name for name in fixed if macros.is_guessed(name) or name in self._offer.used)
        return {name: fixed[name] for name in needed if name not in self._offer.parameters}

    def _symbols(self) -> list[str]:
        """The __constant__ variables of a CUDA source that the kernel names, and that the host has to fill."""
        parsed, taken, lines = self._kernel.parsed, [parameter.name for parameter in self._kernel.parameters], []
        named = {node.declared_at for function in self._kernel.functions for node in function.walk()}
        for node in (node for node in parsed.declarations if node.kind == "VAR_DECL" and node.declared_at in named):
            held, shape = node.type, list[int | None]()
            while held.element:
                held, shape = held.element, [*shape, held.length]
            if UNSET in parsed.source.text[node.start :].partition(";")[0]:
                keys = {"type": str(self._structs.element(held, f"{node.name}_type")), "shape": shape or [1]}
                name = unused_name(node.name, taken)
                lines.append(f"{name} = {toml(keys | {'access': 'read', 'symbol': name == node.name or node.name})}")
        return lines

    def _kernel_name(self) -> str:
        """With a template's arguments, which are macros for as long as the source is read."""
        source, known = self._guess.macros.source, {*self._offer.parameters, *self._defines()}
        parameters = template_head(source.files.values(), unescaped(self._kernel.name)) * (source.language == "cuda")
        given = [
            f"{{{name}}}" if name in known else default or ("float" if kind in ("typename", "class") else "1")
            for kind, name, default in parameters
        ]
        return self._kernel.name + f"<{', '.join(given)}>" * bool(given)

    def _launch(self) -> list[str]:
        axes = self._guess.axes
        is_fixed = any(name not in self._offer.parameters for axis in axes for name in axis.local.names)
        return [
            f"\n[[launch]]\nkernel = {toml(self._kernel_name())}",
            f"global = {toml([axis.items(self._values) for axis in axes])}   # guess",
            f"local = {toml([str(axis.local) for axis in axes])}   # guess"
            + ("; not tuned, since the answer may depend on it" if is_fixed else ""),
            f"arguments = {toml(list(map(self._argument, self._kernel.parameters)))}",
        ]

    def _argument(self, parameter: Node) -> str:
        datatype = parameter.type
        if datatype.family == "sampler":
            return "sampler(clamp_to_edge, nearest)"
        if datatype.target and datatype.target.space == "local":
            return f"local({self._buffers.local_bytes(parameter)})"
        if (sizes := self._guess.scalars.of_parameter.get(parameter.name)) is None:
            return parameter.name
        element = self._structs.element(datatype, f"{parameter.name}_type")
        if element and element.struct and len(list(element.struct.values())) != len(sizes):  # it holds a union
            return f"bytes({'00' * element.bytes})"
        return f"{self._buffers.type_name(parameter)}({', '.join(sizes)})"
