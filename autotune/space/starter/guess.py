"""Settle a kernel's launch and sizes, by running it on symbols with more known each time."""

import itertools
from collections.abc import Iterator, Mapping

from autotune.source.expressions import Setting
from autotune.source.footprint import GROUP_IDS, LOCAL_IDS, Footprint, names_in, variables_behind
from autotune.source.kernels import KernelDefinition
from autotune.source.polynomials import ONE, Polynomial, of
from autotune.source.ranges import greatest_name
from autotune.space.starter.geometry import GROUP_COUNTS, AxisFinder
from autotune.space.starter.local_size import LOCAL_SIZES, implied_local_size, required_local_size
from autotune.space.starter.macros import Macros
from autotune.space.starter.names import names_a_count, names_a_group, names_an_axis, names_few, names_tuning
from autotune.space.starter.scalars import USUAL, Scalars, roles
from autotune.space.starter.sizing import Sizing, repaired
from autotune.space.starter.switches import vector_widths

_USUAL_LOCAL = 64, 16, 4  # by the number of dimensions
_NEW_EXTENTS = "width", "height", "depth"
_POWERS = {"extent": 1, "plane": 2}
_LARGEST_EXTENT = 2**20
_LARGEST_SIDE = 1024  # of an image, or of what may be a matrix
_OTHER_VALUES = [1, 2, 4, 8, 16, 32, 64, 256]


class Guess:
    def __init__(self, kernel: KernelDefinition, macros: Macros) -> None:
        self.kernel, self.macros = kernel, macros
        self.scalars = Scalars(kernel, [*macros.numbers, *macros.texts, *macros.outline.defaults])
        self.widths = vector_widths(kernel, macros)
        self.added: list[str] = []  # names for the work-group's size, where the kernel has none
        self.is_shrunk = False  # to one work-group, since several would race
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
        local, groups = [axis.local for axis in self.axes], [axis.groups(values) for axis in self.axes]
        return self._run(kernel or self.kernel, values, local, groups)

    def _run(
        self, kernel: KernelDefinition, values: Mapping[str, int], local: list[Polynomial], groups: list[Polynomial]
    ) -> Sizing:
        widths = {buffer: of(macro) / values[macro] for buffer, macro in self.widths.items()}
        launch = [*local, ONE, ONE][:3], [*groups, ONE, ONE][:3]
        return Sizing(kernel, Setting(self.scalars.arguments(kernel, widths), self.macros.numbers, values, *launch))

    def _sketch(self, local: list[Polynomial]) -> Footprint:
        return self._run(self.kernel, self._values, local, list(map(of, GROUP_COUNTS))).footprint

    def _local_sizes(self, sketch: Footprint) -> list[Polynomial]:
        required = required_local_size(self.kernel, self.macros.numbers, self._values)
        count = max([self.kernel.dimensions, *(at + 1 for at, size in enumerate(required) if size != ONE)])
        sizes = required[:count] or [self._local_size(sketch, axis) for axis in range(count)]
        unset = [name for name in (*self._free, *self.added) if of(name) in sizes]
        self._values |= dict.fromkeys(unset, _USUAL_LOCAL[count - 1])
        return sizes

    def _local_size(self, sketch: Footprint, axis: int) -> Polynomial:
        if size := implied_local_size(sketch, axis, self.macros.numbers):
            return size
        if LOCAL_IDS[axis] not in sketch.variables:  # a group's work-items would all do the same
            return ONE
        idle = self.macros.outline.used(self.kernel.name.__eq__) - self.kernel.macros  # named by another branch only
        for name in (n for n in self._free if n in idle and names_a_group(n) and names_an_axis[axis](n)):
            return of(name)
        self.added.append(self.scalars.new_name(f"GROUP_{'XYZ'[axis]}"))
        return of(self.added[-1])

    def _tuning_names(self, sketch: Footprint, local: list[Polynomial]) -> set[str]:
        """Those whose name or use says that they only divide the work up. `Offer` checks each."""
        steps = names_in(step for loop in sketch.loops for _, step in loop.strides)
        blockings = steps & names_in(
            limit.fixed.positive for limit in sketch.trip_limits
        )  # an inner loop fills the step
        used = {
            *names_in([*local, *_spans(sketch)]),
            *blockings,
            *self.macros.outline.unrolled_only,
            *self.widths.values(),
        }
        named = {name for name in self.macros.numbers if names_tuning(name) and not names_few(name)}
        return {name for name in self.macros.numbers if name in used | named and not names_a_count(name)} | {
            *self.added
        }

    def _start_with_single_shares(self, sketch: Footprint, local: list[Polynomial]) -> None:
        """In `get_group_id(0) * GROUP * TILE`, TILE is one work-item's share, whatever its name suggests."""
        for group, size in zip(GROUP_IDS, local, strict=False):
            strides = (offset.coefficient(group) for offset in sketch.offsets)
            shares = names_in(stride for stride in strides if size.names and size.names < stride.names)
            self._values |= dict.fromkeys((shares - names_in(local)) & self.tuning & set(self._free), 1)

    def _assign_roles(self, sketch: Footprint) -> dict[str, int]:
        """Returns the names that grow with the problem's extent, each with its power of that."""
        found = roles(sketch, [*self.scalars.whole, *(name for name in self._free if name not in self.tuning)])
        for name in (name for name, role in found.items() if role in _POWERS):
            is_narrow = name in self.scalars.types and self.scalars.types[name].bytes < 4
            found[name] = "short" if is_narrow or names_a_count(name) else found[name]
        self._values |= {name: USUAL[role] for name, role in found.items()}
        return {name: _POWERS[role] for name, role in found.items() if role in _POWERS}

    def _new_extent(self, axis: int) -> str:
        """For an axis that nothing limits. A scalar that the kernel ignores is likely to be it."""
        taken = {*self._extents, *(node.name for node in self.kernel.node.walk() if node.kind == "DECL_REF_EXPR")}
        ignored = (name for name in self.scalars.whole if name in self.scalars.of_parameter and name not in taken)
        wanted = "n" if self.kernel.dimensions == 1 else _NEW_EXTENTS[axis]
        name = next(ignored, None) or self.scalars.new_name(wanted)
        self._values[name], self._extents[name] = USUAL["extent"], 1
        return name

    def _limit_indices(self, sketch: Footprint) -> list[str]:
        """Give a greatest value to each buffer whose whole numbers lead to branches, addresses or trip counts."""
        equalities = list({*sketch.guards} & {-guard for guard in sketch.guards})
        holders = [p.name for p in self.kernel.parameters if p.type.target and p.type.target.family != "float"]
        found: dict[str, int] = {}
        for greatest, uses in (
            (3, equalities),
            (63, [touch.offset for touch in sketch.touches]),
            (15, sketch.trip_limits),
        ):
            memories = [sketch.loads[v].memory for v in variables_behind(uses, stop="&") if v.kind == "load"]
            found |= {greatest_name(m): greatest for m in memories if m.is_buffer and m.name in holders}
        self._values |= dict(sorted(found.items()))
        return sorted(found)

    def _fitted(self, indices: list[str]) -> Sizing:
        has_images = any(parameter.type.family == "image" for parameter in self.kernel.parameters)
        first = self.sized(self._values)
        values = first.fitted(self._extents, _LARGEST_EXTENT if first.is_followed and not has_images else _LARGEST_SIDE)
        extent = min((values[name] for name in self._extents), default=1)
        options = {name: [*_OTHER_VALUES, 0, extent] for name in self.scalars.whole if name not in self._extents}
        options |= dict.fromkeys([*self._free, *indices, *self.added, *self._extents], _OTHER_VALUES[::-1])
        unmended = self.sized(values)
        self.is_shrunk = any(groups.names & self._extents.keys() for groups in unmended.clashing)
        return repaired(unmended, options, self.sized)


def _spans(sketch: Footprint) -> Iterator[Polynomial]:
    """How many work-items' places lie between one group and the next."""
    for offset, axis in itertools.product(sketch.offsets, range(3)):
        group, item = offset.coefficient(GROUP_IDS[axis]), offset.coefficient(LOCAL_IDS[axis])
        if item.is_term and item.names <= group.names:
            yield group / item
