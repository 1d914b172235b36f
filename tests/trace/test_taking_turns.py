import pytest

from autotune.trace import Tracer

CODE = """kernel void k(global float *out) {
    float x = 1;
    double y = 1;
    for (int turn = 0; turn < 4; turn++)
        if (turn == (EACH_LANE ? get_local_id(0) : get_group_id(0)) % 4)
            for (int j = 0; j < 200; j++) x = x * x;
    out[get_global_id(0)] = x + (float)(y * y);
}"""


def test_lanes_that_take_turns_at_a_loop_of_pure_arithmetic(make_instance):
    space = {
        "code": CODE,
        "parameters": {"EACH_LANE": [0, 1]},
        "buffers": {"out": {"type": "float32", "shape": 256, "access": "write"}},
        "launch": {"kernel": "k", "global": 256, "local": 64, "arguments": ["out"]},
    }
    together, in_turn = (Tracer().read(make_instance(space, {"EACH_LANE": each})).counters for each in (0, 1))
    assert (together["float_ops"], together["double_ops"]) == (in_turn["float_ops"], 256)
    assert in_turn["wave_ops"] / together["wave_ops"] == pytest.approx(4, rel=0.05)
    assert (together["divergence"], in_turn["divergence"]) == (0, pytest.approx(0.75, abs=0.02))
