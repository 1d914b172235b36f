"""Rewrite calls: to the source's own functions, and to the built-in ones that touch memory or know the launch."""

import re
from dataclasses import replace

from autotune.source.prelude import BLOCK_ACCESS
from autotune.source.syntax import POINTER_CONVERSIONS, Node
from autotune.trace.accessors import Accessor, argument_names
from autotune.trace.dataflow import Origins, is_tracked
from autotune.trace.operations import builtin_accessor, builtin_counts, whole_access
from autotune.trace.probes import Probes
from autotune.trace.sites import ImageAccess, Operation

NEXT_EPOCH = "_tr->time += 1UL << 32"
_GRID_FUNCTIONS = re.compile(r"get_(group_id|num_groups|global_(id|size|offset|linear_id))")
_BARRIERS = ("barrier", "work_group_barrier")
_TOUCHES_NOTHING = ("prefetch", "printf", "get_fence", *POINTER_CONVERSIONS)
_IMAGE_ACCESS = re.compile(r"(read|write)_image(f|h|i|ui)")


def helper_name(function: Node) -> str:
    """The source may overload a built-in function, which must keep its name."""
    return f"_tr_own_{function.name}"


def image_number(image: Node) -> str:
    """The variable that goes with an image, and holds its place among the kernel's arguments."""
    return f"_tr_image_{image.bare.name}"


class CallRewriter:
    def __init__(self, probes: Probes, origins: Origins) -> None:
        self._probes, self._kernel, self._origins = probes, probes.kernel, origins

    def rewritten(self, call: Node, arguments: list[str], *, is_used: bool) -> str:
        """The arguments are rewritten already."""
        images = [argument for argument in call.children[1:] if argument.type.family == "image"]
        if call.is_defined:
            hidden = ["_tr", self._probes.nested_key(call), *map(image_number, images)]
            return f"{helper_name(call)}({', '.join([*hidden, *arguments])})"
        self._kernel.builtins.add(call.name)
        self._probes.count(call, builtin_counts(call) | {"barriers": call.name in _BARRIERS})
        plain = f"{call.name}({', '.join(arguments)})"
        if _GRID_FUNCTIONS.fullmatch(call.name):
            return f"_tr_{call.name}({', '.join(['_tr', *arguments])})"
        if call.name in _BARRIERS or call.name.startswith("work_group_"):
            return self._synchronising(call, arguments)
        if call.name == "wait_group_events":
            return f"({', '.join(arguments)}, {NEXT_EPOCH}, barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE))"
        if images:
            return self._on_image(call, images[0], plain)
        pointers = [at for at, argument in enumerate(call.children[1:]) if self._is_tracked(argument)]
        if not pointers or call.name in _TOUCHES_NOTHING:
            return plain
        return self._on_memory(call, pointers, arguments, is_used)

    def _is_tracked(self, argument: Node) -> bool:
        return argument.type.family == "pointer" and is_tracked(self._origins.of_pointer(argument))

    def _synchronising(self, call: Node, arguments: list[str]) -> str:
        """No work-item has the result of a work-group function before all have called it."""
        if call.name in _BARRIERS:
            return f"({NEXT_EPOCH}, {call.name}({', '.join(arguments)}))"
        types = [argument.type.name for argument in call.children[1:]]
        body = f"{NEXT_EPOCH}; return {call.name}({', '.join(argument_names(types))});"
        return self._probes.call(call.type.name, types, lambda: body, arguments)  # its arguments are read before

    def _on_memory(self, call: Node, pointers: list[int], arguments: list[str], is_used: bool) -> str:
        if call.name.startswith("async_work_group_") and call.name.endswith(("group_copy", "strided_copy")):
            return self._copy(call, arguments)
        if block := BLOCK_ACCESS.fullmatch(call.name):
            return self._block(call, block["operation"] == "read", arguments)
        if len(pointers) > 1 or not (accessor := builtin_accessor(call, pointers[0])):
            raise call.refusal(f"the tracer cannot follow the memory accesses of {call.name}()")
        self._kernel.reads_atomics |= accessor.operation == "atomic" and (is_used or "compare_exchange" in call.name)
        return self._access(call, call.children[1 + pointers[0]], accessor, *arguments)

    def _access(self, call: Node, pointer: Node, accessor: Accessor, *arguments: str) -> str:
        return self._probes.access(call, accessor, self._origins.of_pointer(pointer), arguments)

    def _element(self, call: Node, pointer: Node, address: str, value: str | None = None) -> str:
        """Load the element at that address, or store the value there."""
        target = pointer.type.target
        assert target
        if target.lanes == 3:  # copies take it for a 4-vector
            target = replace(target, name=f"{target.lane.name}4", lanes=4)
        if value is None:
            return self._access(call, pointer, whole_access("load", target), address)
        return self._access(call, pointer, whole_access("store", target), address, value)

    def _copy(self, call: Node, arguments: list[str]) -> str:
        """The group's work-items take the elements in turn, at once. Waiting for the copy is then a barrier."""
        target, source, *numbers, _ = call.children[1:]
        stride, gathers = " * a3" * (len(numbers) > 1), target.type.target and target.type.target.space == "local"

        def body() -> str:
            self._probes.current.holds_loop = True
            with self._probes.inner_region(branch=False, key="_key") as enter:
                value = self._element(call, source, f"a1 + _at{stride if gathers else ''}")
                store = self._element(call, target, f"a0 + _at{'' if gathers else stride}", value)
            loop = "for (size_t _at = _tr_local_item(); _at < a2; _at += _tr_group_size())"
            return f"uint _key = {self._probes.nested_key(call)}; {loop} {{ ++_key; {enter}; {store}; }}"

        types = [argument.type.name for argument in (target, source, *numbers)]
        copy = self._probes.call("void", types, body, arguments[:-1])
        return f"({copy}, _tr_event({arguments[-1]}))"

    def _block(self, call: Node, reads: bool, arguments: list[str]) -> str:
        """Lane n of a work-item's value lies n sub-groups further on. Each lane counts as one access."""
        pointer, value = call.children[1], call.type if reads else call.children[2].type
        addresses = [f"a0 + get_sub_group_local_id() + {n} * get_max_sub_group_size()" for n in range(value.lanes)]

        def body() -> str:
            if reads:
                return f"return ({value.name})({', '.join(self._element(call, pointer, at) for at in addresses)});"
            lanes = [f"a1.s{n:x}" for n in range(value.lanes)] if value.lanes > 1 else ["a1"]
            return " ".join(f"{self._element(call, pointer, *pair)};" for pair in zip(addresses, lanes, strict=True))

        return self._probes.call(call.type.name, [part.type.name for part in call.children[1:]], body, arguments)

    def _on_image(self, call: Node, image: Node, plain: str) -> str:
        """A function that is called with several images counts each in a region of its own."""
        if not (match := _IMAGE_ACCESS.fullmatch(call.name) or BLOCK_ACCESS.fullmatch(call.name)):
            return plain
        operation: Operation = "load" if match[1] == "read" else "store"
        value = call.type if operation == "load" else call.children[-1].type
        size = value.bytes if match.re is BLOCK_ACCESS else None
        arms = []
        for argument in sorted(self._origins.of_image(image)):
            with self._probes.inner_region(branch=False) as enter:
                self._probes.current.images.append(ImageAccess(call.location, operation, argument, size))
            arms.append(f"{image_number(image)} == {argument} ? {enter} : (void)0")
        return f"({', '.join([*arms, plain])})"
