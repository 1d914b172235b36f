"""Each pointer and image of a kernel, as a buffer of the space."""

from autotune.source.datatypes import DataType
from autotune.source.footprint import variables_behind
from autotune.source.polynomials import ONE, Polynomial, applied, divides, of
from autotune.source.ranges import greatest_name
from autotune.source.syntax import Node
from autotune.space.images import AXES
from autotune.space.starter.guess import Guess
from autotune.space.starter.parameters import Offer
from autotune.space.writing import StructTables, toml

_PIXELS = {"f": "float32x4", "h": "float16x4", "i": "int32x4", "ui": "uint32x4"}  # by the end of read_image's name
_LONG = 80  # characters
_LAYERS = 16  # for an image's axis that the launch lacks


class BufferLines:
    def __init__(self, guess: Guess, offer: Offer, structs: StructTables) -> None:
        self._guess, self._sizing, self._offer, self._structs = guess, guess.sizing, offer, structs

    def line(self, parameter: Node) -> str:
        target, name = parameter.type.target, parameter.name
        keys = self._array(parameter, target) if target else self._image(parameter)
        keys["access"] = self._access(parameter)
        if greatest_name(name) in self._sizing.values and keys["access"] != "write":
            keys["fill"] = {"low": 0, "high": greatest_name(name)}
        return f"{name} = {toml(keys)}" + (f"   # guess: {doubt}" if (doubt := self._doubt(name)) else "")

    def local_bytes(self, parameter: Node) -> str:
        ends = self._sizing.furthest(parameter.name)
        if None in self._sizing.ends[parameter.name] or not ends:
            group = of(2 * max((parameter.type.target or parameter.type).bytes, 4))
            for axis in self._guess.axes:
                group *= axis.local
            ends = [*ends, group]
        return _greatest(ends)

    def type_name(self, parameter: Node) -> str:
        """A macro that gives the type stays a name, so that changing it changes both the kernel and the space."""
        held, texts = self._held(parameter), self._guess.macros.texts
        macro = next((word for word in parameter.words(texts) if texts.get(word) == held.name), None)
        return f"{{{macro}}}" if macro else str(self._structs.element(held, f"{parameter.name}_type") or "float32")

    def _held(self, parameter: Node) -> DataType:
        held = parameter.type.target or parameter.type
        return held.lane if parameter.name in self._guess.widths else held

    def _access(self, parameter: Node) -> str:
        target = parameter.type.target
        pairs = ((form, p) for form in self._offer.forms for p in form.parameters if p.name == parameter.name)
        kinds = {kind for form, same in pairs for kind in form.accesses(same)}
        is_trusted = target and target.const and self._guess.kernel.parsed.errors  # where the uses cannot be read
        return "read" if is_trusted or not kinds else "".join(sorted(kinds))

    def _array(self, parameter: Node, target: DataType) -> dict[str, object]:
        size = self._held(parameter).bytes if target.bytes > 0 else 4
        ends = self._sizing.furthest(parameter.name)
        counts = [self._count(end, size) for end in ends]
        if None in self._sizing.ends[parameter.name] or not ends:
            counts.append(self._largest_count())
        counts = list(dict.fromkeys(map(self._untuned, counts)))
        shape = self._rows(parameter.name, counts[0], size) if len(counts) == 1 else [_greatest(counts)]
        return {"type": self.type_name(parameter), "shape": [int(n) if n.isdecimal() else n for n in shape]}

    def _count(self, end: Polynomial, size: int) -> Polynomial:
        """A kernel that leaves out a border still has whole rows."""
        whole = end.positive if end.positive.value(self._sizing.values) < 2 * end.value(self._sizing.values) else end
        whole = whole if whole.value(self._sizing.values) > 0 else of(size)
        return whole / size if divides(of(size), whole, self._sizing.values) else applied("ceil_div", whole, of(size))

    def _untuned(self, count: Polynomial) -> Polynomial:
        """A shape must not depend on a parameter. A long one is easier to read without the fixed tiles too."""
        names = self._guess.tuning if len(str(count)) > _LONG else self._offer.parameters.keys()
        return count.substituted({name: self._sizing.values[name] for name in names})

    def _largest_count(self) -> Polynomial:
        """For a buffer whose indices cannot be followed."""
        items = ONE
        for axis in self._guess.axes:
            items *= axis.extent if axis.span != ONE else axis.extent * axis.local
        buffers = [p for p in self._guess.kernel.parameters if p.type.target and p.type.target.bytes > 0]
        counts = [self._count(end, self._held(p).bytes) for p in buffers for end in self._sizing.furthest(p.name)]
        return max([items, *counts], key=lambda count: count.value(self._sizing.values))

    def _rows(self, name: str, count: Polynomial, size: int) -> list[str]:
        offsets = (touch.offset for touch in self._sizing.footprint.touches if touch.memory.name == name)
        for length in (offset.coefficient(variable) / size for offset in offsets for variable in offset.variables):
            shape = [count / length, length] if length.is_term else [ONE]
            if all(n.is_term and n.names and n.positive and n.is_whole and n.names <= count.names for n in shape):
                return list(map(str, shape))
        return [str(count)]

    def _image(self, parameter: Node) -> dict[str, object]:
        kind = parameter.type.name.split("image")[1].removesuffix("_t").removesuffix("_depth")
        count = next((count for known, count in AXES.items() if known == kind), 2)
        extents = [str(self._untuned(axis.extent)) for axis in self._guess.axes if axis.extent != ONE]
        call = self._sizing.footprint.image_calls.get(parameter.name, "")
        return {
            "type": _PIXELS.get(call.partition("image")[2], "float32x4"),
            "shape": [*extents, *[_LAYERS] * count][:count][::-1],
            "image": True if kind == f"{count}d" else {"kind": kind},
        }

    def _doubt(self, name: str) -> str:
        footprint = self._sizing.footprint
        writes = [touch.offset for touch in footprint.touches if touch.memory.is_buffer and touch.kind == "write"]
        if any(v.kind == "load" and footprint.loads[v].memory.name == name for v in variables_behind(writes)):
            return "it says where to write; if its values must differ, make them in an `inputs` function"
        return "its indices could not be followed" if None in self._sizing.ends.get(name, ()) else ""


def _greatest(values: list[Polynomial]) -> str:
    distinct = list(dict.fromkeys(values))
    texts = [str(value) for value in distinct if all((value - other).positive or value == other for other in distinct)]
    return texts[0] if len(texts) == 1 else f"max({', '.join(texts)})"
