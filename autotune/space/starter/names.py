"""What programmers usually mean by a name. Each is only a hint, which the kernel's use of the name can overrule."""

import re
from collections.abc import Callable


def _matching(pattern: str) -> Callable[[str], bool]:
    """The pattern sees a name's words in capitals between underscores: blockDimX is _BLOCK_DIM_X_."""
    return lambda name: bool(re.search(pattern, f"_{re.sub(r'(?<=[a-z])(?=[A-Z])', '_', name).upper()}_"))


_GROUP = r"BLOCK|GROUP|WG|LOCAL_?(WORK_?)?(SIZE|DIM|[XYZ]_)|THREADS|TILE|_(TS|TB|BS|LS|LWS)[XYZMNK]?_"
_SHARE = r"WPT|PER_?(THREAD|ITEM|WORK|WI)|COARSE|UNROLL|VEC|_VW"
_SWITCH = r"LOCAL|SHARED|_[LS]MEM|CACHE|PREFETCH|CONSTANT_MEM"

names_a_group = _matching(_GROUP)
names_padding = _matching(r"PAD")
names_a_switch = _matching(r"_(USE|ENABLE|WITH)_")
names_tuning = _matching(f"{_GROUP}|{_SHARE}|{_SWITCH}|PAD")
names_a_count = _matching(r"(BLOCK|GROUP|TILE|VECTOR)S_|_NUM_WG|(BLOCK|GROUP|TILE|WG)_(NUM|COUNT)")
names_an_axis = [_matching(rf"({letter}|_{axis})_$") for axis, letter in enumerate(("X|COLS", "Y|ROWS", "Z"))]
names_few = _matching(r"RADIUS|FILTER|KERNEL_|MASK|WINDOW|_TAPS|HALO|BORDER|DILAT|_ITER|_N?(TIME)?STEPS|PASSES|BITS")
