"""A space whose parameters include the rewrites that apply to its kernel."""

import itertools
import math
import tempfile
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from autotune.config import Config, Value
from autotune.device import Device
from autotune.errors import InputError
from autotune.rewrites import Choices
from autotune.rewrites.constraints import LaunchRules
from autotune.rewrites.cuda import in_cuda, instantiated
from autotune.rewrites.ir.unit import KernelUnit
from autotune.rewrites.rewriter import Applicable, applicable, as_written, finished, rewritten
from autotune.rewrites.variant import Variant, WrittenLaunch
from autotune.rewritten import PARAMETERS_OF, RewrittenKernel
from autotune.source import SourceError
from autotune.source.cuda.files import plain_name
from autotune.source.cuda.names import escaped, in_cuda_words
from autotune.source.front_end import FrontEnd, Predefined
from autotune.source.kernels import kernels_in
from autotune.source.options import compiler_flags
from autotune.source.syntax import Parsed, deep_trees
from autotune.space.enumeration import Enumeration
from autotune.space.model import LaunchSpec, ScalarSpec, Space
from autotune.space.plan import BufferArgument, LaunchPlan, Plan, ScalarArgument

_KEPT = 256  # rewritten configurations
_PARSING = threading.RLock()  # `deep_trees` changes a limit that all threads share


class Rewriting:
    """The one launch of a space that is rewritten: the largest."""

    def __init__(self, space: Space, device: Device, predefined: Predefined) -> None:
        self._space, self._device, self._predefined = space, device, predefined
        self._is_cuda = space.source.language == "cuda"
        self.default = Enumeration(space, device).default
        plan = space.plan(self.default, device)
        self.table = plan.launches[plan.largest_launch].table
        self._units: dict[object, KernelUnit] = {}
        self._done: dict[object, tuple[RewrittenKernel, Any]] = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_units": {}, "_done": {}}

    def kernel(self, plan: Plan) -> Variant:
        launch = self._launch(plan.config)
        return as_written(self._unit(plan, launch), launch, self._device)

    def _unit(self, plan: Plan, launch: WrittenLaunch) -> KernelUnit:
        names = [one.kernel for one in plan.distinct_launches]
        if (key := (*plan.build_options, *names, launch.has_offset, launch.local_size)) not in self._units:
            parsed = self._parsed(plan)
            names = [escaped(plain_name(name)) for name in names] if self._is_cuda else names
            if not (kernel := kernels_in(parsed).get(name := names.pop(self.table))):
                raise SourceError(parsed.first_error or f"the parser found no kernel named {name}")
            if len(kernel.parameters) != len(launch.scalars):
                raise SourceError("its arguments do not match its parameters")
            self._units[key] = KernelUnit(kernel, names, launch.has_offset, launch.local_size)
        return self._units[key]

    def _parsed(self, plan: Plan) -> Parsed:
        source = self._space.source
        kernels, macros = instantiated(source, plan.kernel_names) if self._is_cuda else (None, {})
        with tempfile.TemporaryDirectory() as folder:
            path = source.write(Path(folder))
            how = [path.parent / name for name in source.include_folders], plan.options, plan.macros | macros
            return FrontEnd(path, *how, self._predefined, source.language, unrolls=True, kernels=kernels).parsed

    def _launch(self, config: Config) -> WrittenLaunch:
        space, spec = self._space, self._space.launches[self.table]
        plans = [one.plan(config, self._device) for one in (space, *space.also)]
        launches = [launch for plan in plans for launch in plan.launches if launch.table == self.table]
        first, steps, scalars = launches[0], [], []
        for axis, extent in enumerate(spec.global_size):
            sizes, varying = (
                {launch.global_size[axis] for launch in launches},
                space.names_behind(extent.names) & space.varies.keys(),
            )
            step = space.varies.get(extent.text, 1) if varying else 0
            steps.append(math.gcd(step, *sizes) if varying or len(sizes) > 1 else 0)
        for at, (given, argument) in enumerate(zip(spec.arguments, first.arguments, strict=True)):
            names = [name for lane in given.lanes for name in lane.names] if isinstance(given, ScalarSpec) else []
            is_fixed = (
                all(x.arguments[at] == argument for x in launches)
                and not space.names_behind(names) & space.varies.keys()
            )
            if not getattr(argument, "symbol", None):  # which no parameter stands for
                scalars.append(argument.data if isinstance(argument, ScalarArgument) and is_fixed else None)
        local_names = (name for size in (*(spec.local_size or ()), spec.auto_local) if size for name in size.names)
        return WrittenLaunch(
            first.global_size, tuple(steps), first.local_size, tuple(scalars),
            overlaps=frozenset(pair for launch in launches for pair in overlapping(launch)),
            has_offset=any(any(launch.offset or ()) for launch in launches),
            tunes_groups=any(len(space.parameters[name]) > 1 for name in space.parameters_behind(local_names)),
        )  # fmt: skip

    def planned(self, plan: Plan, choices: Mapping[str, Choices], config: Config) -> Plan:
        """From the plan as written."""
        settings = {key: int(config[key]) for own in choices.values() for key in own}
        plain = replace(plan, config=config)
        if all(settings[key] == own[key][0] for own in choices.values() for key in own):
            return plain
        with _PARSING, deep_trees():
            if (key := (*plan.build_options, *settings.items(), repr(plan.config))) not in self._done:
                try:
                    kernel = rewritten(self.kernel(plan), choices, settings)
                except SourceError:  # the compiler will say what is wrong with this configuration
                    return plain
                recent = dict(list(self._done.items())[-_KEPT:])
                done = finished(kernel, self.table, compiler_flags(plan.options))
                self._done = recent | {
                    key: in_cuda(*done, plan.distinct_launches[self.table]) if self._is_cuda else done
                }
            result, lines = self._done[key]
        return plain.with_rewritten(result, tuple(at for _, at in lines)) if result.changes else plain


def overlapping(launch: LaunchPlan) -> list[tuple[int, int]]:
    buffers = [
        (at, a.name, a.span or (0, math.inf)) for at, a in enumerate(launch.arguments) if isinstance(a, BufferArgument)
    ]
    pairs = itertools.combinations(buffers, 2)
    return [(i, j) for (i, one, a), (j, two, b) in pairs if one == two and a[0] < b[1] and b[0] < a[1]]


@dataclass(frozen=True, kw_only=True)
class RewrittenSpace(Space):
    plain: Space
    rewriting: Rewriting
    choices: dict[str, Choices] = field(default_factory=dict)  # by rewrite
    launch_with_rewrites: LaunchSpec

    @property
    def written(self) -> Space:
        return self.plain

    @property
    def launched(self) -> tuple[LaunchSpec, ...]:
        table = self.rewriting.table
        return (*self.launches[:table], self.launch_with_rewrites, *self.launches[table + 1 :])

    def plan(self, config: Mapping[str, Value], device: Device) -> Plan:
        own = {name: config[name] for name in self.plain.parameters}
        return self.rewriting.planned(self.plain.plan(own, device), self.choices, dict(config))

    def identity(self, device: Device) -> str:
        return self.plain.identity_with(list(self.parameters), device)


def with_rewrites(space: Space, device: Device, predefined: Predefined) -> Space:
    """With `declined` filled in, and with the parameters of each rewrite that applies."""
    for name in (name for rewrite in space.rewrites for name in PARAMETERS_OF[rewrite] if name in space.parameters):
        fix = "rename it, or list the other rewrites under `rewrites`"
        raise InputError(f"{space.origin}: parameters.{name}: a rewrite has a parameter of this name; {fix}")
    taken = {*space.sizes, *space.defines}
    declined = {
        r: f"the space uses the name {n}; rename that" for r in space.rewrites for n in PARAMETERS_OF[r] if n in taken
    }
    rewriting = Rewriting(space, device, predefined)
    with _PARSING, deep_trees():
        try:
            kernel = rewriting.kernel(space.plan(rewriting.default, device))
        except SourceError as error:
            return replace(space, declined=dict.fromkeys(space.rewrites, f"its source cannot be read ({error})"))
        found = applicable(kernel, [name for name in space.rewrites if name not in declined])
        offered = {name: offer for name, offer in found.items() if isinstance(offer, Applicable)}
        worded = in_cuda_words if space.source.language == "cuda" else str
        reasons = {name: worded(why) for name, why in found.items() if isinstance(why, str)}
        space = replace(space, declined=declined | reasons)
        rules = LaunchRules(kernel, space.launches[rewriting.table], offered, "fold" in space.rewrites)
        return _extended(space, rewriting, offered, rules) if offered else space


def _extended(space: Space, rewriting: Rewriting, offered: Mapping[str, Applicable], rules: LaunchRules) -> Space:
    values = {name: listed for offer in offered.values() for name, listed in offer.choices.items()}
    idle: Config = {name: listed[0] for name, listed in values.items()}

    def extended(plain: Space, **changes: Any) -> RewrittenSpace:
        parts = {part.name: getattr(plain, part.name) for part in fields(Space)} | changes
        parts["parameters"] = plain.parameters | {name: tuple(sorted(listed)) for name, listed in values.items()}
        choices = {name: offer.choices for name, offer in offered.items()}
        return RewrittenSpace(
            **parts, plain=plain, rewriting=rewriting, choices=choices, launch_with_rewrites=rules.launched()
        )

    return extended(
        space,
        default=rewriting.default | idle,
        constraints=(*space.constraints, *rules.constraints()),
        also=tuple(map(extended, space.also)),
    )
