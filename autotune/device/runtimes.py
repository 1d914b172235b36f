"""Make installed OpenCL runtimes visible without the user setting variables."""

import os
import platform
import sys
from importlib import metadata
from pathlib import Path

NVIDIA_LIBRARY = "libnvidia-opencl.so.1"
INTEL_LIBRARIES = ("libintelocl.so", "intelocl64.dll")


def register_runtimes() -> None:
    """Call before pyopencl first looks for platforms. The loader skips a library that is not there."""
    named = [name for name in os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep) if name]
    if libraries := dict.fromkeys([*named, *unregistered_runtimes()]):
        os.environ["OCL_ICD_FILENAMES"] = os.pathsep.join(libraries)


def unregistered_runtimes() -> list[str]:
    """Libraries that no .icd file names. They need not exist."""
    return [*_unregistered_nvidia(), *_intel_from_pip()]


def _unregistered_nvidia() -> list[str]:
    """Containers often hold the driver's library with no .icd file naming it."""
    if sys.platform != "linux" or any(Path("/etc/OpenCL/vendors").glob("*nvidia*.icd")):
        return []
    return [NVIDIA_LIBRARY]


def _intel_from_pip() -> list[str]:
    """The wheel's own .icd file names a path that does not exist."""
    try:
        files = metadata.files("intel-opencl-rt") or []
    except metadata.PackageNotFoundError:
        return []
    return [str(Path(str(file.locate())).resolve()) for file in files if file.name in INTEL_LIBRARIES][:1]


def install_advice() -> str:
    """The one command that gives this machine an OpenCL device."""
    if sys.platform != "darwin" and platform.machine().lower() in ("x86_64", "amd64"):
        return "install your GPU's driver, or a CPU runtime with: pip install 'opencl-autotune[cpu]'"
    if sys.platform == "linux":
        return "install your GPU's driver, or a CPU runtime with: sudo apt install pocl-opencl-icd"
    return "install your GPU's driver, or a CPU runtime with: conda install -c conda-forge pocl"
