"""Images and samplers, under OpenCL's names."""

from dataclasses import dataclass
from typing import Literal

ImageKind = Literal["1d", "1d_buffer", "1d_array", "2d", "2d_array", "3d"]
AXES: dict[ImageKind, int] = {"1d": 1, "2d": 2, "3d": 3, "1d_buffer": 1, "1d_array": 2, "2d_array": 3}

# Each order with its number of channels, and each channel type with the type that stores it. Both are listed as
# cl.h numbers them, from FIRST_ORDER and FIRST_CHANNEL_TYPE.
FIRST_ORDER, FIRST_CHANNEL_TYPE = 0x10B0, 0x10D0
ORDERS = {
    "R": 1, "A": 1, "RG": 2, "RA": 2, "RGB": 3, "RGBA": 4, "BGRA": 4, "ARGB": 4, "INTENSITY": 1, "LUMINANCE": 1,
    "Rx": 1, "RGx": 2, "RGBx": 3, "DEPTH": 1, "DEPTH_STENCIL": 1, "sRGB": 3, "sRGBx": 4, "sRGBA": 4, "sBGRA": 4,
    "ABGR": 4,
}  # fmt: skip
CHANNEL_TYPES = {
    "SNORM_INT8": "int8", "SNORM_INT16": "int16", "UNORM_INT8": "uint8", "UNORM_INT16": "uint16",
    "UNORM_SHORT_565": "uint16", "UNORM_SHORT_555": "uint16", "UNORM_INT_101010": "uint32", "SIGNED_INT8": "int8",
    "SIGNED_INT16": "int16", "SIGNED_INT32": "int32", "UNSIGNED_INT8": "uint8", "UNSIGNED_INT16": "uint16",
    "UNSIGNED_INT32": "uint32", "HALF_FLOAT": "float16", "FLOAT": "float32",
}  # fmt: skip
_PACKED = ("UNORM_SHORT_565", "UNORM_SHORT_555", "UNORM_INT_101010")

FIRST_ADDRESSING, FIRST_FILTER = 0x1130, 0x1140
ADDRESSING = ("none", "clamp_to_edge", "clamp", "repeat", "mirrored_repeat")
FILTERS = ("nearest", "linear")


@dataclass(frozen=True)
class ImageFormat:
    kind: ImageKind
    order: str
    channel_type: str

    @property
    def pixel(self) -> str:
        """The name of the element type that stores one."""
        channels = 1 if self.channel_type in _PACKED else ORDERS[self.order]
        return CHANNEL_TYPES[self.channel_type] + (f"x{channels}" if channels > 1 else "")

    @property
    def codes(self) -> tuple[int, int]:
        return (
            FIRST_ORDER + list(ORDERS).index(self.order),
            FIRST_CHANNEL_TYPE + list(CHANNEL_TYPES).index(self.channel_type),
        )

    @classmethod
    def usual(cls, base: str, lanes: int, axes: int) -> dict[str, str | None]:
        """What a buffer's type and shape imply. Whole numbers are not normalised."""
        return {
            "kind": next((kind for kind, count in AXES.items() if count == axes), None),
            "order": {1: "R", 2: "RG", 4: "RGBA"}.get(lanes),
            "channel_type": {stored: name for name, stored in CHANNEL_TYPES.items()}.get(base),
        }


@dataclass(frozen=True)
class Sampler:
    addressing: str = "clamp"  # OpenCL's default
    filter: str = "nearest"
    normalized: bool = False

    @property
    def codes(self) -> tuple[bool, int, int]:
        return (
            self.normalized,
            FIRST_ADDRESSING + ADDRESSING.index(self.addressing),
            FIRST_FILTER + FILTERS.index(self.filter),
        )

    def __str__(self) -> str:
        return f"sampler({', '.join([self.addressing, self.filter, *['normalized'] * self.normalized])})"
