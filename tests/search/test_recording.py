"""Reading recordings."""

import gzip
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autotune.errors import InputError
from autotune.formats.csv import read_recording
from autotune.measurement import Status

TEXT = """p.TILE,p.KIND,p.ALPHA,p.FAST,s.work_groups,status,time_ms,c.registers
16,b,0.5,True,64,ok,2.5,30
8,a,0.5,False,,ok,1.25,
8,b,1e-3,False,128,compile_error,,
4,a,0.5,True,256,timeout,9,40
"""
HEADER = "p.A,status,time_ms\n"


def read(folder, content, name="k.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_recording(folder / name)


def test_values_keep_their_types_and_the_first_row_is_the_default(tmp_path):
    recording = read(tmp_path, TEXT)
    lists = {"TILE": [4, 8, 16], "KIND": ["a", "b"], "ALPHA": [0.001, 0.5], "FAST": [False, True]}
    assert repr(recording.candidates.parameters) == repr(lists)
    assert recording.default == {"TILE": 16, "KIND": "b", "ALPHA": 0.5, "FAST": True}
    assert (recording.candidates.count, recording.candidates.complete, recording.optimum_ms) == (4, True, 1.25)


def test_a_lookup_leaves_out_what_is_unknown(tmp_path):
    recording = read(tmp_path, TEXT)
    assert [recording.lookup(recording.candidates.config(row)) for row in recording.candidates.rows] == [
        (Status.OK, 2.5, {"work_groups": 64, "registers": 30}),
        (Status.OK, 1.25, {}),
        (Status.COMPILE_ERROR, None, {"work_groups": 128}),
        (Status.TIMEOUT, None, {"work_groups": 256, "registers": 40}),
    ]


def test_only_static_columns_are_known_beforehand(tmp_path):
    candidates = read(tmp_path, TEXT).candidates
    np.testing.assert_equal(candidates.known(candidates.rows[::-1]), {"work_groups": [256, 128, np.nan, 64]})


def test_a_combination_without_a_row_is_outside_the_space(tmp_path):
    recording = read(tmp_path, TEXT)
    outside = recording.default | {"TILE": 4}
    assert outside not in recording.candidates
    with pytest.raises(InputError, match="no row for TILE=4"):
        recording.lookup(outside)


@pytest.mark.parametrize("status", list(Status))
def test_every_status_is_read(tmp_path, status):
    assert read(tmp_path, f"{HEADER}1,{status},3\n").lookup({"A": 1})[0] is status


def test_the_digest_follows_the_content_and_not_its_compression(tmp_path):
    plain, packed = read(tmp_path, TEXT), read(tmp_path, gzip.compress(TEXT.encode()), "k.csv.gz")
    assert (plain.name, plain.digest) == ("k", packed.digest)
    assert packed.name == "k"
    assert read(tmp_path, TEXT.replace("2.5", "2.6")).digest != plain.digest


@pytest.mark.parametrize(
    "saved",
    [
        "sep=;\n" + re.sub(r"(\d)\.(\d)", r"\1,\2", TEXT.replace(",", ";")),
        TEXT.replace(",", "\t"),
        TEXT.replace("\n", ",\n"),
        TEXT.replace("\n", ",Remarks\n"),
        "Tuning on Monday\n\n"
        + TEXT.replace("status", "Status").replace("c.reg", "C.Reg").replace("True", "TRUE").replace("ok", "OK"),
    ],
)
def test_other_ways_of_saving_give_the_same_recording(tmp_path, saved):
    def rows(recording):
        configs = map(recording.candidates.config, recording.candidates.rows)
        return repr([(config, recording.lookup(config)) for config in configs])

    assert rows(read(tmp_path, saved)) == rows(read(tmp_path, TEXT))


@pytest.mark.parametrize("ending", ["\r\n", "\r", "\n\n"])
def test_a_spreadsheets_habits_are_accepted(tmp_path, ending):
    recording = read(tmp_path, "\ufeff" + TEXT.replace(",", ", ").replace("\n", ending))
    assert recording.lookup(recording.default) == (Status.OK, 2.5, {"work_groups": 64, "registers": 30})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no configurations"),
        (HEADER, "no configurations"),
        ("p.A,status\n1,ok\n", "time_ms is missing"),
        ("status,time_ms\nok,1\n", "no parameter column"),
        ("A,status,time_ms\n1,ok,1\n", "no parameter column"),
        ("p.A,p.A,status,time_ms\n1,1,ok,1\n", "p.A appears 2 times"),
        (HEADER + "1,ok,1\n2,ok\n", "row 3 has 2 cells"),
        (HEADER + "1,ok,1\n\n1.0,ok,2\n", "rows 2 and 4 hold the same"),
        (HEADER + ",ok,1\n", "row 2, column p.A: the value is empty"),
        (HEADER + "1,crash,\n", "row 2, column status: .*did you mean 'crashed'"),
        (HEADER + "1,ok,\n", "row 2, column time_ms: an ok row needs a time"),
        (HEADER + "1,ok,0\n", "row 2, column time_ms: an ok row needs a time"),
        (HEADER + "1,ok,inf\n", "row 2, column time_ms: 'inf' is not a finite number"),
        ("p.A,status,time_ms,c.x\n1,ok,1,many\n", "row 2, column c.x: 'many'"),
        (TEXT.encode("utf-16"), "not CSV text in UTF-8"),
        (gzip.compress(TEXT.encode(), mtime=0)[:-20], "gzip data is damaged"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, content, message):
    with pytest.raises(InputError, match=f"k.csv: .*{message}"):
        read(tmp_path, content)


@pytest.mark.parametrize("name", ["missing.csv", "."])
def test_what_is_not_a_file_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="name a recording"):
        read_recording(tmp_path / name)


def test_a_file_that_unpacks_to_too_much_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("autotune.formats.text.MOST_BYTES", 100)
    with pytest.raises(InputError, match="at most"):
        read(tmp_path, gzip.compress(TEXT.encode()))


@given(st.integers(0, len(TEXT)), st.integers(0, 5), st.text(max_size=5))
def test_an_edited_file_is_read_or_refused(tmp_path_factory, at, removed, inserted):
    try:
        recording = read(tmp_path_factory.mktemp("edited"), TEXT[:at] + inserted + TEXT[at + removed :])
    except InputError as error:
        assert "k.csv" in str(error)
    else:
        assert recording.default in recording.candidates
