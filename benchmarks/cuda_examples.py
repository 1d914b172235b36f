"""Spaces for the CUDA kernels of Kernel Tuner's examples and of the benchmark hub, whose sources are used unedited.

Sizes and values are those of each kernel's own script. A parameter that changes the answer, such as a filter's size,
has one value. `folder` holds checkouts named kernel_tuner and benchmark_hub.
"""

import ast
import functools
import json
import tempfile
from pathlib import Path

import numpy as np

import autotune
from autotune.formats import load_any_space

EXAMPLES, HUB = "kernel_tuner/examples/cuda", "benchmark_hub/kernels"
RETIRED = "benchmark_hub/currently_unused/kernels"
X, Y = "block_size_x", "block_size_y"
TILED = [f"{X} * tile_size_x", f"{Y} * tile_size_y"]
WARPS, FLAG = range(32, 1025, 32), (0, 1)


def example_space(name, folder):
    if name == "hub_convolution":
        return _from_t1(Path(folder, HUB, "convolution_milo.json").resolve(), unused="use_shmem")
    keys = SPACES[name]()
    keys["source"] = Path(folder, keys["source"]).resolve()
    if keys["source"].suffix == ".py":
        keys["code"] = _inline_kernel(keys.pop("source"))
    elif keys["source"].is_dir():  # its script joins these files
        parts = [keys["source"] / "common.opencl", *sorted(keys["source"].glob("xgemm_part*.opencl"))]
        keys["code"] = '#include "cl_to_cuda.h"\n' + "".join(part.read_text() for part in parts)
        keys["options"] = [f"-I{keys.pop('source')}"]
    return autotune.define_space(name, language="cuda", **keys)


def _from_t1(path, unused):
    """A parameter that the source never reads is refused, so it gets one value."""
    document, copy = json.loads(path.read_text()), Path(tempfile.mkdtemp(), path.name)
    document["KernelSpecification"]["KernelFile"] = str(path.with_name(document["KernelSpecification"]["KernelFile"]))
    for parameter in document["ConfigurationSpace"]["TuningParameters"]:
        parameter |= {"Values": "[1]", "Default": 1} if parameter["Name"] == unused else {}
    copy.write_text(json.dumps(document))
    return load_any_space(copy)


def _inline_kernel(script):
    texts = (node.value for node in ast.walk(ast.parse(script.read_text())) if isinstance(node, ast.Constant))
    return next(text for text in texts if "__global__" in str(text))


def powers(low, high):
    return [low << n for n in range((high // low).bit_length())]


def buffer(access, count, element="float32", **keys):
    return {"type": element, "shape": [count], "access": access, **keys}


read, written = functools.partial(buffer, "read"), functools.partial(buffer, "write")


def launch(kernel, arguments, problem, per_block=(X, Y), block=(X, Y)):
    """Kernel Tuner's way to size a grid."""
    axes = list(zip(problem, per_block, block, strict=False))
    whole = [f"ceil_div({extent}, {share}) * {threads}" for extent, share, threads in axes]
    return {"kernel": kernel, "arguments": arguments.split(), "global": whole, "local": [*block[: len(axes)]]}


def same_total(outputs, expected):
    """For one partial sum from each block."""
    return all(np.isclose(outputs[name].sum(dtype=float), expected[name].sum(dtype=float), 1e-4) for name in expected)


def vector_add(n=10_000_000):
    return {
        "source": f"{EXAMPLES}/vector_add.py",
        "parameters": {X: range(128, 1025, 64)},
        "buffers": {"c": written(n), "a": read(n), "b": read(n)},
        "launch": launch("vector_add", f"c a b int32({n})", [n]),
        "reference": lambda a, b: {"c": a + b},
    }


def accuracy(n=100_000_000):
    return {
        "source": f"{EXAMPLES}/accuracy.py",
        "parameters": {X: powers(32, 1024)},
        "buffers": {"a": read(n, "half"), "b": read(n, "half"), "c": written(n, "half")},
        "launch": launch("vector_add<half>", f"int32({n}) a b c", [n]),
    }


def convolution(source=f"{EXAMPLES}/convolution.cu", side=17, widths=range(16, 129, 16), constraints=()):
    weights = np.random.default_rng(0).random(side**2, np.float32)
    tiles = {"tile_size_x": range(1, 9), "tile_size_y": range(1, 9)}
    return {
        "source": source,
        "parameters": {X: widths, Y: powers(1, 32), **tiles, "use_padding": FLAG, "read_only": FLAG},
        "default": {X: 16, Y: 16},
        "defines": {"filter_height": side, "filter_width": side},
        "constraints": constraints or [f"use_padding == 0 or {X} % 32 != 0"],
        "buffers": {
            "output": written(4096**2),
            "input": read((4095 + side) ** 2),
            "d_filter": read(side**2, fill=weights, symbol=True),
        },
        "launch": launch("convolution_kernel", "output input d_filter", [4096, 4096], TILED),
    }


def retired_convolution():
    widths, limits = [*powers(1, 32), 48, 64, 96, 112, 128], [f"{X} * {Y} >= 64", "tile_size_x * tile_size_y < 30"]
    return convolution(f"{RETIRED}/convolution.cu", 15, widths, limits)


def matmul(n=4096):
    return {
        "source": f"{EXAMPLES}/matmul.cu",
        "parameters": {X: powers(16, 64), Y: powers(1, 32), "tile_size_x": powers(1, 8), "tile_size_y": powers(1, 8)},
        "constraints": [f"{X} == {Y} * tile_size_y"],
        "buffers": {"C": written(n * n), "A": read(n * n), "B": read(n * n)},
        "launch": launch("matmul_kernel", "C A B", [n, n], TILED),
        "reference": lambda A, B: {"C": (A.reshape(n, n) @ B.reshape(n, n)).ravel()},
    }


def stencil():
    return {
        "source": f"{EXAMPLES}/stencil.cu",
        "parameters": {X: WARPS[:8], Y: powers(1, 32)},
        "buffers": {"x_new": written(4096 * 2048), "x_old": read(4096 * 2048)},
        "launch": launch("stencil_kernel", "x_new x_old", [4096, 2048]),
    }


def spmv(height=128 * 1024, width=64 * 1024):
    count = height * width // 1000
    starts = np.int32([0, *np.sort(np.random.default_rng(0).integers(count, size=height - 1)), count])
    columns = read(count, "int32", fill={"low": 0, "high": width - 1})
    return {
        "source": f"{EXAMPLES}/spmv.cu",
        "parameters": {X: WARPS, "threads_per_row": [1, 32], "read_only": FLAG},
        "buffers": {"y": written(height), "rows": starts, "cols": columns, "values": read(count), "x": read(width)},
        "launch": launch("spmv_kernel", f"y rows cols values x int32({height})", [height], [f"{X} // threads_per_row"]),
    }


def reduction(n=800_000_000):
    steps = {"loop_unroll_factor_0": [0, 1, 8, 16, 32, 64], "use_shuffle": FLAG}
    return {
        "source": f"{EXAMPLES}/reduction.cu",
        "parameters": {X: powers(32, 1024), "vector": [1, 2, 4], "num_blocks": powers(32, 32768), **steps},
        "default": {X: 256, "num_blocks": 1024},
        "buffers": {"sums": written(32768, fill=0), "x": read(n)},
        "launch": launch("sum_floats", f"sums x int32({n})", ["num_blocks"], [1]),
        "verify": same_total,
    }


def expdist(n=2000):
    tiles = {"tile_size_x": powers(1, 8), "tile_size_y": powers(1, 8), "use_shared_mem": FLAG}
    inputs = {name: read(6000, "double") for name in ("A", "B", "scale_A", "scale_B")}
    return {
        "source": f"{EXAMPLES}/expdist.cu",
        "parameters": {X: powers(32, 512), Y: powers(1, 32), **tiles},
        "buffers": inputs | {"cost": written(63 * n, "double", fill=0)},
        "launch": launch("ExpDist", f"A B int32({n}) int32({n}) scale_A scale_B cost", [n, n], TILED),
        "verify": same_total,
    }


def cross_term(n=2000):
    return {
        "source": f"{EXAMPLES}/expdist.cu",
        "parameters": {X: WARPS},
        "buffers": {"total": written(1, "double"), "cost": read(n, "double")},
        "launch": launch("reduce_cross_term", f"total cost int32({n}) int32({n}) int32({n})", [1]),
        "reference": lambda cost: {"total": cost.sum(keepdims=True)},
    }


def zero_mean(kernel, problem, height=4391, width=3539):
    return {
        "source": f"{EXAMPLES}/zeromeanfilter.cu",
        "parameters": {X: WARPS[:8], Y: powers(1, 32)},
        "buffers": {"image": buffer("readwrite", height * width)},
        "launch": launch(kernel, f"int32({height}) int32({width}) image", problem),
    }


def pnpoly(source=f"{EXAMPLES}/pnpoly.cu", methods=FLAG, n=20_000_000):
    angles = np.sort(np.random.default_rng(0).random(600) * 2 * np.pi)[::-1]
    corners = np.float32([np.cos(angles), np.sin(angles)]).T.copy()
    tiles = {"tile_size": [1, *range(2, 21, 2)], "between_method": range(4), "use_method": methods}
    return {
        "source": source,
        "parameters": {X: WARPS[:31], **tiles},
        "buffers": {
            "bitmap": written(n, "int32"),
            "points": read(n, "float2", fill={"low": -2, "high": 2}),
            "d_vertices": read(600, "float2", fill=corners, symbol=True),
        },
        "launch": launch("cn_pnpoly", f"bitmap points int32({n})", [n], [f"{X} * tile_size"]),
    }


def curand(n=10_000_000):
    return {
        "source": f"{EXAMPLES}/curand.py",
        "parameters": {X: WARPS, "unroll_draws": powers(1, 16)},
        "buffers": {"output": written(n), "state": buffer("scratch", 48 * n, "uint8")},
        "launch": [
            launch("setup_kernel", f"state uint64(42) int32({n})", [n]),
            launch("generate_random", f"output state int32({n})", [n]),
        ],
    }


def texture(n=1024):
    return {
        "source": f"{EXAMPLES}/texture.py",
        "parameters": {X: [16, 32], Y: [16, 32]},
        "defines": dict.fromkeys(("oldiw", "oldih", "newiw", "newih"), n),
        "buffers": {"data": written(n * n, "uint8")},
        "launch": launch("copy_texture_kernel", "float32(0.5) float32(20) data", [n, n]),
    }


def hotspot(n=4096, steps=4):
    tiles = {"tile_size_x": range(1, 11), "tile_size_y": range(1, 11), "loop_unroll_factor_t": [1, 2, 4]}
    sizes = {"grid_width": n, "grid_height": n, "temporal_tiling_factor": steps, "max_tfactor": 10}
    shared = " * ".join(f"({tile} + {2 * steps})" for tile in TILED)
    rates = "float32(0.1) float32(0.1) float32(0.0001) float32(0.3)"
    return {
        "source": f"{HUB}/hotspot_milo.cu",
        "parameters": {X: [*powers(1, 16), *WARPS], Y: powers(1, 32), **tiles, "sh_power": FLAG},
        "default": {X: 16, Y: 16},
        "defines": sizes | {"kernel_tuner": 1},
        "constraints": [f"{X} * {Y} >= 32", f"{shared} * (2 + sh_power) * 4 <= 49152"],
        "buffers": {"power": read((n + 20) ** 2), "temp": read((n + 20) ** 2), "result": written(n * n)},
        "launch": launch("calculate_temp", f"power temp result {rates}", [n, n], TILED),
    }


def dedispersion(samples=25_000, measures=2048, channels=1536):
    tiles = {"tile_size_x": range(1, 5), "tile_size_y": range(1, 9), "tile_stride_x": FLAG, "tile_stride_y": FLAG}
    delays = (1425 + np.arange(channels) * 0.1953125) ** -2
    strides = [f"tile_size_{axis} > 1 or tile_stride_{axis} == 0" for axis in "xy"]
    return {
        "source": f"{HUB}/dedisp_milo/dedispersion.cu",
        "parameters": {X: powers(1, 32), Y: range(32, 257, 8), **tiles},
        "default": {X: 16, Y: 32},
        "defines": {"kernel_tuner": 1, "loop_unroll_factor_channel": 0},
        "constraints": strides,
        "buffers": {
            "input": read((samples + 650) * channels, "uint8"),
            "output": written(samples * measures),
            "shifts": np.float32(4148.808 * (delays - delays[-1]) / 0.00004096),
        },
        "launch": launch("dedispersion_kernel", "input output shifts", [samples, measures], TILED),
    }


def gemm(n=4096):
    values = {"MWG NWG": powers(16, 128), "KWG": [16, 32], "MDIMC NDIMC MDIMA NDIMB": powers(8, 32)}
    values |= {"VWM VWN": powers(1, 8), "STRM STRN SA SB": FLAG}
    fits = [f"{m}WG % ({m}DIM{part} * VW{m}) == 0" for m, part in ("MC", "NC", "MA", "NB")]
    fits += [f"KWG % (MDIMC * NDIMC / {name}) == 0" for name in ("MDIMA", "NDIMB")]
    arguments = f"int32({n}) " * 3 + "float32(1) float32(1) A B C int32(0) int32(0)"
    return {
        "source": f"{HUB}/gemm_milo",
        "parameters": {name: listed for names, listed in values.items() for name in names.split()},
        "defines": {"GEMMK": 0, "KWI": 2, "KREG": 1, "PRECISION": 32},
        "constraints": [*fits, "not (MWG == 128 and NWG == 128 and MDIMC == 8 and NDIMC == 8)"],
        "buffers": {"A": read(n * n), "B": read(n * n), "C": buffer("readwrite", n * n)},
        "launch": launch("Xgemm", arguments, [n, n], ["MWG", "NWG"], ["MDIMC", "NDIMC"]),
    }


SPACES = {
    **{one.__name__: one for one in (vector_add, accuracy, convolution, matmul, stencil, spmv, reduction, expdist)},
    **{one.__name__: one for one in (cross_term, pnpoly, curand, texture)},
    "column_mean": lambda: zero_mean("computeMeanVertically", [3539, 1]),
    "row_mean": lambda: zero_mean("computeMeanHorizontally", [1, 4391]),
    "hub_convolution": None,  # its T1 file
    **{f"hub_{one.__name__}": one for one in (hotspot, dedispersion, gemm)},
    "retired_convolution": retired_convolution,
    "retired_pnpoly": lambda: pnpoly(f"{RETIRED}/pnpoly.cu", range(3)),
}
