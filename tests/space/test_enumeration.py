import itertools

import numpy as np
import pytest

import autotune
from autotune.space.enumeration import Enumeration


def enumeration(device, parameters, constraints=(), **launch):
    space = autotune.define_space(
        "kernel",
        code="",
        parameters=parameters,
        constraints=list(constraints),
        defines={"TWICE": "2 * A"},
        buffers={"out": {"type": "int32", "shape": 1, "access": "write"}},
        launch={"kernel": "k", "global": 1, "arguments": ["out"]} | launch,
    )
    return Enumeration(space, device)


def test_it_finds_what_nested_loops_do_in_the_same_order(device):
    parameters = {"A": [4, 0, 2, 1], "KIND": ["x", "y"], "B": [1, 2, 6, 8], "ON": [True, False]}
    found = enumeration(device, parameters, ["ON or KIND == 'y'", "A == 0 or B % TWICE == 0"])
    expected = [
        {"A": a, "KIND": kind, "B": b, "ON": on}
        for a, kind, b, on in itertools.product(*parameters.values())
        if (on or kind == "y") and (a == 0 or b % (2 * a) == 0)
    ]
    assert [found.candidates.config(row) for row in found.candidates.rows] == expected
    assert found.default == expected[0]
    assert found.candidates.complete


def test_launches_that_the_device_cannot_make_are_left_out(device):
    most_items, most_bytes = device.limits["max_work_group_size"], device.limits["local_mem_size"]
    parameters = {"A": [0, 3, 8, 2 * most_items], "BYTES": [64, most_bytes + 1]}
    launch = {"global": 2 * most_items, "local": "A", "arguments": ["out", "local(BYTES)"]}
    candidates = enumeration(device, parameters, **launch).candidates
    assert [candidates.config(row) for row in candidates.rows] == [{"A": 8, "BYTES": 64}]
    assert candidates.known(candidates.rows)["work_groups"].tolist() == [most_items / 4]


def test_a_huge_space_is_sampled_and_its_size_estimated(device):
    parameters = {name: range(10) for name in "ABCDEFGHIJKL"}
    candidates = enumeration(device, parameters, ["(A + L) % 10 == 0", "(B + C + K) % 10 == 3"]).candidates
    assert not candidates.complete
    assert candidates.count == pytest.approx(10**10, rel=0.05)
    assert candidates.valid(candidates.rows).all()
    assert len(np.unique(candidates.rows, axis=0)) == len(candidates.rows)
    assert all(len(set(column)) == 10 for column in candidates.rows.T.tolist())
