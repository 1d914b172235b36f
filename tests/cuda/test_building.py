"""A CUDA winner on its way into an application."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import autotune
from autotune import InputError
from autotune.build import load_kernel
from autotune.build.entry import formula_of
from autotune.build.lock import Winner
from autotune.build.lookup import lookup_header
from autotune.measure.deviceless import NOMINAL_GPU
from autotune.options import TuneOptions

SMALL = {"width": 512, "height": 8}
USES_THE_HEADER = """#include "blur.h"
template <class T, int PER_THREAD> int blur() { return PER_THREAD; }
int main() {
    autotune_kernel k;
    blur_lookup(&k, "gpu", 512, 8);
    printf("%d %d %d %s %g %g %s", blur<float, BLUR_PER_THREAD>(), BLUR_LAUNCH0_GRID_X, BLUR_LAUNCH0_SHARED_BYTES,
           k.options, autotune_macro(&k, "PER_THREAD")->number, autotune_macro(&k, "LAUNCH0_SHARED_BYTES")->number,
           k.launches[0].kernel);
}"""
LAUNCHES_IT = """#include <cstdio>
#include "blur_tuned.h"
#include "blur.cu"
int main() {
    float *image, *blurred, host[4096], tripling[17] = {};
    for (int i = 0; i < 4096; i++) host[i] = i;
    tripling[8] = 3;
    cudaMalloc(&image, sizeof host), cudaMalloc(&blurred, sizeof host);
    cudaMemcpy(image, host, sizeof host, cudaMemcpyDefault), cudaMemcpyToSymbol(weights, tripling, sizeof tripling);
    blur<float, BLUR_PER_THREAD><<<dim3(BLUR_LAUNCH0_GRID_X, BLUR_LAUNCH0_GRID_Y), BLUR_LAUNCH0_LOCAL_X,
                                   BLUR_LAUNCH0_SHARED_BYTES>>>(image, blurred, 512);
    cudaMemcpy(host, blurred, sizeof host, cudaMemcpyDefault);
    for (float value : host) printf("%g ", value);
}"""


def build_here(cli, blur, header):
    shutil.copytree(blur.parent, ".", dirs_exist_ok=True)
    sizes = [f"--size={name}={size}" for name, size in SMALL.items()]
    cli("build", "blur.toml", "-o", header, "--trials", 3, "--counters", "none", *sizes)


@pytest.fixture(params=["cupy", "torch"])
def library(request):
    """How to put an array on the GPU, how to fetch it, and how to make a stream."""
    module = pytest.importorskip(request.param)
    if request.param == "cupy":
        return module.asarray, module.asnumpy, lambda: module.cuda.Stream(non_blocking=True), lambda stream: stream
    return lambda x: module.tensor(x).cuda(), lambda x: x.cpu().numpy(), module.cuda.Stream, module.cuda.stream


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_a_header_gives_the_grid_the_shared_memory_and_a_templates_arguments(blur):
    formula = formula_of(autotune.load_space(blur, SMALL), {"BLOCK": 64, "PER_THREAD": 4}, NOMINAL_GPU)
    winner = Winner(
        device="gpu", kind="gpu", platform="", driver="", sizes=SMALL, formula=formula, time_ms=1, noise=0, trials=1
    )
    Path("blur.h").write_text(lookup_header("blur", [winner], formula))
    Path("main.cpp").write_text(USES_THE_HEADER)
    subprocess.run(["c++", "-Wall", "-Werror", "main.cpp"], check=True)
    assert subprocess.check_output(["./a.out"], text=True) == "4 2 1088 -DBLOCK=64 4 1088 blur<float, 4>"


@pytest.mark.gpu
def test_a_build_is_exported_and_loaded(cli, blur, library):
    put, fetch, *_ = library
    build_here(cli, blur, "blur.h")
    assert re.search(r"blur<float, \d+><<<dim3\(\d+, 8\), dim3\(\d+, 1\), \d+>>>", cli("export", "-f", "source").stdout)
    image, weights = np.arange(4096, dtype=np.float32).reshape(8, 512), np.eye(17, dtype=np.float32)[8]
    kernel, blurred = load_kernel("blur.toml", sizes=SMALL), put(np.zeros_like(image))
    for gain in (1, 3):
        kernel(image=put(image), blurred=blurred, weights=put(gain * weights))
        assert np.array_equal(fetch(blurred), gain * image)
    assert kernel.match == "exact"


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs the CUDA toolkit")
def test_a_cpp_program_launches_the_winner_as_the_manual_shows(cli, blur):
    build_here(cli, blur, "blur_tuned.h")
    Path("main.cu").write_text(LAUNCHES_IT)
    subprocess.run(["nvcc", "-arch=native", "main.cu"], check=True)
    assert subprocess.check_output(["./a.out"], text=True).split() == [str(3 * i) for i in range(4096)]


@pytest.mark.gpu
@pytest.mark.parametrize("is_named", [False, True])
def test_a_call_takes_its_turn_on_the_callers_stream(cuda_space, library, is_named):
    put, fetch, new_stream, using = library
    slow = cuda_space("const long long start = clock64(); while (clock64() - start < 2e7) {} y[i] = 2 * x[i];")
    with using(stream := new_stream()):
        kernel, x, y = load_kernel(slow, stream if is_named else None), put(np.ones(1024, "f")), put(np.ones(1024, "f"))
        for _ in range(3):
            kernel(x=x, y=y)
            x = y + 1
        assert set(fetch(x)) == {15}


@pytest.mark.gpu
def test_the_first_call_tunes_and_an_unsuitable_array_is_refused(cuda_space, library):
    put, fetch, *_ = library
    space = cuda_space("y[i] = x[i] + 1;", parameters={"BLOCK": [32, 64]}, local="BLOCK")
    kernel, x, y = load_kernel(space, tune=TuneOptions(counters="none")), *map(put, np.ones((2, 1024), "f"))
    kernel(x=x, y=y)
    assert (kernel.match, set(fetch(y))) == ("exact", {2})
    wrong = {"not on a GPU": np.ones(1024, "f"), "holds float64": put(np.ones(1024)), "bytes": x[:8], "view": x[::2]}
    for message, given in wrong.items():
        with pytest.raises(InputError, match=message):
            kernel(x=given, y=y)
