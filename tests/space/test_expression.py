import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autotune.errors import InputError
from autotune.space.enumeration import column
from autotune.space.expression import Expression, evaluate

FUNCTIONS = {"ceil_div": lambda a, b: -(-a // b), "round_up": lambda a, b: -(-a // b) * b}
OPERATORS = ["+", "-", "*", "//", "%", "<", "<=", "==", "!=", "and", "or", "&", "|"]


def joined(parts):
    return st.one_of(
        st.builds("({} {} {})".format, parts, st.sampled_from(OPERATORS), parts),
        st.builds("{}({}, {})".format, st.sampled_from(["min", "max", *FUNCTIONS]), parts, parts),
        st.builds("({} if {} else {})".format, parts, parts, parts),
        st.builds("({} < {} <= {})".format, parts, parts, parts),
        st.builds("({} in ({}, 2))".format, parts, parts),
        st.builds("({} {})".format, st.sampled_from(["-", "not"]), parts),
    )


TEXTS = st.recursive(st.sampled_from(["A", "B", "0", "1", "3", "7", "True"]), joined, max_leaves=10)


def by_python(text, scope):
    try:
        return eval(text, FUNCTIONS | scope)
    except ZeroDivisionError:
        return None


def expression(text):
    return Expression.checked(text, "space.toml: key", ["A", "B", "device.local_mem_size"])


@given(TEXTS)
def test_columns_agree_with_python_row_by_row(text):
    a, b = (axis.ravel() for axis in np.meshgrid([-3, 0, 1, 4], [-2, 0, 5]))
    values, undefined = (np.broadcast_to(part, len(a)) for part in expression(text).columns({"A": a, "B": b}))
    expected = [by_python(text, {"A": int(x), "B": int(y)}) for x, y in zip(a, b, strict=True)]
    assert [None if bad else value for value, bad in zip(values.tolist(), undefined, strict=True)] == expected


@given(TEXTS, st.integers(-3, 5), st.integers(-3, 5))
def test_single_values_agree_with_python(text, a, b):
    value, undefined = expression(text).columns({"A": a, "B": b})
    assert (None if undefined else value) == by_python(text, {"A": a, "B": b})


@pytest.mark.parametrize("text", ["int(A * 1e30)", "A << 63", "(A + 1) ** 64", "A * 2**62 * 2", "int(1e30)"])
def test_whole_numbers_have_one_limit_in_columns_single_values_and_lock_files(text):
    for work_out in (
        lambda: expression(text).columns({"A": np.array([0, 1])}),
        lambda: expression(text).value({"A": 1}),
        lambda: evaluate(text, "the lock file", {"A": 1}),
    ):
        with pytest.raises(InputError, match="too large"):
            work_out()


@pytest.mark.parametrize(
    ("text", "value"),
    [("7 / 2", 3.5), ("2 ** -1", 0.5), ("1 << A", 8), ("device.local_mem_size // A", 10), ("'a' if A else 1", "a")],
)
def test_single_values(text, value):
    result = expression(text).value({"A": 3, "device.local_mem_size": 32})
    assert (result, type(result)) == (value, type(value))


def test_text_and_numbers_mix_in_one_list():
    values, _ = expression("A == 'auto' or A == 2").columns({"A": column(["auto", 1, 2])})
    assert values.tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("__import__('os').getcwd()", "only arithmetic"),
        ("open('x')", "unknown function 'open'"),
        ("A.real", "only arithmetic"),
        ("[A for A in B]", "only arithmetic"),
        ("A && B", "write and, or, not"),
        ("device.local_mem", "did you mean 'device.local_mem_size'"),
        ("ceil_div(A)", "takes 2 arguments"),
        ("9**9**9", "too large"),
        ("1 << 70", "too large"),
        ("99999999999999999999", "too large"),
        ("'a' * 10**9", "wrong type"),
        ("A // 0", "division by zero"),
        ("-" * 150 + "1", "nested more than"),
        ("1+" * 3000 + "1", "longer than"),
    ],
    ids=lambda text: text[:20],
)
def test_refusals_name_the_key_and_the_cause(text, complaint):
    with pytest.raises(InputError, match=f"space.toml: key.*{complaint}"):
        expression(text).value({"A": 1, "B": 2})
