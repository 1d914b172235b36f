"""Event times are believed only if the wall clock agrees."""

import itertools

import pytest

from autotune.measure.clock import Clock, event_scale


def spinning(event_share, delays_ms=(0.05,)):
    delays = itertools.cycle(delays_ms)
    return lambda rounds: (event_share * rounds / 1e6, rounds / 1e6 + next(delays))


@pytest.mark.parametrize(
    ("spin", "scale"),
    [
        (spinning(1), 1),
        (spinning(1, (30, 90, 4)), 1),
        (spinning(1, (400,)), 1),
        (spinning(1 / 41.67), pytest.approx(41.67, rel=0.01)),
        (spinning(1000), pytest.approx(0.001, rel=0.01)),
        (spinning(0), None),
    ],
    ids=["true", "busy", "very busy", "apple", "too long", "zero"],
)
def test_the_scale_of_event_times(spin, scale):
    assert event_scale(spin) == scale


def test_a_launch_is_timed_with_the_scale_or_by_the_wall_clock(make_instance):
    instance = make_instance("transpose", sizes={"n": 512})
    assert instance.clock.scale == 1
    scaled, by_wall = (Clock(instance.runtime, scale).timed(lambda: instance.launch(0)) for scale in (42.0, None))
    scaled_ms, plain_ms = (
        (timed.command.running_ns[1] - timed.command.running_ns[0]) / 1e6 for timed in (scaled, by_wall)
    )
    assert scaled.duration_ms == pytest.approx(42 * scaled_ms)
    assert by_wall.duration_ms >= 0.99 * plain_ms > 0
    assert by_wall.stamps_ns[3] - by_wall.stamps_ns[2] == pytest.approx(1e6 * by_wall.duration_ms)
