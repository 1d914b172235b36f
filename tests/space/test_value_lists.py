import pytest

from autotune.errors import InputError
from autotune.space.expression import evaluate


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("[1, 2] + list(range(32, 97, 32))", [1, 2, 32, 64, 96]),
        ("[2**i for i in range(0, 3)]", [1, 2, 4]),
        ("[a * b for a in (1, 3) for b in range(1, 3) if a != b or a > 2]", [2, 3, 6]),
        ("sorted(-i for i in range(3) if 0 < i <= 2)", [-2, -1]),
        ("range(3)", [0, 1, 2]),
        (" 1, 2.5, True, 'float4'", [1, 2.5, True, "float4"]),
    ],
)
def test_value_lists(text, values):
    assert evaluate(text, "here") == values


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("__import__('os')", "unknown function"),
        ("().__class__", "only lists"),
        ("[x for x in y]", "unknown name 'y'"),
        ("(lambda: 1)()", "only lists"),
        ("list(range(10**15))", "at most 10000"),
        ("[0] * 10**9", "only be joined"),
        ("'%99999999d' % 1", "takes numbers"),
        ("9**9**9", "too large"),
        ("1 << 10**9", "too large"),
        ("[1 for a in range(9999) for b in range(9999) if not b]", "too long"),
        ("[[1]]", "not other lists"),
        ("1 // 0", "zero"),
        ("[1, 2", "not an expression"),
        ("-" * 900 + "1", "recursion"),
        ("1," * 60_000, "longer than"),
    ],
    ids=lambda text: text[:20],
)
def test_anything_else_is_refused(text, message):
    with pytest.raises(InputError, match=f"^here: .*{message}"):
        evaluate(text, "here")
