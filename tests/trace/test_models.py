"""The rules that need no device."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autotune.source.options import read_options
from autotune.trace.memory_model import IDLE, bank_passes
from autotune.trace.sampling import stratified

LANE = np.arange(32)


@pytest.mark.parametrize(
    ("elements", "size", "needed", "fewest"),
    [
        (LANE, 4, 1, 1),
        (LANE * 0, 4, 1, 1),
        (LANE * 2, 4, 2, 1),
        (LANE * 32, 4, 32, 1),
        (LANE * 33, 4, 1, 1),
        (LANE, 1, 1, 1),
        (LANE, 8, 2, 2),
        (LANE // 2, 8, 1, 1),
        (LANE % 16, 8, 2, 2),
        (LANE * 2, 8, 4, 2),
        (LANE, 16, 4, 4),
        (LANE * 0, 16, 2, 2),
        (LANE * 8, 16, 32, 4),
        (np.where(LANE < 8, LANE, IDLE), 16, 1, 1),
        (np.arange(64), 4, 2, 2),
    ],
)
def test_bank_passes(elements, size, needed, fewest):
    addresses = np.where(elements == IDLE, IDLE, elements * size)[None]
    assert np.ravel(bank_passes(addresses, size)).tolist() == [needed, fewest]


@given(st.tuples(*[st.integers(1, 500)] * 3), st.integers(1, 300))
def test_a_sample_stands_for_the_whole_grid(grid, most):
    sample = stratified(grid, most)
    groups = set(map(tuple, sample.groups.tolist()))
    assert sample.weights.sum() == math.prod(grid)
    assert len(groups) == len(sample) <= max(most, 27) * 3
    assert {(0, 0, 0), tuple(count - 1 for count in grid)} <= groups


def test_options_are_split_between_the_preprocessor_and_the_device():
    options = read_options(["-DA -D B=2", '-DC="unsigned int"', "-U A", "-cl-mad-enable", "-Werror", "-Iinc"])
    assert options.macros == {"B": "2", "C": "unsigned int"}
    assert (options.flags, [folder.name for folder in options.folders]) == (("-cl-mad-enable",), ["inc"])
