"""From a .cu file or a T1 file to a space that compiles."""

import json
import shutil
from pathlib import Path

import autotune
from autotune.formats import load_any_space

PROGRAM = """#include <cstdio>
#ifndef TILE
#define TILE 4
#endif
__constant__ float gains[TILE];
extern "C" __global__ void scale(const float *x, float *y, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = gains[i % TILE] * x[i];
}
int main() { scale<<<1, 1>>>(0, 0, 0); printf("done"); }
"""


def test_init_reads_a_whole_program_without_a_gpu(compiled, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    Path("scale.cu").write_text(PROGRAM)
    space = autotune.load_space(autotune.init("scale.cu"))
    roles = {name: (spec.access, spec.symbol) for name, spec in space.buffers.items()}
    assert roles == {"x": ("read", None), "y": ("write", None), "gains": ("read", "gains")}
    assert compiled(space)[0].kernel_names == ["scale"]


def test_init_gives_a_template_its_arguments_and_its_shared_memory(compiled, blur):
    _, _, plan, _ = compiled(autotune.load_space(autotune.init(shutil.copy(blur.with_suffix(".cu"), "."))))
    assert (plan.kernel_names, plan.launches[0].local_argument_bytes > 0) == (["blur<float, 1>"], True)


def test_a_t1_file_gives_symbols_and_shared_memory(compiled):
    vector = {"Type": "float", "MemoryType": "Vector", "Size": 64}
    arguments = [vector | {"Name": "x", "AccessType": "ReadOnly"}, vector | {"Name": "y"}]
    arguments += [{"Type": "int32", "MemoryType": "Scalar", "FillValue": 64}]
    arguments += [vector | {"Name": "gains", "MemoryType": "Symbol", "Size": 4}]
    kernel = {"Language": "CUDA", "KernelName": "scale", "KernelFile": "scale.cu", "Arguments": arguments}
    kernel |= {"GlobalSize": {"X": "64 // G"}, "LocalSize": {"X": "G"}, "GlobalSizeType": "CUDA", "SharedMemory": 256}
    parameters = {"TuningParameters": [{"Name": "G", "Type": "int", "Values": "[16, 32]"}]}
    Path("scale.cu").write_text(PROGRAM)
    Path("scale.json").write_text(json.dumps({"ConfigurationSpace": parameters, "KernelSpecification": kernel}))
    [launch] = compiled(load_any_space("scale.json"))[2].launches
    assert (launch.global_size, launch.local_argument_bytes, len(launch.passed)) == ((64,), 256, 3)
