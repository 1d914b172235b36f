"""T4 results and Kernel Tuner caches."""

import gzip
import json
from pathlib import Path

import jsonschema
import pytest

import autotune
from autotune.errors import InputError
from autotune.formats import read_any_recording
from autotune.measurement import Status
from autotune.study.hints import hints

OPEN_CACHE = """{
"device_name": "",
"tune_params_keys": ["A", "B"],
"cache": {
"1,": {"A": 1, "B": "", "time": 2.0, "times": [3.0, 1.0]},
"2,": {"A": 2, "B": "", "time": "CompilationFailedConfig"},
"3,": {"A": 3, "B": "", "__error__": "RuntimeFailedConfig"},
"4,": {"A": 4, "B": "", "time": "InvalidConfig"},
"5,x": {"A": 5, "B": "x", "time": 0.5, "GFLOP/s": 7},"""
CLOSED_CACHE = OPEN_CACHE[:-1] + "}\n}"
CACHED = [(1, "ok", 2.0), (2, "compile_error", None), (3, "launch_error", None), (5, "ok", 0.5)]
RECORDING = """p.A,p.B,status,time_ms,c.registers
2,x,ok,2,32
1,x,ok,0.5,
3,x,compile_error,,
4,x,launch_error,,
5,x,wrong_result,,
6,y,timeout,,
"""


def rows(path):
    recording = read_any_recording(Path(path))
    return [
        (config, *recording.lookup(config)) for config in map(recording.candidates.config, recording.candidates.rows)
    ]


def brief(path):
    return [(config["A"], status, time_ms) for config, status, time_ms, _ in rows(path)]


def result(a, value=2, unit="", **changes):
    measurements = [{"name": "time", "value": value, "unit": unit}]
    return {
        "configuration": {"A": a},
        "invalidity": "correct",
        "correctness": 1,
        "measurements": measurements,
    } | changes


def t4(*results, **top):
    Path("t4.json").write_text(json.dumps({"results": results, **top}))
    return "t4.json"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("closed.json", CLOSED_CACHE.encode()),
        ("open.json", OPEN_CACHE.encode()),
        ("cut.json", OPEN_CACHE.encode() + b'\n"6,x": {"A": 6, "B": "x", "time": 0.'),
        ("windows.JSON", OPEN_CACHE.replace("\n", "\r\n").encode("utf-16")),
        ("zipped.json.gz", gzip.compress(OPEN_CACHE.encode())),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_caches_finished_or_not(name, content):
    Path(name).write_bytes(content)
    assert brief(name) == CACHED
    assert Path(name).read_bytes() == content


def test_t4_statuses_units_and_repeats():
    results = [
        result(1, 2000),
        result(2, 3, unit="ms"),
        result(3, measurements=[], times={"runtimes": [1000, 3000]}),
        result(4, correctness=0),
        result(5, "InvalidConfig", invalidity="constraints"),
        result(1, 9999),
    ]
    expected = [(1, "ok", 2), (2, "ok", 3), (3, "ok", 2), (4, "wrong_result", None)]
    assert brief(t4(*results, metadata={"timeunit": "Microseconds"})) == expected


@pytest.mark.parametrize(
    ("results", "message"),
    [
        ([], "no measured configuration"),
        ([result(1, 0)], r"results\[0\]: .* time above 0"),
        ([result(1, "fast")], "time above 0"),
        ([result(1, unit="cycles")], "time unit: unknown value 'cycles'"),
        ([result(1, invalidity="corect")], "did you mean 'correct'"),
        ([result(1), result(2, configuration={"B": 1})], r"results\[1\] has other parameters"),
        ([{"invalidity": "correct"}], "not a valid T4 file.*configuration"),
    ],
)
def test_bad_t4_is_explained(results, message):
    with pytest.raises(InputError, match=message):
        rows(t4(*results))


@pytest.mark.parametrize(("text", "message"), [("[]", "neither"), ("", "not valid JSON"), (OPEN_CACHE[:40], "JSON")])
def test_other_json_is_explained(text, message):
    Path("other.json").write_text(text)
    with pytest.raises(InputError, match=message):
        rows("other.json")


@pytest.fixture
def exported():
    Path("r.csv").write_text(RECORDING)
    autotune.export_study(autotune.tune("r.csv", strategy="exhaustive"), "t4", "out.json")
    return Path("out.json")


def test_written_t4_replays_as_the_study_did(exported):
    assert rows(exported)[0][0] == {"A": 2, "B": "x"}
    assert sorted(brief(exported)) == sorted(brief("r.csv"))
    assert [counters.get("registers") for *_, counters in rows(exported)[:2]] == [32, None]


def test_written_t4_passes_the_schema(exported, shared):
    schema = json.loads((shared / "samples/formats/T4-results-schema.json").read_text())
    assert not list(jsonschema.Draft202012Validator(schema).iter_errors(json.loads(exported.read_text())))


def test_an_interrupted_cache_is_a_space_and_a_warm_start():
    Path("cache.json").write_text(OPEN_CACHE)
    [hinted] = hints(None, ["cache.json"])
    assert [hint.time_ms for hint in hinted] == [2.0, None, None, 0.5]
    study = autotune.tune("cache.json", warm_start=["cache.json"])
    assert (study.best, study.speedup, study.settings.warm_started_from) == ({"A": 5, "B": "x"}, 4, ["cache.json"])


def test_the_real_t4_file_and_cache_agree(shared):
    folder = shared / "samples/formats"
    from_t4 = rows(folder / "T4-convolution-W7800.json")
    cache = (folder / "kerneltuner-cache-convolution-W7800.json").read_text()
    Path("open.json").write_text(cache.rstrip()[:-3] + ",")
    for path in (folder / "kerneltuner-cache-convolution-W7800.json", "open.json"):
        assert [row[:3] for row in rows(path)] == [row[:3] for row in from_t4]
    assert [row[1] for row in from_t4].count(Status.COMPILE_ERROR) == 5 and len(from_t4) == 26
    assert min(row[2] for row in from_t4 if row[2]) == pytest.approx(0.816, abs=5e-4)


@pytest.mark.parametrize("mark", [1e20, 1.0000000200408773e20, 1.7976931348623157e308])
def test_a_huge_time_marks_a_failure(tmp_path, mark):
    cache = {"tune_params_keys": ["A"], "cache": {"1": {"A": 1, "time": mark}, "2": {"A": 2, "time": 3.0}}}
    measured = [{"name": "time", "value": mark}]
    t4 = {"results": [{"configuration": {"A": 1}, "invalidity": "correct", "measurements": measured}]}
    for document in cache, t4:
        (tmp_path / "old.json").write_text(json.dumps(document))
        assert read_any_recording(tmp_path / "old.json").lookup({"A": 1})[:2] == ("launch_error", None)
