"""T4, the results format that KTT and Kernel Tuner share, read and written; and Kernel Tuner's caches, read."""

import contextlib
import hashlib
import json
import re
import statistics
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from autotune.config import Config, Value
from autotune.counters.catalogue import CATALOGUE
from autotune.errors import InputError, suggestion
from autotune.formats.recording import RecordedTrial, Recording
from autotune.formats.text import parsed, read_text, shaped
from autotune.log import logger
from autotune.measurement import Status

# None is a configuration outside the space, which a recording leaves out.
_T4_STATUSES = {
    "correct": Status.OK, "compile": Status.COMPILE_ERROR, "runtime": Status.LAUNCH_ERROR,
    "correctness": Status.WRONG_RESULT, "timeout": Status.TIMEOUT, "constraints": None,
}  # fmt: skip
_INVALIDITY = {status: word for word, status in _T4_STATUSES.items()} | {Status.CRASHED: "runtime"}
_CACHE_FAILURES = {
    "CompilationFailedConfig": Status.COMPILE_ERROR, "RuntimeFailedConfig": Status.LAUNCH_ERROR,
    "ErrorConfig": Status.LAUNCH_ERROR, "InvalidConfig": None,
}  # fmt: skip
_FAILED = 1e20  # the time that Kernel Tuner gave a failure before it had names for them
_UNIT_MS = {
    "seconds": 1e3, "s": 1e3, "milliseconds": 1, "ms": 1, "microseconds": 1e-3, "us": 1e-3, "nanoseconds": 1e-6,
    "ns": 1e-6, "miliseconds": 1,  # as Kernel Tuner once spelt it
}  # fmt: skip


Located = tuple[str, RecordedTrial]  # with its place in the file, for messages


class _Measurement(Struct):
    name: str = ""
    value: Any = None
    unit: str = ""


class _Times(Struct):
    runtimes: list[float] = []


class _T4Result(Struct):
    configuration: dict[str, Any]
    invalidity: str
    correctness: float | bool = 1
    times: _Times | None = None
    measurements: list[_Measurement] = []


class _Metadata(Struct):
    timeunit: str = "milliseconds"


class _T4(Struct):
    results: list[_T4Result]
    metadata: _Metadata | None = None


class _Cache(Struct):
    tune_params_keys: list[str]
    cache: dict[str, dict[str, Any]]


def read_results(path: Path) -> Recording:
    text = read_text(path)
    document = _document(text, path)
    if isinstance(document, dict) and "cache" in document:
        rows = list(_cache_rows(shaped(document, _Cache, path, "Kernel Tuner cache"), path))
    elif isinstance(document, dict) and "results" in document:
        rows = list(_t4_rows(shaped(document, _T4, path, "T4 file"), path))
    else:
        raise InputError(f"{path} has neither `results` nor `cache`; name a T4 file or a Kernel Tuner cache")
    if not rows or not rows[0][1].config:
        raise InputError(f"{path} holds no measured configuration; let its tuner run for longer")
    name = re.sub(r"\.json(\.gz)?$", "", path.name, flags=re.IGNORECASE)
    return Recording.of_results(name, hashlib.sha256(text.encode()).hexdigest(), _distinct(rows))


def t4_text(results: Sequence[RecordedTrial], about: Mapping[str, object]) -> str:
    document = {
        "schema_version": "1.0.0",
        "metadata": {"timeunit": "milliseconds", "autotuner": "autotune", **about},
        "results": list(map(_t4_entry, results)),
    }
    return json.dumps(document, indent=1) + "\n"


def _t4_entry(result: RecordedTrial) -> dict[str, object]:
    is_ok = result.status is Status.OK
    time = {"name": "time", "value": result.time_ms if is_ok else result.status.value, "unit": "ms"}
    counters = [{"name": name, "value": value, "unit": CATALOGUE[name].unit} for name, value in result.counters.items()]
    return {
        "configuration": result.config,
        "times": {"runtimes": result.samples_ms if is_ok else []},
        "invalidity": _INVALIDITY[result.status],
        "correctness": int(is_ok),
        "measurements": [time, *counters],
        "objectives": ["time"],
    }


def _document(text: str, path: Path) -> Any:
    """Kernel Tuner appends a line for each result, and closes its cache only at the end of the run."""
    try:
        return parsed(text, path)
    except InputError:
        whole = text.rstrip()
        for kept in (whole, whole.rpartition("\n")[0].rstrip()) if '"tune_params_keys"' in text else ():
            with contextlib.suppress(InputError):
                document = parsed(kept.removesuffix(",") + "}}", path)
                logger.info("{} is from an interrupted run; reading its finished results", path)
                return document
        raise


def _cache_rows(cache: _Cache, path: Path) -> Iterator[Located]:
    for key, entry in cache.cache.items():
        where = f'{path}: cache["{key}"]'
        for name in set(cache.tune_params_keys) - entry.keys():
            raise InputError(f"{where} has no value for {name}; add it, or remove the entry")
        # Where the failure is named depends on the version and the objective.
        failures = (_CACHE_FAILURES[v] for v in entry.values() if isinstance(v, str) and v in _CACHE_FAILURES)
        if status := next(failures, Status.LAUNCH_ERROR if _marks_failure(entry.get("time")) else Status.OK):
            config = _config({name: entry[name] for name in cache.tune_params_keys})
            yield where, RecordedTrial(config, status, _time(entry.get("time"), where) if status is Status.OK else None)


def _t4_rows(t4: _T4, path: Path) -> Iterator[Located]:
    for at, result in enumerate(t4.results):
        where = f"{path}: results[{at}]"
        status = _meaning(result.invalidity, _T4_STATUSES, f"{where}.invalidity")
        if status is Status.OK and not result.correctness:
            status = Status.WRONG_RESULT
        if status is Status.OK and _marks_failure(_t4_time(result).value):
            status = Status.LAUNCH_ERROR
        if status:
            time_ms = _in_ms(_t4_time(result), t4.metadata or _Metadata(), where) if status is Status.OK else None
            counters = {m.name: m.value for m in result.measurements if _is_number(m.value)}
            yield where, RecordedTrial(_config(result.configuration), status, time_ms, counters)


def _t4_time(result: _T4Result) -> _Measurement:
    runtimes = result.times.runtimes if result.times else []
    mean = _Measurement(value=statistics.fmean(runtimes) if runtimes else None)
    return next((measured for measured in result.measurements if measured.name.lower() == "time"), mean)


def _marks_failure(time: object) -> bool:
    """A little less counts too, since a file may hold it in single precision."""
    return isinstance(time, int | float) and time >= 0.999 * _FAILED


def _in_ms(time: _Measurement, metadata: _Metadata, where: str) -> float:
    return _time(time.value, where) * float(_meaning(time.unit or metadata.timeunit, _UNIT_MS, f"{where}: time unit"))


def _meaning(word: str, meanings: dict[str, Any], where: str) -> Any:
    if (key := word.strip().lower()) not in meanings:
        raise InputError(f"{where}: unknown value {word!r}; {suggestion(word, meanings)}")
    return meanings[key]


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e300


def _time(given: Any, where: str) -> float:
    if not (_is_number(given) and given > 0):
        raise InputError(f"{where}: a result that ran needs a time above 0, not {given!r}; correct or remove it")
    return float(given)


def _config(given: dict[str, Any]) -> Config:
    return {name: value if isinstance(value, str | bool) or _is_number(value) else json.dumps(value)
            for name, value in given.items()}  # fmt: skip


def _distinct(rows: list[Located]) -> list[RecordedTrial]:
    """A search that comes back to a configuration lists it again."""
    first: dict[frozenset[tuple[str, Value]], RecordedTrial] = {}
    for where, result in rows:
        if result.config.keys() != rows[0][1].config.keys():
            raise InputError(f"{where} has other parameters than the first result; keep one kernel in a file")
        first.setdefault(frozenset(result.config.items()), result)
    return list(first.values())
