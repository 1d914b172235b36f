"""Plain kernels of many kinds, written as a newcomer would, for the search's prior to learn from.

    python benchmarks/plain_kernels.py spaces/          # at sizes for a GPU
    python benchmarks/plain_kernels.py spaces/ --small  # for a CPU

A space is named FAMILY.KERNEL. Kernels of one family look alike, so a score leaves a whole family out of training.
"""

import argparse
import re
from pathlib import Path

import tomlkit

SOURCE = Path(__file__).with_suffix(".cl")
_TYPES = {"float": "float32", "double": "float64", "int": "int32", "uint": "uint32", "uchar": "uint8"}


def spaces(is_small):
    """Each kernel follows a comment with its family, its sizes as large/small, its launch and its buffers' lengths."""
    for text in SOURCE.read_text().split("\n\n")[1:]:
        comment, code = text.split("\n", 1)
        family, sizes, launch, lengths = comment.removeprefix("// ").split("; ")
        name, parameters = re.match(r"__kernel void (\w+)\((.*?)\)", code, re.DOTALL).groups()
        given = {key: int(both.split("/")[-is_small]) for key, both in (size.split("=") for size in sizes.split())}
        lengths, buffers, arguments = iter(lengths.split(", ")), {}, []
        for *words, parameter in (re.findall(r"\w+", part) for part in parameters.split(",")):
            if "__global" in words:
                length, _, highest = next(lengths).partition(" below ")
                access = "read" if "const" in words else "readwrite"
                buffers[parameter] = {"type": _TYPES[words[-1]], "shape": [length], "access": access}
                buffers[parameter] |= {"fill": {"low": 0, "high": given[highest] - 1}} if highest else {}
            arguments.append(parameter if parameter in buffers else f"{_TYPES[words[-1]]}({parameter})")
        items, group = (part.split(" x ") for part in launch.split(" in "))
        table = {"kernel": name, "global": items, "local": list(map(int, group)), "arguments": arguments}
        space = {"source": f"{name}.cl", "rewrites": True, "sizes": given, "buffers": buffers, "launch": [table]}
        yield f"{family}.{name}", code, space


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--small", action="store_true")
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    for name, code, space in spaces(given.small):
        (given.folder / space["source"]).write_text(code + "\n")
        (given.folder / f"{name}.toml").write_text(tomlkit.dumps(space))


if __name__ == "__main__":
    main()
