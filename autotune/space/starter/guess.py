"""Settle a kernel's launch and sizes, by running it on symbols with more known each time."""

from collections.abc import Mapping

from autotune.source.expressions import Setting
from autotune.source.footprint import GROUP_IDS, LOCAL_IDS, Footprint, variables_behind
from autotune.source.kernels import KernelDefinition
from autotune.source.polynomials import ONE, Polynomial, of
from autotune.source.ranges import greatest_name
from autotune.space.starter.geometry import (
    GROUP_COUNTS,
    LOCAL_SIZES,
    AxisFinder,
    LaunchAxis,
    implied_local_size,
    required_local_size,
)
from autotune.space.starter.macros import Macros
from autotune.space.starter.names import names_a_count, names_a_group, names_an_axis, names_few, names_tuning
from autotune.space.starter.scalars import USUAL, Scalars, roles
from autotune.space.starter.sizing import Sizing, repaired
from autotune.space.starter.switches import vector_widths

_USUAL_LOCAL = 64, 16, 4  # by the number of dimensions
_NEW_EXTENTS = ("n",), ("width", "height"), ("width", "height", "depth")
_LARGEST_EXTENT, _LARGEST_IMAGE = 2**20, 1024
_OTHER_VALUES = 1, 2, 4, 8, 16, 32, 64, 256


class Guess:
    def __init__(self, kernel: KernelDefinition, macros: Macros) -> None:
        self.kernel, self.macros = kernel, macros
        self.scalars = Scalars(kernel, [*macros.numbers, *macros.texts, *macros.outline.defaults])
        self.widths = vector_widths(kernel, macros)
        self.added: list[str] = []  # names for the work-group's size, where the kernel has none
        self._free = [name for name in macros.numbers if name not in {*macros.outline.defaults, *macros.branching}]
        self._values = dict.fromkeys(self.scalars.whole, USUAL["extent"]) | macros.numbers
        self._values |= dict.fromkeys([*LOCAL_SIZES, *GROUP_COUNTS], 16)
        local = self._local_sizes(self._sketch(list(map(of, LOCAL_SIZES))))
        sketch = self._sketch(local)
        self.tuning = self._tuning_names(sketch, local)
        self._start_with_single_shares(sketch, local)
        self._extents = self._assign_roles(sketch)
        finder = AxisFinder(sketch, self.tuning, self._values)
        self.axes = [finder.find(at, size, self._new_extent) for at, size in enumerate(local)]
        self.sizing = self._fitted(self._limit_indices(sketch))

    def sized(self, values: Mapping[str, int], kernel: KernelDefinition | None = None) -> Sizing:
        axes = [*self.axes, LaunchAxis(ONE), LaunchAxis(ONE)]
        return self._run(
            kernel or self.kernel, values, [a.local for a in axes[:3]], [a.groups(values) for a in axes[:3]]
        )

    def _run(
        self, kernel: KernelDefinition, values: Mapping[str, int], local: list[Polynomial], groups: list[Polynomial]
    ) -> Sizing:
        widths = {buffer: of(macro) / values[macro] for buffer, macro in self.widths.items()}
        return Sizing(
            kernel, Setting(self.scalars.arguments(kernel, widths), self.macros.numbers, values, local, groups)
        )

    def _sketch(self, local: list[Polynomial]) -> Footprint:
        return self._run(self.kernel, self._values, [*local, ONE, ONE][:3], list(map(of, GROUP_COUNTS))).footprint

    def _local_sizes(self, sketch: Footprint) -> list[Polynomial]:
        required = required_local_size(self.kernel, self.macros.numbers, self._values)
        count = max([self.kernel.dimensions, *(at + 1 for at, size in enumerate(required or ()) if size != ONE)])
        sizes = (required or [self._local_size(sketch, at, count) for at in range(count)])[:count]
        for name in (name for size in sizes for name in self._free if size == of(name)):
            self._values[name] = _USUAL_LOCAL[count - 1]
        return sizes

    def _local_size(self, sketch: Footprint, axis: int, count: int) -> Polynomial:
        if size := implied_local_size(sketch, axis, self.macros.numbers, self._values):
            return size
        lengths = {name for size in sketch.local_bytes.values() for name in size.names}
        if named := [name for name in self.macros.numbers if name in lengths and names_a_group(name)]:
            return of(next(filter(names_an_axis[axis], named), named[min(axis, len(named) - 1)]))
        self.added.append(name := self.scalars.new_name(f"GROUP_{'XYZ'[axis]}"))
        self._values[name] = _USUAL_LOCAL[count - 1]
        return of(name)

    def _tuning_names(self, sketch: Footprint, local: list[Polynomial]) -> set[str]:
        """Those whose name or use says that they only divide the work up. `parameters.py` checks each."""
        uses = [*local, *(step for loop in sketch.loops for _, step in loop.strides)]
        for offset in sketch.offsets:
            pairs = (
                (offset.coefficient(group), offset.coefficient(item))
                for group, item in zip(GROUP_IDS, LOCAL_IDS, strict=True)
            )
            uses += [group / item for group, item in pairs if item.is_term and item.names <= group.names]
        used = (
            {name for use in uses for name in use.names} | self.macros.outline.unrolled_only | {*self.widths.values()}
        )
        named = {name for name in self.macros.numbers if names_tuning(name) and not names_few(name)}
        found = {name for name in self.macros.numbers if name in used | named and not names_a_count(name)}
        return found | set(self.added)

    def _start_with_single_shares(self, sketch: Footprint, local: list[Polynomial]) -> None:
        """In `get_group_id(0) * GROUP * TILE`, TILE is one work-item's share, whatever its name suggests."""
        for group, size in zip(GROUP_IDS, local, strict=False):
            spans = (
                span
                for offset in sketch.offsets
                if size.names and size.names < (span := offset.coefficient(group)).names
            )
            shares = {name for span in spans for name in span.names - size.names} - {
                n for other in local for n in other.names
            }
            self._values |= dict.fromkeys(shares & self.tuning & set(self._free), 1)

    def _assign_roles(self, sketch: Footprint) -> list[str]:
        """Returns the names that set the problem's size."""
        found = roles(sketch, [*self.scalars.whole, *(name for name in self._free if name not in self.tuning)])
        for name, role in found.items():
            is_narrow = name in self.scalars.types and self.scalars.types[name].bytes < 4
            found[name] = "short" if role == "extent" and (is_narrow or names_a_count(name)) else role
        self._values |= {name: USUAL[role] for name, role in found.items()}
        return [name for name, role in found.items() if role == "extent"]

    def _new_extent(self, axis: int) -> str:
        """For an axis that nothing limits. A scalar that the kernel ignores is likely to be it."""
        words = {node.name for node in self.kernel.node.walk() if node.kind == "DECL_REF_EXPR"}
        ignored = (
            n for n in self.scalars.whole if n in self.scalars.of_parameter and n not in {*words, *self._extents}
        )
        name = next(ignored, None) or self.scalars.new_name(_NEW_EXTENTS[self.kernel.dimensions - 1][axis])
        self._values[name] = USUAL["extent"]
        self._extents.append(name)
        return name

    def _limit_indices(self, sketch: Footprint) -> list[str]:
        """Give a greatest value to each buffer whose whole numbers lead to addresses or branches."""
        uses = {
            3: [guard for guard in sketch.guards if -guard in sketch.guards],
            63: [touch.offset for touch in sketch.touches],
            15: [guard for loop in sketch.loops for guard in loop.counter.guards[0]],
        }
        holders = [p.name for p in self.kernel.parameters if p.type.target and p.type.target.family != "float"]
        found: dict[str, int] = {}
        for greatest, values in uses.items():
            memories = (
                sketch.loads[variable].memory
                for variable in variables_behind(values, stop="&")
                if variable.kind == "load"
            )
            found |= {greatest_name(m): greatest for m in memories if m.is_buffer and m.name in holders}
        self._values |= dict(sorted(found.items()))
        return sorted(found)

    def _fitted(self, indices: list[str]) -> Sizing:
        has_images = any(parameter.type.family == "image" for parameter in self.kernel.parameters)
        extent = self.sized(self._values).largest_extent(
            self._extents, _LARGEST_IMAGE if has_images else _LARGEST_EXTENT
        )
        values = self._values | dict.fromkeys(self._extents, extent)
        others = [name for name in self.scalars.whole if name not in self._extents]
        options: dict[str, tuple[int, ...]] = dict.fromkeys(others, (*_OTHER_VALUES, 0, extent))
        options |= dict.fromkeys([*self._free, *indices, *self.added, *self._extents], _OTHER_VALUES[::-1])
        return repaired(self.sized(values), options, self.sized)
