"""Which combinations of the rewrites' values make a launch, as expressions of a space."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from autotune.rewrites import stage, unroll
from autotune.rewrites.ir import NotApplicableError
from autotune.rewrites.ir.tree import expressions
from autotune.rewrites.rewriter import Applicable, enabled
from autotune.rewrites.variant import AXES, Variant
from autotune.space.expression import Expression
from autotune.space.model import LaunchSpec

_IDLE = {"split": "1", "vector": "1", **{f"coarsen_{axis}": "1" for axis in AXES}}
# Beyond these, registers spill or the compiler takes seconds.
_MOST_COPIES, _MOST_COPIES_IN_A_GROUP = 64, 16384
_MOST_NODES = (
    8000  # of expressions, once copied or unrolled; a loop over a tile has no loads, and may have 4 times that
)
_ROOM_TO_SPARE = 1024  # work-items, with which a work-group smaller than a wave is never wanted


class LaunchRules:
    def __init__(
        self, kernel: Variant, spec: LaunchSpec, offered: Mapping[str, Applicable], may_round_up: bool
    ) -> None:
        self._kernel, self._spec, self._offered = kernel, spec, offered
        self._values = {name: values for offer in offered.values() for name, values in offer.choices.items()}
        self._axes = range(kernel.launch.dimensions)
        own = [f"({size.text})" for size in spec.local_sizes_or(0)] or ["0"] * len(self._axes)
        self._group = [f"group_{AXES[a]}" if "group" in offered else own[a] for a in self._axes]
        self._copies = [self._value(f"coarsen_{AXES[axis]}") for axis in self._axes]
        self._tile = [f"max({size}, 1) * {copies}" for size, copies in zip(self._group, self._copies, strict=True)]
        self._may_round_up = may_round_up and _has_free_items(kernel)

    def _value(self, name: str) -> str:
        return name if name in self._values else _IDLE.get(name, "0")

    def _swapped(self, texts: list[str], axis: int) -> str:
        is_swappable = "swap" in self._offered and axis < 2
        return f"({texts[1 - axis]} if swap else {texts[axis]})" if is_swappable else f"({texts[axis]})"

    def constraints(self) -> list[Expression]:
        moving = [name for name in self._values if name.startswith(("group", "coarsen", "swap", "split", "stage"))]
        stays = " and ".join(f"{name} == {self._values[name][0]}" for name in moving) or "True"
        rules = [(f"({stays}) or ({text})" if "%" in text else text, why) for text, why in self._rules()]
        found = (Expression(text, f"rewrites ({why})") for text, why in rules)
        return [rule for rule in found if rule.names & self._values.keys()]

    def _rules(self) -> Iterator[tuple[str, str]]:
        kernel, value, group = self._kernel, self._value, self._group
        copies, split, stage_depth = " * ".join(self._copies), value("split"), value("stage")
        items, is_plain = " * ".join([*group, split]), f"{copies} * {split} == 1 and {stage_depth} == 0"
        yield from self._dividing()
        yield f"{items} <= device.max_work_group_size", "the work-group must fit the device"
        for axis in self._axes:
            size = f"{group[axis]} * {split}" if axis == 0 else group[axis]
            yield f"{size} <= device.max_work_item_size_{axis}", "the work-group must fit the device"
            yield f"({group[0]} == 0) == ({group[axis]} == 0)", "the runtime chooses every dimension or none"
        needs_group = is_plain if "group" in self._offered else f"{split} == 1 and {stage_depth} == 0"
        yield f"{group[0]} > 0 or {needs_group}", "it needs a known work-group"
        yield f"{split} == 1 or {copies} == 1 and {stage_depth} == 0", "`split` goes with neither `coarsen` nor `stage`"
        yield f"{value('vector')} <= {self._copies[0]}", "a vector is made of the copies in x"
        yield f"{copies} <= {_MOST_COPIES}", "more copies would spill registers"
        whole, unrolled = len(list(expressions(kernel.body))) or 1, unroll.largest_loop(kernel) or 1
        most = f"{max(4, _MOST_NODES // unrolled)} * (4 if {stage_depth} else 1)"
        yield f"{copies} <= {max(2, _MOST_NODES // whole)}", "more would take long to compile"
        yield f"{copies} * {value('unroll')} <= {most}", "more would take long to compile"
        yield f"{stage_depth} == 0 or {value('unroll')} <= {stage_depth}", "the loop over a tile is no longer than that"
        if kernel.device.kind == "gpu" and "group" in self._offered:
            yield f"{copies} * {items} <= {_MOST_COPIES_IN_A_GROUP}", "more copies would spill registers"
            if max(kernel.launch.global_size) >= _ROOM_TO_SPARE or len(self._axes) > 1:
                yield f"{is_plain} or {items} >= min(32, {self._whole()})", "a smaller work-group leaves lanes idle"
        yield from self._needs()

    def _whole(self) -> str:
        return " * ".join(f"({size.text})" for size in self._spec.global_size)

    def _dividing(self) -> Iterator[tuple[str, str]]:
        steps = self._kernel.launch.steps
        extents = [str(step) if step else size.text for step, size in zip(steps, self._spec.global_size, strict=True)]
        for axis in self._axes:
            extent, tile = self._swapped(extents, axis), self._tile[axis]
            is_fixed = self._swapped([str(not step) for step in steps], axis)
            is_folded = "fold == 1" if "fold" in self._offered else "True"
            rounds = f" or {is_fixed} and {is_folded} and {self._group[0]} > 0 and {tile} < 2 * {extent}"
            yield f"{extent} % ({tile}) == 0" + rounds * self._may_round_up, "the launch must be whole work-groups"

    def _needs(self) -> Iterator[tuple[str, str]]:
        for name, offer in self._offered.items():
            is_off = " and ".join(f"{key} == {values[0]}" for key, values in offer.choices.items())
            yield from ((f"{is_off} or {other} == 1", f"`{name}` needs `{other}`") for other in offer.needs)
        if "stage" in self._offered:
            tiles = stage.local_bytes(enabled(self._kernel, self._offered))
            widths = (
                f"{size} * {1 if axis is None else f'({self._swapped(self._tile, axis)} + 4)'}" for axis, size in tiles
            )
            yield f"stage * ({' + '.join(widths)}) <= device.local_mem_size", "the tiles must fit local memory"

    def launched(self) -> LaunchSpec:
        """The launch with the rewrites, for what the search knows of a configuration before it is built."""
        spec, split = self._spec, self._value("split")
        sizes = [size.text for size in spec.global_size]
        local = [f"max({size}, 1)" + f" * {split}" * (axis == 0) for axis, size in enumerate(self._group)]
        items = [f"ceil_div({self._swapped(sizes, a)}, {self._tile[a]}) * {local[a]}" for a in self._axes]
        global_size, local_size = (tuple(Expression(text, spec.where) for text in texts) for texts in (items, local))
        return replace(spec, global_size=global_size, local_size=local_size, auto_local=None)


def _has_free_items(kernel: Variant) -> bool:
    try:
        kernel.require_free_items()
    except NotApplicableError:
        return False
    return True
