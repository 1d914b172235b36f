"""A stored result is reported only while it still holds."""

import ctypes
import functools
import os
import sys
from pathlib import Path

import numpy as np
import pytest

import autotune
from autotune.build import Job, build_header
from autotune.errors import InputError, NoResultError
from autotune.options import TuneOptions
from autotune.source.files import read_source
from autotune.store import Store
from autotune.store.records import Trial

REFERENCE = 'reference = "ref.py:reference"'


@pytest.fixture
def tune(device):
    return functools.partial(autotune.tune, device=device, counters="none", trials=1, strategy="random")


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def test_modules_and_data_that_a_reference_reads_belong_to_the_study_and_the_lock_file(twice, tune, device):
    reference = """from model.physics import FACTOR
def reference(src):
    import lazy
    return {"dst": FACTOR * lazy.ONE * float(open("one.txt").read()) * src}
"""
    files = {"model/physics.py": "FACTOR = 2", "lazy.py": "ONE = 1", "one.txt": "1"}
    write(files | {"ref.py": reference})
    job, options = Job(twice(top=REFERENCE), device=device.name), TuneOptions(1, strategy="random", counters="none")
    [study] = build_header(job, "twice.h", options).studies
    assert study.description.files_read.keys() == files.keys()
    for name, text in files.items():
        write({name: text[:-1] + "3"})  # as long as before, and within the same second
        assert not autotune.load_space(job.space).still_has(study.description.files_read)
        with pytest.raises(InputError, match=f"{name} changed"):
            build_header(job, "twice.h", locked=True)
        write({name: text})
    assert not build_header(job, "twice.h", locked=True).written
    write({"one.txt": "1.0"})
    assert tune(job.space).name != study.name


def test_a_finished_study_verifies_its_winner_again(twice, tune, monkeypatch):
    space = twice(reference="float(__import__('os').environ['FACTOR']) * src")
    monkeypatch.setenv("FACTOR", "2")
    name = tune(space).name
    monkeypatch.setenv("FACTOR", "3")
    with pytest.raises(NoResultError, match="Suspect the reference"):
        tune(space)
    stored = autotune.load_study(name)
    assert (stored.ending, len(stored.trials)) == (None, 1)


def test_spaces_whose_helpers_share_a_name_keep_their_own(twice, tmp_path, monkeypatch):
    text = twice(top=REFERENCE).read_text().replace("twice.cl", "../twice.cl")
    reference = "import helper\ndef reference(src):\n    import helper as again\n    return helper.K, again.K\n"
    for folder in "abc":
        write({f"{folder}/helper.py": f"K = {folder!r}", f"{folder}/ref.py": reference, f"{folder}/k.toml": text})
    monkeypatch.syspath_prepend(tmp_path / "c")
    monkeypatch.setitem(sys.modules, "helper", own := __import__("helper"))
    hooks = [autotune.load_space(f"{folder}/k.toml").reference for folder in "ab"]
    assert [hook({"src": 0}) for hook in hooks] == [("a", "a"), ("b", "b")]
    assert sys.modules.pop("helper") is own


def test_references_that_hold_handles(twice, device):
    np.savez("data.npz", factor=2)
    held = "import ctypes, numpy as np\nDATA, C = np.load('data.npz'), ctypes.CDLL(None)\n"
    write({"ref.py": held + "def reference(src): return {'dst': DATA['factor'] * C.abs(-1) * src}"})
    assert autotune.check(twice(top=REFERENCE), device=device).measurement.ok
    library, space = ctypes.CDLL(None), autotune.load_space(twice())
    with np.load("data.npz") as data:
        made = autotune.define_space(
            "k", code=space.source.text, parameters={"GROUP": [16]},
            buffers={"src": np.arange(256, dtype="f4"), "dst": {"type": "float32", "shape": 256, "access": "write"}},
            launch={"kernel": "twice", "global": 256, "local": "GROUP", "arguments": ["src", "dst", "int32(256)"]},
            reference=lambda src: {"dst": data["factor"] * library.abs(-1) * src},
        )  # fmt: skip
        assert autotune.check(made, device=device).measurement.ok
        with pytest.raises(InputError, match="cannot go to a cluster"):
            made.reference.require_portable()


def test_the_compiler_opens_the_include_that_was_hashed(twice, device):
    body = '\n#include "factor.h"\ndst[i] = FACTOR * src[i];'
    write({"factor.h": "#define FACTOR 2"})
    space = twice(body, reference="2 * src")
    Path("elsewhere").mkdir()
    os.chdir("elsewhere")
    write({"factor.h": "#define FACTOR 3"})
    assert autotune.check(space, device=device).measurement.ok
    space.with_name("factor.h").unlink()  # the working folder is the last resort
    assert autotune.load_space(space).source.files["elsewhere/factor.h"] == "#define FACTOR 3"


def test_an_include_that_a_macro_names_must_not_be_ambiguous():
    write({"k/k.cl": '#define FILE "f.h"\n#include FILE', "k/f.h": "1", "f.h": "2"})
    with pytest.raises(InputError, match="could be"):
        read_source(Path("k/k.cl"), [], "source")


def test_a_new_include_that_shadows_the_old_makes_a_build_stale(twice, device):
    write({"include/factor.h": "#define FACTOR 2"})
    job = Job(twice('\n#include "factor.h"\ndst[i] = FACTOR * src[i];', top='options = ["-I", "include"]').name)
    build_header(Job(job.space, device=device.name), "out/twice.h", TuneOptions(1, strategy="random", counters="none"))
    assert "\n  . \\\n" in Path("out/twice.h.d").read_text()
    write({"factor.h": "#define FACTOR 3"})
    with pytest.raises(InputError, match=r": factor\.h changed"):
        build_header(job, "out/twice.h", locked=True)


def test_a_file_whose_presence_is_tested_belongs_to_the_source():
    write({"k.cl": '#if __has_include("fast.h")\n#endif'})
    assert read_source(Path("k.cl"), [], "source").shadows == (Path.cwd() / "fast.h",)
    write({"fast.h": ""})
    assert read_source(Path("k.cl"), [], "source").files.keys() == {"k.cl", "fast.h"}


def test_the_environment_adds_no_compiler_options(twice, device, monkeypatch):
    monkeypatch.setenv("PYOPENCL_BUILD_OPTIONS", "-DFACTOR=3")
    body = "\n#ifndef FACTOR\n#define FACTOR 2\n#endif\ndst[i] = FACTOR * src[i];"
    assert autotune.check(twice(body, reference="2 * src"), device=device).measurement.ok


def test_a_tuner_keeps_to_its_study_when_another_takes_the_name():
    write({"a.csv": "p.A,status,time_ms\n1,ok,2\n2,ok,1", "b.csv": "p.B,status,time_ms\n7,ok,5"})
    first = autotune.tune("a.csv", trials=1, study="shared")
    with Store(writable=True) as store:
        store.follow(store.summary("shared"))
        autotune.tune("b.csv", study="shared")
        store.save_trial("shared", Trial(1, {"A": 2}, first.trials[0].measurement))
        assert store.study("shared").name == "shared.1"
    configs = {name: [trial.config for trial in autotune.load_study(name).trials] for name in ("shared", "shared.1")}
    assert configs == {"shared": [{"B": 7}], "shared.1": [{"A": 1}, {"A": 2}]}
