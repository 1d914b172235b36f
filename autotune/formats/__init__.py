"""Recordings and other tuners' files, each read and written in one module. This one tells the kinds of SPACE apart."""

from pathlib import Path

from autotune.formats.csv import read_recording
from autotune.formats.recording import Recording
from autotune.formats.t1 import read_t1
from autotune.formats.t4 import read_results
from autotune.formats.text import read_text
from autotune.space.model import Space
from autotune.space.reader import Overrides, load_space, read_space


def is_t1(space: object) -> bool:
    if not _ends_with(space, ".json"):
        return False
    text = read_text(Path(str(space)))
    return '"ConfigurationSpace"' in text or '"KernelSpecification"' in text


def is_recording(space: object) -> bool:
    return _ends_with(space, ".csv", ".gz", ".json") and not is_t1(space)


def load_any_space(space: str | Path, sizes: Overrides = None, defines: Overrides = None) -> Space:
    """A space file, a bundled name or a T1 file."""
    if not _ends_with(space, ".json"):
        return load_space(space, sizes, defines)
    path = Path(space)
    return read_space(read_t1(path)[0], path.stem, str(space), path.parent, sizes, defines)


def read_any_recording(path: Path) -> Recording:
    """A CSV recording, T4 results or a Kernel Tuner cache, gzipped or not."""
    return read_results(path) if _ends_with(path, ".json", ".json.gz") else read_recording(path)


def _ends_with(space: object, *suffixes: str) -> bool:
    return isinstance(space, str | Path) and str(space).lower().endswith(suffixes)
