import json
import shutil
from pathlib import Path

import jsonschema
import numpy as np
import pytest

import autotune
from autotune.build import Job, build_header
from autotune.device import LIMITS, Device
from autotune.errors import InputError, NoResultError
from autotune.formats import load_any_space
from autotune.options import TuneOptions
from autotune.space.enumeration import Enumeration
from autotune.space.model import RandomFill

TRANSPOSE = Path(__file__).with_name("transpose_t1.json")
ROOMY = Device("roomy", "gpu", limits=dict.fromkeys(LIMITS, 2**30))
KERNEL = """__kernel void twice(__global const float *x, __global float *y, __local float *staged, int n) {
    staged[get_local_id(0)] = x[get_global_id(0)];
    y[get_global_id(0)] = 2 * staged[get_local_id(0)];
}"""
X = {"Name": "x", "Type": "float", "MemoryType": "Vector", "AccessType": "ReadOnly", "Size": 64, "FillValue": 3}
Y = {"Name": "y", "Type": "float", "MemoryType": "Vector", "Size": "16 * max(G)"}
OTHERS = [
    {"Type": "float", "MemoryType": "Local", "Size": "G"},
    {"Type": "int32", "MemoryType": "Scalar", "FillValue": 64},
]


def t1(values="[2, 4]", default=None, **changes):
    kernel = {"Language": "OpenCL", "KernelName": "twice", "KernelFile": "twice.cl", "Arguments": [X, Y, *OTHERS]}
    kernel |= {"GlobalSize": {"X": "64"}, "LocalSize": {"X": "G"}}
    space = {"TuningParameters": [{"Name": "G", "Type": "int", "Values": values, "Default": default}]}
    Path("twice.cl").write_text(KERNEL)
    Path("twice.json").write_text(json.dumps({"ConfigurationSpace": space, "KernelSpecification": kernel | changes}))
    return "twice.json"


def with_empty_kernel(path):
    """The samples come without kernels."""
    Path(json.loads(path.read_text())["KernelSpecification"]["KernelFile"]).touch()
    return load_any_space(shutil.copy(path, "."))


def test_a_bundled_kernel_is_tuned_from_t1(device):
    study = autotune.tune(TRANSPOSE, trials=3, strategy="random", counters="none", device=device)
    assert study.description.default == {"TILE": 16, "GROUP_X": 16, "GROUP_Y": 16, "VEC": 1, "LOCAL": 0, "PAD": 0}
    assert [trial.measurement.status for trial in study.trials] == ["ok"] * 3
    assert study.time_ms > 0


def test_our_t1_file_passes_the_schema(shared):
    schema = json.loads((shared / "samples/formats/T1-input-schema.json").read_text())
    assert not list(jsonschema.Draft7Validator(schema).iter_errors(json.loads(TRANSPOSE.read_text())))


@pytest.mark.parametrize(
    ("changes", "global_size", "local_size"),
    [
        ({}, (64,), (4,)),
        ({"GlobalSizeType": "CUDA", "GlobalSize": {"X": "15 + 1", "Y": "2", "Z": "1"}}, (64, 2), (4, 1)),
        ({"ProblemSize": [61, 3], "GridDivX": ["G", "1 + 1"]}, (32, 3), (4, 1)),
        ({"ProblemSize": [128], "GlobalSize": {"X": "ProblemSize[0] // 2"}}, (64,), (4,)),
    ],
)
def test_launch_sizes(changes, global_size, local_size):
    [launch] = load_any_space(t1(**changes)).plan({"G": 4}, ROOMY).launches
    assert (launch.global_size, launch.local_size) == (global_size, local_size)


@pytest.mark.parametrize(("given", "default"), [(4, {"G": 4}), ("4", {"G": 4}), (5, {}), ([4], {})])
def test_defaults(given, default):
    assert load_any_space(t1(default=given)).default == default


def test_reference_arguments_are_the_answer_and_their_files_are_inputs(device):
    np.full(64, 6, np.float32).tofile("y.bin")
    space = t1(ReferenceArguments=[{"Name": "r", "TargetName": "y", "FillType": "BinaryRaw", "DataSource": "y.bin"}])
    built = build_header(Job(space, device=device.index), "twice.h", TuneOptions(1, strategy="random", counters="none"))
    assert list(built.kernel.files) == ["twice.cl", "twice.json", "y.bin"]

    near = {"Name": "r", "TargetName": "y", "FillType": "Constant", "FillValue": 6.5}
    with pytest.raises(NoResultError, match="wrong_result"):
        autotune.check(t1(ReferenceArguments=[near]), device=device)
    assert autotune.check(t1(ReferenceArguments=[near | {"ValidationThreshold": 1}]), device=device).measurement.ok


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"Language": "Vulkan"}, "Vulkan kernel, and autotune runs OpenCL and CUDA"),
        ({"KernelFile": "gone.cl"}, "KernelFile: there is no file gone.cl"),
        ({"KernelName": 3}, r"KernelSpecification\.KernelName"),
        ({"values": "open('x', 'w')"}, "Values of G.*unknown function"),
        ({"values": "4"}, "expected a list"),
        ({"LocalSize": {"X": "block"}}, "unknown name 'block'"),
        ({"Arguments": [Y | {"Type": "custom"}]}, r"Arguments\[0\].Type: unknown type"),
        ({"Arguments": [Y | {"FillType": "Script"}]}, "use Constant, Random or BinaryRaw"),
        ({"Arguments": [Y | {"Size": None}]}, "Size is missing"),
        ({"ReferenceArguments": [{"TargetName": "z"}]}, "unknown argument 'z'"),
    ],
)
def test_bad_files_are_explained(changes, message):
    with pytest.raises(InputError, match=message):
        load_any_space(t1(**changes))


def test_the_real_coulomb_file(shared):
    space = with_empty_kernel(shared / "samples/formats/T1-coulombsum2d-opencl.json")
    enumeration = Enumeration(space, ROOMY)
    plan = space.plan(enumeration.default | {"OUTER_UNROLL_FACTOR": 4}, ROOMY)
    assert enumeration.candidates.count == 14784
    assert (plan.launches[0].global_size, plan.options) == ((128, 512), ("-cl-fast-relaxed-math",))
    assert space.buffers["argument0"].fill == RandomFill(0, 40)


def test_the_real_convolution_file(shared):
    space = with_empty_kernel(shared / "samples/formats/T1-convolution-cuda.json")
    enumeration = Enumeration(space, ROOMY)
    plan = space.plan(enumeration.default | {"block_size_x": 48, "tile_size_x": 3}, ROOMY)
    assert enumeration.candidates.count == 4362
    assert (plan.launches[0].global_size, plan.buffers["input_image"].shape) == ((29 * 48, 4096), (4110**2,))
    assert (space.source.language, space.buffers["d_filter"].symbol) == ("cuda", "d_filter")


def test_the_real_hotspot_file(shared):
    space = with_empty_kernel(shared / "samples/formats/T1-hotspot-cuda.json")
    assert space.parameters["block_size_x"] == (1, 2, 4, 8, 16, *range(32, 1025, 32))
    assert space.parameters["block_size_y"] == (1, 2, 4, 8, 16, 32)
    assert "max_tfactor" not in space.default  # the file's default is not among its values
