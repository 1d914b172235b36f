"""The files that a space is read from, and the lock file's entry for it."""

import tomllib
from pathlib import Path
from typing import Any

from autotune.build.folding import formula_of
from autotune.build.formula import Formula
from autotune.build.job import Job, relative, users_files
from autotune.build.lock import Kernel
from autotune.config import Config
from autotune.space.formats import is_t1
from autotune.space.model import DataFill, Space
from autotune.space.t1 import read_t1
from autotune.study.subject import DeviceSubject, Subject


def new_entry(job: Job, subject: Subject) -> Kernel:
    """With no winners yet."""
    keys: dict[str, Any] = {}
    files = [job.path]
    if isinstance(subject, DeviceSubject):
        keys, data_files = (
            read_t1(job.path) if is_t1(job.path) else (tomllib.loads(job.path.read_text("utf-8-sig")), [])
        )
        files += [*data_files, *_files(subject.space, keys, job.path.parent)]
    space, defines = job.key
    hashes = job.hashes({relative(file, job.path.parent) for file in files})
    default = formula(subject, subject.default)
    return Kernel(space=space, defines=defines, sizes=keys.get("sizes", {}), files=hashes, default=default)


def formula(subject: Subject, config: Config) -> Formula:
    """A recording knows no launches."""
    return formula_of(subject.space, config, subject.device) if isinstance(subject, DeviceSubject) else Formula(config)


def _files(space: Space, keys: dict[str, Any], folder: Path) -> list[Path]:
    home = (folder / keys["source"]).parent if "source" in keys else folder
    sources = [home / name for name in users_files(space.source) if "source" in keys or name != space.source.name]
    hooks = [hook for key, hook in space.hooks.items() if isinstance(keys.get(key), str)]
    fills = [buffer.fill.file for buffer in space.buffers.values() if isinstance(buffer.fill, DataFill)]
    return [*sources, *(file for hook in hooks for file in hook.files), *filter(None, fills)]
