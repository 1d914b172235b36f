"""Kernels as a trace would describe them, with the full set of rewrites and no device."""

import itertools

import numpy as np
import pytest

from autotune.measurement import AccessPattern
from autotune.prior.baseline import Baseline
from autotune.prior.machine import Machine
from autotune.prior.model import RewritePrior
from autotune.space.candidates import Candidates

N = 1024
POWERS = [1, 2, 4, 8, 16, 32, 64, 128, 256]
PLANE = {"fold": [0, 1], "restrict": [0, 1], "swap": [0, 1], "group_x": POWERS, "group_y": POWERS}
PLANE |= {"coarsen_x": [1, 2, 4], "coarsen_y": [1, 2, 4], "vector": [1, 2, 4]}
LINE = {"fold": [0, 1], "restrict": [0, 1], "group_x": POWERS, "split": [1, 8, 32, 128], "unroll": [0, 4, 16]}


def access(line, buffer, operation, items, repeats, x, y=0, loop=0):
    return AccessPattern("k.cl", line, buffer, operation, 4, items * repeats, repeats, (x, y, 0), loop)


def prior_of(parameters, size, local, patterns, time_ms, **keys):
    """On an H100, whose figures are the defaults."""

    def valid(rows):
        value = {name: np.array(values)[rows[:, at]] for at, (name, values) in enumerate(parameters.items())}
        items = value["group_x"] * value.get("group_y", 1) * value.get("split", 1)
        is_enabled = (value.get("stage", 0) == 0) | (value["restrict"] == 1)
        return (items <= 1024) & (value.get("vector", 1) <= value.get("coarsen_x", 1)) & is_enabled

    rows = np.array(list(itertools.product(*(range(len(values)) for values in parameters.values()))), np.int32)
    candidates = Candidates(parameters, rows[valid(rows)], int(valid(rows).sum()), valid)
    default = {name: values[0] for name, values in parameters.items()}
    default |= {name: n for name, n in zip(("group_x", "group_y"), local, strict=False) if name in parameters}
    loads, stores = (sum(p.count for p in patterns if p.operation != other) for other in ("store", "load"))
    counters = {"global_loads": loads, "global_stores": stores, "float_ops": loads, "integer_ops": 2 * loads}
    baseline = Baseline(Machine(), time_ms, size, local, True, counters, patterns)
    return RewritePrior(baseline, candidates, default, [name for name in parameters if name.islower()], **keys)


@pytest.fixture(scope="session")
def kernels():
    wide, square = 16 * N * N, N * N
    product = [access(4, "a", "load", square, N, 0, 4 * N, 4), access(4, "b", "load", square, N, 4, 0, 4 * N)]
    product.append(access(5, "c", "update", square, N, 4, 4 * N))
    columns = [access(3, "in", "load", wide, 1, 16 * N, 4), access(4, "out", "store", wide, 1, 16 * N, 4)]
    sums = [access(4, "a", "load", 4 * N, 4 * N, 4, 0, 16 * N), access(5, "sums", "update", 4 * N, 4 * N, 4)]
    return {
        "product": lambda **k: prior_of(PLANE | {"stage": [0, 16]}, (N, N, 1), (32, 8, 1), product, 1.2, **k),
        "by_columns": lambda **k: prior_of(PLANE, (4 * N, 4 * N, 1), (32, 8, 1), columns, 0.4, **k),
        "sums": lambda own=(), **k: prior_of(LINE | dict(own), (4 * N, 1, 1), (32, 1, 1), sums, 1.5, **k),
    }
