"""Rules that take plain numbers, and need no device."""

from dataclasses import replace

import pytest

from autotune.backends.builds import SharedBuilds
from autotune.device import Device
from autotune.device.selection import choose_device
from autotune.device.sharing import lock_key
from autotune.errors import InputError, NoResultError
from autotune.measure.samples import MAX_SAMPLES, batch_size, enough, warm_up_runs


@pytest.mark.parametrize(
    ("samples", "spent_ms", "best_ms", "stops"),
    [
        ([1.0, 1.0], 10_000, 0.1, False),
        ([1.0, 1.001, 1.0], 3, None, True),
        ([1.0, 1.3, 1.0], 3, 1.0, False),
        ([2.0, 2.6, 2.0], 7, 1.0, True),
        ([1.0, 1.3, 1.0], 500, 1.0, True),
        ([1.0, 2.0] * MAX_SAMPLES, 90, 1.0, True),
    ],
    ids=["too few", "stable", "noisy", "clear loser", "out of time", "out of samples"],
)
def test_when_to_stop_sampling(samples, spent_ms, best_ms, stops):
    assert enough(samples, spent_ms, best_ms) is stops


def test_only_short_kernels_are_batched():
    assert (batch_size(0), batch_size(0.025), batch_size(5)) == (32, 10, 1)


def test_slower_kernels_get_fewer_runs_to_warm_the_cache():
    assert [warm_up_runs(time_ms) for time_ms in (0, 1.5, 9, 60)] == [8, 8, 3, 1]


def test_choosing_a_device():
    devices = [Device("Oclgrind", "simulator", 0), Device("EPYC 1", "cpu", 1), Device("NVIDIA H100", "gpu", 2)]
    assert [choose_device(wanted, devices).index for wanted in (None, 1, "0", "h100", "cpu")] == [2, 1, 0, 2, 1]
    assert choose_device(None, devices[:2]).index == 1
    with pytest.raises(NoResultError, match="install"):
        choose_device(None, devices[:1])
    with pytest.raises(InputError, match="2: NVIDIA H100"):
        choose_device("radeon", devices)


def test_configurations_with_the_same_code_share_the_fullest_build_log(tmp_path):
    one, other = (SharedBuilds(tmp_path, Device("card", "gpu")) for _ in range(2))
    one.fullest_log(b"code", "Used 15 registers")
    assert [other.fullest_log(code, "") for code in (b"code", b"other")] == ["Used 15 registers", ""]


def test_a_card_has_one_lock_at_any_index_and_cpu_runtimes_share_theirs():
    card = Device("Card", "gpu", uuid="aa")
    assert lock_key(card) == lock_key(replace(card, index=3, driver="newer")) != lock_key(replace(card, uuid="bb"))
    assert lock_key(replace(card, uuid="")) != lock_key(replace(card, uuid="", index=1))
    assert lock_key(Device("One", "cpu", uuid="aa")) == lock_key(Device("Other", "cpu", index=1, uuid="bb"))
