"""C types, as plain data that can be spelled again in generated code."""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from clang.cindex import CursorKind, Type, TypeKind, conf

AddressSpace = Literal["global", "local", "constant", "generic"]
_SPACES: dict[int, AddressSpace] = {1: "global", 2: "local", 3: "constant", 5: "generic"}  # clang's numbers
_QUALIFIERS = re.compile(r"\b(const|volatile|restrict|__global|__local|__constant|__private|__generic)\b\s*")
_FLOATS = {TypeKind.HALF: "half", TypeKind.FLOAT: "float", TypeKind.DOUBLE: "double"}
_INTEGERS = {
    TypeKind.BOOL: "bool", TypeKind.CHAR_S: "char", TypeKind.SCHAR: "char", TypeKind.UCHAR: "uchar",
    TypeKind.SHORT: "short", TypeKind.USHORT: "ushort", TypeKind.INT: "int", TypeKind.UINT: "uint",
    TypeKind.LONG: "long", TypeKind.ULONG: "ulong", TypeKind.LONGLONG: "long", TypeKind.ULONGLONG: "ulong",
    TypeKind.ENUM: "int",
}  # fmt: skip
_IMAGE = re.compile(r"__(read_only|write_only|read_write) image\w+_t")
_ATOMIC_KIND = 177  # CXType_Atomic
_HANDLES = ("event_t", "clk_event_t", "queue_t", "reserve_id_t")

Family = Literal["float", "integer", "pointer", "array", "struct", "image", "sampler", "other"]


class Member(NamedTuple):
    name: str
    offset: int  # in bytes
    type: "DataType"


@dataclass(frozen=True)
class DataType:
    family: Family
    name: str = "void"  # without qualifiers
    bytes: int = 0
    alignment: int = 1
    lanes: int = 1
    space: AddressSpace | None = None  # None for private memory and for values
    volatile: bool = False
    const: bool = False
    target: "DataType | None" = None  # what a pointer points to
    element: "DataType | None" = None  # of an array
    length: int | None = None  # of an array
    fields: tuple[Member, ...] = ()  # of a struct or union
    atomic: bool = False  # as atomic_int, which is otherwise described as an int
    is_nameless: bool = False  # a struct that has no name, or none outside one function

    @property
    def lane_bytes(self) -> int:
        """A 3-vector takes the room of a 4-vector."""
        return self.bytes // (4 if self.lanes == 3 else self.lanes)

    @property
    def lane(self) -> "DataType":
        return replace(self, name=self.name.rstrip("0123456789"), bytes=self.lane_bytes, lanes=1)

    @property
    def decayed(self) -> "DataType":
        """The pointer that an array parameter really is. clang keeps the qualifiers of elements on their array."""
        if not self.element:
            return self
        target = replace(self.element, space=self.space, volatile=self.volatile, const=self.const)
        return DataType("pointer", target.pointer, target=target)

    @property
    def is_number(self) -> bool:
        return self.family in ("float", "integer")

    @property
    def pointer(self) -> str:
        """How to spell a pointer to this. Without a space it is generic if the device has that, or else private."""
        space = [] if self.space in (None, "generic") else [f"__{self.space}"]
        return " ".join([self._spelling, *["const"] * self.const, *["volatile"] * self.volatile, *space, "*"])

    @property
    def _spelling(self) -> str:
        if self.element:
            return f"__typeof__({self.element._spelling}[{self.length or ''}])"
        return "atomic_" * self.atomic + self.name


def datatype_of(clang_type: Any) -> DataType:
    canonical = clang_type.get_canonical()
    if not canonical.spelling:
        return DataType("other")
    kind = _kind(canonical)
    target = datatype_of(canonical.get_pointee()) if kind == TypeKind.POINTER else None
    family, name = _family_and_name(canonical)
    sized = family not in ("other", "array", "image", "sampler")
    return DataType(
        family,
        name,
        bytes=canonical.get_size() if sized else 0,
        alignment=canonical.get_align() if sized else 1,
        lanes=canonical.element_count if kind == TypeKind.EXTVECTOR else 1,
        space=_SPACES.get(canonical.get_address_space()),
        volatile=canonical.is_volatile_qualified(),
        const=canonical.is_const_qualified(),
        target=target,
        element=datatype_of(canonical.element_type) if family == "array" else None,
        length=canonical.element_count if kind == TypeKind.CONSTANTARRAY else None,
        fields=tuple(map(_field, canonical.get_fields())) if kind == TypeKind.RECORD else (),
        atomic=_atomic_value(canonical) is not None,
        is_nameless=kind == TypeKind.RECORD and _is_nameless(canonical),
    )


def _is_nameless(struct: Any) -> bool:
    scope = struct.get_declaration().semantic_parent
    return "(" in struct.spelling or (scope is not None and scope.kind == CursorKind.FUNCTION_DECL)


def _field(cursor: Any) -> Member:
    """A pointer's target is left out, since it may be the struct itself."""
    held = cursor.type.get_canonical()
    while _kind(held) == TypeKind.CONSTANTARRAY:
        held = held.element_type.get_canonical()
    is_pointer = _kind(held) == TypeKind.POINTER
    datatype = DataType("pointer", bytes=cursor.type.get_size()) if is_pointer else datatype_of(cursor.type)
    return Member(cursor.spelling, cursor.get_field_offsetof() // 8, datatype)


def _kind(canonical: Any) -> Any:
    """The bindings lack some kinds, such as OpenCL's images."""
    try:
        return canonical.kind
    except ValueError:
        return TypeKind.UNEXPOSED


def _atomic_value(canonical: Any) -> Any:
    """The type that an atomic one holds. The bindings lack this call."""
    if canonical._kind_id != _ATOMIC_KIND:
        return None
    value_type = conf.lib.clang_Type_getValueType
    value_type.argtypes, value_type.restype, value_type.errcheck = [Type], Type, Type.from_result
    return value_type(canonical).get_canonical()


def _family_and_name(canonical: Any) -> tuple[Family, str]:
    kind = _kind(canonical)
    if (value := _atomic_value(canonical)) is not None:
        return _family_and_name(value)
    if kind == TypeKind.EXTVECTOR:
        family, name = _family_and_name(canonical.element_type)
        return family, f"{name}{canonical.element_count}"
    if kind == TypeKind.POINTER:
        return "pointer", datatype_of(canonical.get_pointee()).pointer
    if kind in _FLOATS:
        return "float", _FLOATS[kind]
    if kind in _INTEGERS:
        return "integer", _INTEGERS[kind]
    if kind == TypeKind.RECORD:
        return "struct", _QUALIFIERS.sub("", canonical.spelling)
    if image := _IMAGE.search(canonical.spelling):
        return "image", image[0]
    if canonical.spelling.endswith("sampler_t"):
        return "sampler", "sampler_t"
    if (name := _QUALIFIERS.sub("", canonical.spelling)) in _HANDLES:
        return "other", name
    return ("array" if kind in (TypeKind.CONSTANTARRAY, TypeKind.INCOMPLETEARRAY) else "other"), "void"
