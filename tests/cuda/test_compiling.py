import numpy as np
import pytest

import autotune
from autotune import InputError
from autotune.backends.cuda import CudaRuntime
from autotune.counters.static import log_counters
from autotune.measure.deviceless import NOMINAL_GPU
from autotune.measure.kernels import ElementKernels
from autotune.measurement import TrialError
from autotune.source.cuda.files import device_code
from autotune.source.cuda.ptx import demangled
from autotune.space.elements import Element

WHOLE_PROGRAM = """#include <stdio.h>
#include <stdint.h>
#include <iostream>
#include <cuda_runtime.h>
#define REAL float
#define HELPER __device__ inline
using namespace std;
static int calls = 0;
const int SIDE = 4;
REAL on_host(const REAL *values);
struct Pair { float a, b; };
HELPER REAL twice(REAL x) { return 2 * x; }
const char *name() { return "}"; }
template <typename V> void report(V value) { cout << value; }
int main() {
#define LATE 1
    k<<<1, SIDE>>>(0, 0);
}"""


def test_without_a_gpu_check_compiles_and_then_names_the_missing_device(cli, blur, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "blur.cu compiles and its arguments fit, but there is no CUDA device" in cli("check", blur, status=1).stderr
    (tmp_path / "blur.cu").write_text(blur.with_suffix(".cu").read_text().replace("sum = 0", "sum = nothing"))
    (tmp_path / "blur.toml").write_text(blur.read_text())
    assert 'blur.cu:15: error: identifier "nothing" is undefined' in cli("check", "blur.toml", status=1).stderr


def test_a_template_gets_its_arguments_and_its_parameters_are_no_macros(compiled, cuda_space):
    before = "#include <cuda_fp16.h>\nnamespace image { template <class Real, int STEP>"
    keys = {"parameters": {"STEP": [3], "T": ["half"]}, "more": ["float16(2)"], "parameters_text": ", Real gain"}
    program, _, plan, _ = compiled(
        cuda_space("y[i] = x[i] + float(T(STEP) * gain); }", before, kernel="image::k<T, STEP>", **keys)
    )
    assert (plan.kernel_names, plan.macros) == (["image::k<half, 3>"], {"T": "half"})
    described = [(one.name, one.type) for one in program.kernel("image::k<half, 3>").parameters]
    assert described == [("x", "float*"), ("y", "float*"), ("gain", "half")]
    assert log_counters(program.log, "image::k<half, 3>")["registers"] > 0


def test_a_whole_program_compiles_without_its_host_code(compiled, cuda_space):
    program, *_ = compiled(cuda_space("y[i] = twice(x[i]) + uint32_t(SIDE + LATE) + Pair{}.a;", WHOLE_PROGRAM))
    kept = device_code(WHOLE_PROGRAM, [WHOLE_PROGRAM])
    assert program.kernel_names == ["k"]
    assert kept.count("\n") == WHOLE_PROGRAM.count("\n")
    assert [
        word for word in ("calls", "on_host", "name(", "report", "main") if f" {word}" in kept.replace("*", " ")
    ] == []


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"kernel": "kk"}, "no kernel 'kk'; did you mean 'k'"),
        ({"local": None}, "CUDA cannot choose a block's size"),
        ({"before": "texture<float, 2> tex;"}, "texture reference, which CUDA 12 removed"),
        ({"more": ["int32(1)"]}, r"takes 2 arguments \(x, y\), but 3"),
        ({"more": ["int32(1)"], "parameters_text": ", size_t n"}, r'`unsigned long n`; pass "uint64\(VALUE\)"'),
        ({"buffers": {"y": {"type": "float64", "shape": 8, "access": "write"}}}, 'give it type = "float32"'),
        ({"before": "__constant__ float gain;\n#define GAIN gain"}, "reads __constant__ gain, which nothing fills"),
        ({"buffers": {"gain": {"type": "float32", "shape": 1, "access": "read", "symbol": True}}}, "has no 'gain'"),
        ({"buffers": {"x": {"type": "float32", "shape": 8, "access": "read", "image": True}}}, "given a texture"),
    ],
)
def test_a_space_that_does_not_fit_its_kernel_is_refused_with_the_fix(compiled, cuda_space, keys, message):
    with pytest.raises(InputError, match=message):
        compiled(cuda_space("#ifndef GAIN\n#define GAIN 1\n#endif\ny[i] = GAIN * x[i];", **keys))


def test_cub_gives_the_collectives_that_a_source_names(compiled, cuda_space):
    body = (
        "__shared__ cub::WarpReduce<float>::TempStorage own[2]; y[i] = cub::WarpReduce<float>(own[t / 32]).Sum(x[i]);"
    )
    assert "shfl.sync" in compiled(cuda_space(body, "#include <cub/cub.cuh>"))[0].ptx.text


def test_only_cuda_has_symbols(twice):
    (path := twice()).write_text(path.read_text().replace('"read" }', '"read", symbol = true }'))
    with pytest.raises(InputError, match="only CUDA has symbols"):
        autotune.load_space(path)


def test_an_option_for_nvcc_is_dropped_or_named(compiled, cuda_space):
    program, *_ = compiled(
        cuda_space("y[i] = ONE * 'a';", options=["-O3", "-arch=sm_52", "-DONE=1", "--use_fast_math"])
    )
    assert ".target sm_90" in program.ptx.text
    with pytest.raises(TrialError, match="unrecognized option --mystery"):
        compiled(cuda_space("y[i] = 1;", options="--mystery"))


@pytest.mark.parametrize("base", ["float16", "float64", "int8", "uint64"])
def test_the_tuners_own_kernels_compile(base):
    program = ElementKernels(CudaRuntime(NOMINAL_GPU))._program(Element(base))
    assert program.kernel("draw").parameter_bytes[5] == (8 if np.dtype(base).itemsize != 2 else 4)


def test_mangled_names_are_read():
    names = ["_Z1kIfEvPT_", "_ZN5image4blurEPf", "_ZL2st", "_ZZ1kIfEvPT_E4tile", "_ZZ3runPfE5E1ach_0", "plain"]
    assert list(map(demangled, names)) == ["k", "image::blur", "st", "tile", "E1ach", "plain"]
