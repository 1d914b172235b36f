"""What a build is asked for, and whether the lock file already answers it. Hashes decide: nothing here is slow."""

import itertools
import json
import os
import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from autotune.build.lock import NAME, Lock, LockedKernel, Sizes, Winner, digest, read_lock, value_of
from autotune.config import Value, config_text, macro_text
from autotune.device import Device
from autotune.errors import InputError, suggestion
from autotune.export.header import BANNER
from autotune.files import real_path
from autotune.options import Rewrites
from autotune.rewritten import rewrites_named
from autotune.source.files import SUFFIXES, KernelSource, read_source, split_include_folders
from autotune.space.expression import evaluate

_BUNDLED = Path(__file__).parents[1] / "search_spaces"
_ONLY_FOR_RATES = ("bytes", "flops")


@dataclass(frozen=True)
class Job:
    space: str | Path
    sizes: Mapping[str, Value | Sequence[Value]] = field(default_factory=dict)  # every combination is tuned
    defines: Mapping[str, Value] = field(default_factory=dict)
    device: str | int | None = None
    lock: str | Path = NAME
    verify_sizes: Mapping[str, Value | Sequence[Value]] = field(default_factory=dict)  # served without being tuned
    rewrites: Rewrites = None
    objective: str = "time"

    @property
    def rewrites_option(self) -> list[str] | None:
        return None if self.rewrites is None else list(rewrites_named(self.rewrites, "--rewrites"))

    @property
    def is_bundled(self) -> bool:
        return not Path(self.space).is_file() and f"{self.space}.toml" in (path.name for path in _BUNDLED.iterdir())

    @property
    def path(self) -> Path:
        return _BUNDLED / f"{self.space}.toml" if self.is_bundled else Path(self.space)

    @property
    def name(self) -> str:
        return Path(self.path.name.removesuffix(".gz")).stem

    @property
    def key(self) -> tuple[str, dict[str, str]]:
        """What the lock file knows this kernel by, wherever the checkout lies."""
        place = relative(self.path.parent.resolve() / self.path.name, real_path(Path(self.lock).parent))
        defines = {name: macro_text(value) for name, value in sorted(self.defines.items())}
        return str(self.space) if self.is_bundled else place, defines

    @property
    def size_overrides(self) -> list[dict[str, Value]]:
        lists = [[given] if isinstance(given, Value) else given for given in self.sizes.values()]
        if not all(lists):
            raise InputError("a list of sizes is empty; give at least one value")
        return [dict(zip(self.sizes, values, strict=True)) for values in itertools.product(*lists)]

    @property
    def for_verifying(self) -> "Job":
        return replace(self, sizes={**self.sizes, **self.verify_sizes})

    def file(self, name: str) -> Path:
        """A kernel's includes are found without following links, and a reference's file by following them."""
        plain = Path(os.path.normpath(self.path.parent / name))
        return plain if plain.exists() else self.path.parent / name

    def hashes(self, names: Iterable[str]) -> dict[str, str]:
        return {name: _hash(self.file(name), is_space=name == self.path.name) for name in sorted(names)}

    def changed(self, kernel: LockedKernel) -> list[str]:
        """The entry's files that differ now, and any include that is found where there was none."""
        if changed := [name for name, now in self.hashes(kernel.files).items() if now != kernel.files[name]]:
            return changed
        source, known = self.source, {self.file(name).resolve() for name in kernel.files}
        included = [source.home / name for name in users_files(source) if name != source.name] if source else []
        return [relative(file, self.path.parent) for file in included if file.resolve() not in known]

    @property
    def source(self) -> KernelSource | None:
        """As it would be compiled now. A recording has none."""
        if self.path.suffix.lower() in (".csv", ".gz", ".json"):
            from autotune.formats import (
                is_t1,  # numpy is slow to load
                load_any_space,  # numpy is slow to load
            )

            return load_any_space(self.path).source if is_t1(self.path) else None
        keys = tomllib.loads(self.path.read_text("utf-8-sig"))
        options = keys.get("options", [])
        _, folders = split_include_folders(options if isinstance(options, str) else " ".join(options))
        path = self.path.parent / keys.get("source", self.name + SUFFIXES.get(keys.get("language", ""), ".cl"))
        return read_source(path, [self.path.parent / folder for folder in folders], str(self.space), keys.get("code"))

    def dependencies(self, kernel: LockedKernel) -> list[Path]:
        return [*map(self.file, kernel.files), Path(self.lock)]

    def watched_folders(self) -> list[Path]:
        """Where a new file would shadow an include. A folder's time changes when it gains one."""
        shadows = source.shadows if (source := self.source) else ()
        folders = dict.fromkeys(next(filter(Path.is_dir, shadow.parents)) for shadow in shadows)
        return [folder if self.path.is_absolute() else Path(relative(folder, Path())) for folder in folders]

    def require_apart(self, output: Path, kernel: LockedKernel) -> None:
        if real_path(output) in map(real_path, self.dependencies(kernel)):
            raise InputError(f"{output} is one of the build's own inputs; name another file to write")

    def devices(self, kernel: LockedKernel) -> list[str]:
        """The locked devices that `--device` may mean. A whole name means that device alone."""
        part = "" if self.device is None else str(self.device).lower()
        meant = dict.fromkeys(
            w.device
            for w in kernel.winners
            if Device(w.device, w.kind, platform=w.platform).answers_to(part) or w.kind == "recording"
        )
        return [device for device in meant if device.lower() == part] or list(meant)


class StaleError(InputError):
    def __init__(self, job: Job, reason: str, fix: str = "run `autotune build` without --locked or --check") -> None:
        super().__init__(f"{job.lock} is stale for {job.space}: {reason}; {fix}")
        self.reason = reason


def current_kernel(job: Job, lock: Lock | None = None) -> LockedKernel:
    """The lock file's entry, if none of its files has changed."""
    if not job.path.is_file():
        bundled = [path.stem for path in _BUNDLED.glob("*.toml")]
        fix = "check the path" if job.path.suffix else suggestion(str(job.space), sorted(bundled))
        raise InputError(f"{job.space} is neither a space file nor a bundled space; {fix}")
    if not (kernel := (lock or read_lock(Path(job.lock))).kernel(*job.key)):
        defines = f" with {config_text(job.defines)}" if job.defines else ""
        raise StaleError(job, f"it has no such kernel{defines}" if Path(job.lock).exists() else "it does not exist")
    if changed := job.changed(kernel):
        raise StaleError(job, f"{', '.join(changed)} changed")
    return kernel


def users_files(source: KernelSource) -> list[str]:
    """A kernel may include the header that the build writes, which must not make the build stale."""
    return [name for name, text in source.files.items() if not text.startswith(BANNER)]


def size_sets(job: Job, kernel: LockedKernel) -> list[Sizes]:
    """Every size in full, for each combination asked for."""
    for name in job.sizes.keys() - kernel.sizes.keys():
        raise InputError(f"--size {name}: {job.space} has no such size; {suggestion(name, kernel.sizes)}")
    found: list[Sizes] = []
    for overrides in job.size_overrides:
        sizes: Sizes = {}
        for name, term in kernel.sizes.items():
            size = (
                evaluate(str(overrides[name]), f"--size {name}", sizes) if name in overrides else value_of(term, sizes)
            )
            if not isinstance(size, int | float):
                raise InputError(f"--size {name}={overrides.get(name)}: give a number, or several, as in {name}=8,16")
            sizes[name] = size
        found += [] if sizes in found else [sizes]
    return found


def answering(job: Job, kernel: LockedKernel, trials: int | None = None) -> list[Winner]:
    """One wanted device's winner at each size."""
    wanted, shortfalls = size_sets(job, kernel), []
    for device in job.devices(kernel):
        reasons = [reason for sizes in wanted if (reason := shortfall(job, kernel, device, sizes, trials))]
        reasons += [f"no winner is verified {place(device, sizes)}" for sizes in unverified(job, kernel, device)]
        if not reasons:
            return [winner for sizes in wanted if (winner := kernel.winner(device, sizes))]
        shortfalls += reasons
    raise StaleError(job, shortfalls[0] if shortfalls else f"it has no winner on {job.device or 'any device'}")


def unverified(job: Job, kernel: LockedKernel, device: str) -> list[Sizes]:
    """Those of the job's `verify_sizes` that none of the header's winners on that device serves."""
    if not job.verify_sizes:
        return []
    winners = [w for sizes in size_sets(job, kernel) if (w := kernel.winner(device, sizes)) and kernel.is_current(w)]
    served = [sizes for winner in winners for sizes in (winner.sizes, *winner.also_verified)]
    return [sizes for sizes in size_sets(job.for_verifying, kernel) if sizes not in served]


def shortfall(job: Job, kernel: LockedKernel, device: str, sizes: Sizes, trials: int | None = None) -> str | None:
    """Why that device and size need tuning; None if they do not."""
    if not (winner := kernel.winner(device, sizes)):
        return f"it has no winner {place(device, sizes)}"
    if not kernel.is_current(winner):
        return f"the winner {place(device, sizes)} is from other sources, or was edited"
    if winner.rewrites_option != job.rewrites_option:
        return f"the winner {place(device, sizes)} was tuned with other --rewrites"
    if winner.objective != job.objective:
        return f"the winner {place(device, sizes)} was tuned with --objective {winner.objective}"
    if trials and trials > max(winner.trials, winner.budget):
        return f"the winner {place(device, sizes)} is from only {winner.trials} trials"
    return None


def place(device: str, sizes: Sizes) -> str:
    return f"on {device}" + (f" at {config_text(sizes)}" if sizes else "")


def relative(path: Path, folder: Path) -> str:
    return Path(os.path.relpath(path, folder)).as_posix()


def _hash(path: Path, is_space: bool) -> str:
    """Line endings do not count, nor do a space file's comments and layout."""
    if not path.is_file():
        return "missing"
    content = path.read_bytes()
    if b"\0" in content[:8000]:  # git's test for a binary file
        return digest(content)
    content = re.sub(rb"\r\n?", b"\n", content.removeprefix(b"\xef\xbb\xbf"))
    if is_space and path.suffix.lower() not in (".json", ".csv"):
        try:
            keys = {key: value for key, value in tomllib.loads(content.decode()).items() if key not in _ONLY_FOR_RATES}
        except (ValueError, RecursionError):
            return "unreadable"
        content = json.dumps(keys, default=str).encode()
    return digest(content)
