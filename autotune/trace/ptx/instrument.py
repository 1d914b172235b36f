"""Add the tracer's calls to one kernel's PTX, and map its accesses and straight code to the lines of its source.

The copies that unrolling makes of one access are one site again, so a long unrolled loop costs no more than a loop.
"""

import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from autotune.source import Location, SourceError
from autotune.source.cuda.ptx import Instruction, Ptx, PtxFunction, PtxVariable, demangled
from autotune.space.plan import BufferArgument, LaunchPlan, NullArgument
from autotune.trace.ptx.accesses import REGISTERS, SPACES, PtxAccess, call
from autotune.trace.ptx.blocks import Placed, block_tally
from autotune.trace.ptx.flow import FunctionBody
from autotune.trace.ptx.origins import UNKNOWN, PointerOrigins
from autotune.trace.sites import AccessShape, Blind, KernelMap, MemoryObject, Region, Site, Span

Locate = Callable[[str, int], tuple[Location, str] | None]  # from a file and line to the user's, with its text

_COUNTS = "/*counts*/"  # marks a line that a trace of the whole launch does without
_MOST_OBJECTS = 63
_UNSEEN_LOADS = re.compile(r"cp\.async\.c[ag]|ldmatrix|wmma\.load|tex\b|tld4|suld")
_UNSEEN_ARITHMETIC = ("mma", "wmma")
_UNTRACEABLE = re.compile(
    r"wmma\.store|stmatrix|sust|sured|cp\.(reduce\.)?async\.bulk|multimem|wgmma|tcgen05|brx|mapa|(st|red)\.async"
    r"|barrier\.cluster|.*%n?cluster|.*%envreg|call.*\b(malloc|free)\b", re.DOTALL,
)  # fmt: skip
_WARP_FUNCTIONS = ("shfl", "vote", "match", "redux", "mma", "wmma", "ldmatrix")
_BLOCK_REGISTER = re.compile(r"%(n?)ctaid\.([xyz])")
_LAUNCH_BOUNDS = re.compile(r"\.(maxntid|reqntid|minnctapersm|maxnreg)[\d\s,]+")  # the calls need other registers


@dataclass(frozen=True)
class Instrumented:
    header: str
    code: str
    symbol: str  # of the kernel
    map: KernelMap
    location: Location

    def ptx(self, runtime: str, counts: bool) -> str:
        code = self.code if counts else re.sub(rf"{re.escape(_COUNTS)}.*", "", self.code)
        return "\n".join([self.header, runtime, code])


def instrument(ptx: Ptx, symbol: str, launch: LaunchPlan, locate: Locate) -> Instrumented:
    """Other kernels are dropped, with the functions that only they call."""
    instrumenter, text, position, pieces = _Instrumenter(ptx, symbol, launch, locate), ptx.text, 0, []
    for function in ptx.functions.values():
        is_used = function in instrumenter.functions
        pieces += [text[position : function.start], instrumenter.function(function) if is_used else ""]
        position = function.end
    header, size, code = re.split(r"(\.address_size \d+)", "".join([*pieces, text[position:]]), maxsplit=1)
    code = re.sub(r"^(?=\.(const|global) )", ".visible ", code, flags=re.MULTILINE)  # so that a symbol can be filled
    return Instrumented(header + size, code, symbol, instrumenter.map, instrumenter.start)


class _Instrumenter:
    def __init__(self, ptx: Ptx, symbol: str, launch: LaunchPlan, locate: Locate) -> None:
        self._ptx, self._locate, self.functions = ptx, locate, ptx.reachable(symbol)
        self.map = KernelMap(builtins={"get_local_id"}, is_compiled=True)
        self._roots: dict[str, int] = {}
        self._sites: dict[object, int] = {}
        self._texts: dict[Location, str] = {}
        self._labels, self._variables = itertools.count(), ptx.variables_of(symbol)
        for at, (name, argument) in enumerate(zip(self.functions[0].parameters, launch.passed, strict=True)):
            if isinstance(argument, BufferArgument | NullArgument):
                self._add_object(name, MemoryObject(getattr(argument, "name", "a null pointer"), "global", at))
        for variable in self._variables:
            self._add_object(variable.name, _variable_object(variable, launch))
        self.start = Location("", 0)
        self.start = next((at for _, at, _ in self._placed(self.functions[0]) if at.line), self.start)

    def _add_object(self, name: str, memory: MemoryObject) -> None:
        if len(self.map.objects) == _MOST_OBJECTS:
            raise SourceError(f"the tracer follows at most {_MOST_OBJECTS} buffers and arrays in a CUDA kernel")
        self._roots[name] = len(self.map.objects)
        self.map.objects.append(memory)

    def _placed(self, function: PtxFunction) -> Iterator[tuple[Instruction, Location, str]]:
        """Each with its line and its column. Code from a library's header counts where the user calls it."""
        at, column = self.start, ""
        for instruction in function.instructions:
            if not instruction.text.startswith(".loc") or instruction.text.startswith(".local"):
                yield instruction, at, column
                continue
            file, line, place = re.findall(r"\d+", instruction.text)[:3]
            if int(line) and (found := self._locate(self._ptx.files.get(int(file), ""), int(line))):
                at, column, self._texts[found[0]] = found[0], place, found[1]

    def function(self, function: PtxFunction) -> str:
        placed, origins = list(self._placed(function)), PointerOrigins(function, self._roots)
        body = FunctionBody(function, placed, origins)
        lines = [REGISTERS, *self._prologue(function)]
        for block in body.blocks():
            lines += self._block(body, block)
        head = _LAUNCH_BOUNDS.sub("", function.head)
        if function.is_kernel:
            own = ".param .u64 _tr_setup_at, .param .u64 _tr_log_at"
            head = re.sub(r"\(", f"({own}," if function.parameters else f"({own}", head, count=1)
        return "\n".join([head + "{", *lines, "}"])

    def _prologue(self, function: PtxFunction) -> Iterator[str]:
        """A function's own variables are declared first, so that they can be registered."""
        declared = [one.text for one in function.instructions if one.text.startswith((".shared", ".const", ".global"))]
        yield from declared
        if function.is_kernel:
            yield "ld.param.u64 %_tr_address, [_tr_setup_at]; ld.param.u64 %_tr_result, [_tr_log_at];"
            yield call("_tr_start", "%_tr_address", "%_tr_result")
        for name in (name for name in function.parameters if name in self._roots):
            yield f"ld.param.u64 %_tr_address, [{name}]; {call('_tr_register', self._roots[name], '%_tr_address', 0)}"
        for variable in (variable for variable in self._variables if variable.name in function.words):
            yield f"cvta.{variable.space}.u64 %_tr_address, {variable.name};"
            yield call("_tr_register", self._roots[variable.name], "%_tr_address", variable.bytes)

    def _block(self, body: FunctionBody, block: range) -> Iterator[str]:
        placed: list[Placed] = [(one, at) for one, at, _ in body.placed[block.start : block.stop]]
        repeats, turns_to = body.repeats(block.start), body.turns_to(block.stop - 1)
        region = Region(None, repeats, repeats, block_tally(placed, turns_to == block.start))
        region.tally.update([(placed[-1][1], "loop_turns")] * (turns_to is not None))
        lines = [line for at in block for line in self._instruction(body, at, block, region)]
        if region.tally:
            lines.insert(bool(placed[0][0].label), _COUNTS + call("_tr_enter", len(self.map.regions)))
            self.map.regions.append(region)
        return iter(lines)

    def _instruction(self, body: FunctionBody, position: int, block: range, region: Region) -> Iterator[str]:
        instruction, at, _ = body.placed[position]
        name, text = instruction.name, instruction.text
        self._note(instruction, at)
        if text.startswith((".shared", ".const", ".global")):
            return
        if (access := PtxAccess.of(instruction)) and self._is_logged(access, at, region):
            yield from self._access(body, position, block, access)
            return
        if register := _BLOCK_REGISTER.search(text):
            yield call("_tr_blocks" if register[1] else "_tr_block", "xyz".index(register[2]), returns=True)
            yield "cvt.u32.u64 %_tr_narrow, %_tr_result;"
            text = text.replace(register[0], "%_tr_narrow")
        if name == "exit" or (name == "ret" and body.function.is_kernel):
            yield _COUNTS + call("_tr_finish", guard=instruction.guard)
        yield text
        if name in ("bar", "barrier") and "warp" not in instruction.opcode:
            region.tally[at, "barriers"] += 1
            yield _COUNTS + call("_tr_barrier", guard=instruction.guard)

    def _note(self, instruction: Instruction, at: Location) -> None:
        name, spelt, kernel = instruction.name, instruction.text.removeprefix(instruction.guard).lstrip(), self.map
        if _UNTRACEABLE.match(spelt) or (name == "call" and re.search(r"\bprototype_\d", spelt)):
            raise SourceError(f"{at}: the tracer cannot follow the instruction {' '.join(spelt.split())[:60]}")
        kernel.blind |= {(at, Blind.LOADS)} if _UNSEEN_LOADS.match(spelt) else set()
        kernel.blind |= {(at, Blind.ARITHMETIC)} if name in _UNSEEN_ARITHMETIC else set()
        kernel.shuffles_in_assembly |= name in _WARP_FUNCTIONS or "warp" in instruction.opcode
        is_partial = name in ("bar", "barrier") and len(instruction.operands) > 1 and "red" not in instruction.opcode
        kernel.builtins |= {"mem_fence"} if name in ("membar", "fence", "mbarrier") or is_partial else set()

    def _is_logged(self, access: PtxAccess, at: Location, region: Region) -> bool:
        """A thread's own memory is only counted. A constant at a fixed place becomes an instruction's operand."""
        if access.space == "local":
            region.tally[at, "indexed_private_accesses"] += 1
        elif access.space == "const" and access.base in self._roots:
            region.tally[at, "constant_load_bytes"] += access.bytes
        else:
            return True
        return False

    def _access(self, body: FunctionBody, position: int, block: range, access: PtxAccess) -> Iterator[str]:
        instruction, done = access.instruction, f"$_tr_done{next(self._labels)}"
        self.map.reads_atomics |= instruction.name == "atom" and body.is_used(instruction)
        if guard := instruction.guard:
            yield f"@{guard[2:] if '!' in guard else '!' + guard[1:]} bra {done};"
        yield from access.generic_address(body.is_narrow(access.base))
        yield "mov.u64 %_tr_result, 1;"
        for space in [access.space] if access.space else ["global", "shared", "const"]:
            if not (objects := self._objects(space, body.origins.of(access.base), is_sure=bool(access.space))):
                continue
            asking, other = self._asking(body, position, block, access, objects), f"$_tr_other{next(self._labels)}"
            test = f"isspacep.{space} %_tr_here, %_tr_address; @!%_tr_here bra {other};"
            yield from [asking] if access.space else [test, asking, f"{other}:"]
        yield from (_COUNTS + line for line in access.logged_value()) if access.has_value else ()
        yield f"setp.ne.u64 %_tr_go, %_tr_result, 0; @%_tr_go {instruction.text.removeprefix(guard)}"
        yield from [f"{done}:"] * bool(guard)

    def _objects(self, space: str, origins: set[int], is_sure: bool) -> tuple[int, ...]:
        there = [number for number, memory in enumerate(self.map.objects) if memory.space == SPACES[space]]
        known = [number for number in there if number in origins]
        return tuple(known or (there if is_sure or UNKNOWN in origins or not origins else ()))

    def _asking(
        self, body: FunctionBody, position: int, block: range, access: PtxAccess, objects: tuple[int, ...]
    ) -> str:
        _, at, column = body.placed[position]
        if (key := (at, column, access.instruction.opcode, objects)) not in self._sites:
            self._sites[key] = len(self.map.sites)
            self._add_site(at, access, objects)
        site = self.map.sites[number := self._sites[key]]
        if site.space == "local" and not site.has_neighbours and body.has_neighbour(access, block):
            self.map.sites[number] = replace(site, has_neighbours=True)
        may_wait = site.space == "global" and site.reads and (site.atomic or site.volatile) and body.repeats(position)
        self.map.waits += [at] * may_wait
        about = number | site.region << 16 | access.bytes << 32 | site.shape.value_words << 40
        about |= site.reads << 44 | site.writes << 45 | may_wait * len(self.map.waits) << 48
        return call("_tr_access", about, sum(1 << number for number in objects), "%_tr_address", returns=True)

    def _add_site(self, at: Location, access: PtxAccess, objects: tuple[int, ...]) -> None:
        shape = AccessShape((Span(0, access.bytes),), access.bytes, access.bytes * access.has_value)
        space, code, region = (
            self.map.objects[objects[0]].space,
            self._texts.get(at, "an access"),
            len(self.map.regions),
        )
        self.map.regions.append(Region(None, repeats=True, branch=True, sites=[len(self.map.sites)]))
        self.map.sites.append(Site(at, code, space, access.operation, shape, objects, region, access.is_volatile))


def _variable_object(variable: PtxVariable, launch: LaunchPlan) -> MemoryObject:
    """The assembler knows where an array in shared memory lies, and so how wide an access to it may be."""
    dynamic = (at for at, argument in enumerate(launch.arguments) if getattr(argument, "is_dynamic", False))
    argument = None if variable.bytes else next(dynamic, None)
    return MemoryObject(demangled(variable.name), SPACES[variable.space], argument, alignment=16)
