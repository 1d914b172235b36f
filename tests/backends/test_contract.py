"""What every back end must do. It runs on each device of the machine, through the `Runtime` protocol alone."""

import time

import numpy as np
import pytest

from autotune.backends import BuildError, DeviceError, KernelParameter, Survey, open_runtime
from autotune.device import LIMITS
from autotune.space.plan import LocalArgument

DEVICES = [device for device in Survey().devices() if device.kind != "simulator"]
SOURCE = """
typedef struct { float gain; int offset; } Settings;
kernel void scale(global const float *x, global float *y, float a, Settings s, global const float *bias) {
    const size_t i = get_global_id(0);
    y[i] = a * s.gain * x[i] + s.offset + (bias ? bias[i] : 0);
}
kernel void place(global int *y) {
    const size_t i = (get_global_id(2) * get_global_size(1) + get_global_id(1)) * get_global_size(0) + get_global_id(0);
    y[i] = 100 * get_local_id(0) + 10 * get_local_id(1) + get_group_id(2);
}
kernel __attribute__((reqd_work_group_size(16, 1, 1))) void reverse(global int *y, local int *spare) {
    local int own[256];
    const int i = get_local_id(0);
    spare[i] = own[16 * i] = y[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    y[i] = spare[15 - i] + own[16 * (15 - i)];
}
kernel void spin(global uint *y, uint rounds) { uint x = *y; while (rounds--) x = x * x + 1; *y = x; }
"""
CUDA_SOURCE = """
struct Settings { float gain; int offset; };
__global__ void scale(const float *x, float *y, float a, Settings s, const float *bias) {
    const size_t i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = a * s.gain * x[i] + s.offset + (bias ? bias[i] : 0);
}
extern "C" __global__ void place(int *y) {
    const int row = (blockIdx.z * gridDim.y + blockIdx.y) * blockDim.y + threadIdx.y;
    y[(row * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x] = 100 * threadIdx.x + 10 * threadIdx.y + blockIdx.z;
}
__global__ void __launch_bounds__(16) reverse(int *y) {
    extern __shared__ int spare[];
    __shared__ int own[256];
    const int i = threadIdx.x;
    spare[i] = own[16 * i] = y[i];
    __syncthreads();
    y[i] = spare[15 - i] + own[16 * (15 - i)];
}
__global__ void spin(unsigned *y, unsigned rounds) { unsigned x = *y; while (rounds--) x = x * x + 1; *y = x; }
"""
KERNELS = ["place", "reverse", "scale", "spin"]


def either(runtime, opencl, cuda):
    return cuda if runtime.device.backend == "cuda" else opencl


def small_kernel(runtime, body):
    return f"{either(runtime, 'kernel void k(global', '__global__ void k(')} int *y) {{{body}}}"


def marked(device):
    return pytest.param(device, id=f"{device.backend}-{device.index}", marks=[pytest.mark.gpu] * device.is_nvidia)


@pytest.fixture(scope="module", params=list(map(marked, DEVICES)))
def runtime(request):
    return open_runtime(request.param)


@pytest.fixture(scope="module")
def program(runtime, tmp_path_factory):
    (path := tmp_path_factory.mktemp("contract") / "k.txt").write_text(either(runtime, SOURCE, CUDA_SOURCE))
    return runtime.compile_file(path, [], [], KERNELS, with_parameters=True)


def contents(runtime, buffer, dtype):
    runtime.read(buffer, array := np.empty(buffer.size // np.dtype(dtype).itemsize, dtype))
    return array.tolist()


def test_a_device_is_described_in_full_and_always_alike(runtime):
    device = runtime.device
    assert device.name and device.driver
    assert device.limits.keys() == set(LIMITS)
    assert Survey().devices()[device.index] == device
    assert len(device.uuid) == 32 or not device.is_nvidia


def test_buffers_are_filled_written_copied_and_read_in_order(runtime):
    source, target = runtime.allocate(32), runtime.allocate(32)
    runtime.fill(source, np.array([7], np.int32))
    runtime.write(source, part := np.array([1, 2], np.int32), offset=8)
    part[:] = 0
    runtime.copy(target, source)
    runtime.fill(source, np.array([0], np.uint8))
    assert contents(runtime, target, np.int32) == [7, 7, 1, 2, 7, 7, 7, 7]
    runtime.read(target, part, offset=12)
    assert part.tolist() == [2, 7]


@pytest.mark.parametrize("pattern", [np.int8(-3), np.uint16(515), np.float32(0.1), np.float64(0.1), np.int64(-1)])
def test_a_fill_takes_any_element(runtime, pattern):
    runtime.fill(buffer := runtime.allocate(11 * pattern.itemsize), np.array([pattern]))
    assert contents(runtime, buffer, pattern.dtype) == [pattern.item()] * 11


def test_a_repeatable_launch_keeps_its_own_arguments(runtime, program):
    x, y = (runtime.upload(np.array([1], np.uint32)) for _ in range(2))
    once, twice = (
        runtime.repeatable(program.kernel("spin"), (1,), (1,), [b, np.uint32(n)]) for b, n in ((x, 1), (y, 2))
    )
    for launch in once, twice, once, twice:
        launch()
    runtime.marker().wait()
    assert contents(runtime, x, np.uint32) + contents(runtime, y, np.uint32) == [5, 677]


def test_an_upload_is_a_copy(runtime):
    buffer = runtime.upload(array := np.arange(3, dtype=np.int64))
    array[:] = 9
    assert contents(runtime, buffer, np.int64) == [0, 1, 2]


def test_a_kernel_writes_through_a_view(runtime, program):
    whole = runtime.upload(np.full(3 * 1024, -1, np.int32))
    view = runtime.view(whole, 4096, 16)
    runtime.launch(program.kernel("place"), (4,), (4,), [view]).wait()
    assert view.size == 16
    assert contents(runtime, whole, np.int32)[1023:1029] == [-1, 0, 100, 200, 300, -1]


@pytest.mark.parametrize("local_size", [(2,), None])
def test_scalars_structs_and_null_pointers_are_passed(runtime, program, local_size):
    x, y, kernel = runtime.upload(np.arange(4, dtype=np.float32)), runtime.allocate(16), program.kernel("scale")
    settings = np.float32(0.5).tobytes() + np.int32(10).tobytes()
    for bias, expected in (x, [10, 13, 16, 19]), (None, [10, 12, 14, 16]):
        runtime.launch(kernel, (4,), local_size, [x, y, np.float32(4), settings, bias])
        assert contents(runtime, y, np.float32) == expected


def test_the_global_size_counts_work_items_in_three_dimensions(runtime, program):
    runtime.launch(program.kernel("place"), (4, 2, 3), (2, 2, 1), [places := runtime.allocate(4 * 24)])
    expected = [100 * (x % 2) + 10 * y + z for z in range(3) for y in range(2) for x in range(4)]
    assert contents(runtime, places, np.int32) == expected


def test_local_memory_is_passed_and_only_the_kernels_own_is_reported(runtime, program):
    kernel, y = program.kernel("reverse"), runtime.upload(np.arange(16, dtype=np.int32))
    runtime.launch(kernel, (16,), (16,), [y, LocalArgument(4096)])
    assert contents(runtime, y, np.int32) == list(range(30, -1, -2))
    if kernel.local_mem_bytes is not None:  # unknown is allowed, but a false zero is not
        assert 1024 <= kernel.local_mem_bytes <= 1024 + 128
        assert program.kernel("spin").local_mem_bytes in (0, None)


def test_kernels_describe_themselves(runtime, program):
    reverse, spin = program.kernel("reverse"), program.kernel("spin")
    assert sorted(program.kernel_names) == KERNELS
    local = either(runtime, [KernelParameter("spare", "int*", True)], [])
    assert reverse.parameters == [KernelParameter("y", "int*", False), *local]
    assert reverse.required_group_size == either(runtime, (16, 1, 1), None)
    assert (spin.required_group_size, spin.parameter_count, spin.symbols) == (None, 2, {})
    assert 1 <= spin.max_group_size <= runtime.device.limits["max_work_group_size"]
    assert spin.private_mem_bytes is None or spin.private_mem_bytes < 1024


def test_a_binary_runs_in_another_runtime(runtime, program):
    other = open_runtime(runtime.device)
    y = other.upload(np.array([2], np.uint32))
    other.launch(other.load(program.binary).kernel("spin"), (1,), (1,), [y, np.uint32(2)])
    assert contents(other, y, np.uint32) == [26]


def test_a_command_gives_its_times_in_order_and_in_nanoseconds(runtime, program):
    y, started_ns = runtime.upload(np.array([3], np.uint32)), time.perf_counter_ns()
    first, second = (runtime.launch(program.kernel("spin"), (1,), (1,), [y, np.uint32(2**20)]) for _ in range(2))
    first.wait_until_compiled()
    runtime.finish()
    wall_ns, stamps = time.perf_counter_ns() - started_ns, [*first.queued_ns, *first.running_ns, *second.running_ns]
    assert stamps == sorted(stamps)
    assert 2**20 / 10 < stamps[3] - stamps[2] < wall_ns  # no device does ten dependent steps in a nanosecond


def test_includes_and_options_reach_the_compiler(runtime, tmp_path):
    (tmp_path / "with space").mkdir()
    (tmp_path / "with space" / "far.h").write_text("#define FAR 20\n")
    (tmp_path / "near.h").write_text("#define NEAR 100\n")
    kernel = small_kernel(runtime, "*y = NEAR + FAR + GIVEN;")
    (tmp_path / "k.cl").write_text(f'#include "near.h"\n#include "far.h"\n{kernel}')
    program = runtime.compile_file(tmp_path / "k.cl", [tmp_path / "with space"], ["-DGIVEN=3"])
    runtime.launch(program.kernel("k"), (1,), (1,), [y := runtime.allocate(4)])
    assert contents(runtime, y, np.int32) == [123]


def test_a_failed_build_names_the_file_and_line_but_not_the_folder(runtime, tmp_path):
    (tmp_path / "mine.cl").write_text(small_kernel(runtime, "\n    *y = missing;\n"))
    with pytest.raises(BuildError, match=r"mine\.cl:2:.*missing") as raised:
        runtime.compile_file(tmp_path / "mine.cl", [], [])
    assert str(tmp_path) not in str(raised.value)


def test_the_compilers_own_macros_are_known(runtime):
    option, name = either(runtime, ("-cl-fast-relaxed-math", "__FAST_RELAXED_MATH__"), ("-rdc=true", "__CUDACC_RDC__"))
    assert runtime.predefined_macros((), (name, "NO_SUCH_MACRO")) == {}
    assert runtime.predefined_macros((option,), (name, "NO_SUCH_MACRO")) == {name: "1"}


def test_a_program_can_be_made_to_fit_a_group_size(runtime):
    size = min(1024, runtime.device.limits["max_work_item_size_0"])
    source = "__kernel void k(__global int *y) { y[get_local_id(0)] = get_local_size(0); }"
    runtime.launch(
        runtime.compile(source, group_size=size).kernel("k"), (size,), (size,), [y := runtime.allocate(4 * size)]
    )
    assert contents(runtime, y, np.int32) == [size] * size


def test_refusals_are_device_errors_and_do_no_harm(runtime, program):
    y = runtime.upload(np.arange(16, dtype=np.int32))
    for refused in (
        lambda: program.kernel("absent"),
        lambda: runtime.launch(program.kernel("reverse"), (32,), (32,), [y, LocalArgument(64)]),
        lambda: runtime.read(y, np.empty(17, np.int32)),
        lambda: runtime.compile("not C"),
    ):
        with pytest.raises(DeviceError):
            refused()
    assert contents(runtime, y, np.int32) == list(range(16))
