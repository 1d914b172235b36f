"""Fixed combinations of rewrites that suit one kind of kernel or another. Recordings include them."""

import numpy as np

# The rewrite that an opening is about, its group and copies in one dimension and in more, and its other values.
_ON_A_GPU = [
    ("restrict", None, None, {"unroll": 16}),
    ("group", (32, 1), (32, 1, 1, 1), {"unroll": 64}),
    ("group", (128, 1), (64, 4, 1, 1), {"unroll": 4}),
    ("group", (512, 1), (256, 1, 1, 1), {}),
    ("coarsen", (128, 4), (32, 4, 1, 4), {"unroll": 4}),
    ("coarsen", (256, 2), (128, 1, 2, 2), {}),
    ("vector", (128, 4), (32, 4, 4, 1), {"vector": 4}),
    ("vector", (256, 8), (32, 4, 4, 4), {"vector": 4, "unroll": 4}),
    ("split", (1, 1), (1, 1, 1, 1), {"split": 256, "unroll": 16}),
    ("split", (4, 1), (4, 1, 1, 1), {"split": 32, "unroll": 16}),
    ("split", (8, 1), (8, 1, 1, 1), {"split": 128, "unroll": 16}),
    ("split", (32, 1), (32, 1, 1, 1), {"split": 32, "unroll": 16}),
    ("stage", (32, 1), (16, 8, 2, 4), {"stage": 32, "vector": 2, "unroll": 16}),
    ("stage", (128, 2), (16, 16, 4, 4), {"stage": 16, "vector": 4, "unroll": 16}),
    ("stage", (128, 1), (16, 16, 8, 8), {"stage": 16, "vector": 4, "unroll": 16}),
    ("pad", None, None, {"pad": 1}),
]
_ON_A_CPU = [
    ("restrict", None, None, {}),
    ("group", (256, 1), (256, 1, 1, 1), {"unroll": 4}),
    ("coarsen", (16, 4), (16, 4, 1, 8), {}),
    ("coarsen", (1, 8), (64, 1, 2, 4), {}),
    ("vector", (4, 16), (1, 8, 16, 4), {"vector": 16}),
    ("vector", (32, 8), (16, 1, 16, 1), {"vector": 16}),
    ("split", (1, 1), (1, 1, 1, 1), {"split": 16}),
    ("stage", (16, 1), (32, 8, 1, 8), {"stage": 32}),
    ("stage", (64, 1), (4, 8, 16, 4), {"stage": 32, "vector": 16}),
]


def openings(problem):
    """For each, the valid configuration whose values lie the fewest doublings away."""
    candidates, found = problem.candidates, []
    for wish in _wishes(candidates.parameters, problem.device.kind == "gpu"):
        costs = [
            np.abs(np.log2(np.add(values, 0.5) / (wish[name] + 0.5)))
            if name in wish
            else 4.0 * np.not_equal(values, problem.default[name])
            for name, values in candidates.parameters.items()
        ]
        distance = sum(cost[candidates.rows[:, at]] for at, cost in enumerate(costs))
        config = candidates.config(candidates.rows[np.argmin(distance)])
        found += [config] if config not in found else []
    return found


def _wishes(values, is_gpu):
    is_flat = "coarsen_y" not in values and len(values.get("group_y", ())) <= 2
    names = ("group_x", "coarsen_x") if is_flat else ("group_x", "group_y", "coarsen_x", "coarsen_y")
    for rewrite, line, plane, others in _ON_A_GPU if is_gpu else _ON_A_CPU:
        shape = dict(zip(names, (line if is_flat else plane) or (), strict=False))
        rest = {"group_y": 1, "group_z": 1} if shape else {}
        is_offered = rewrite in ("restrict", "group") or any(name.startswith(rewrite) for name in values)
        yield from (
            {"fold": 1, "restrict": 1, "swap": swap, **rest, **shape, **others} for swap in (0, 1) if is_offered
        )
