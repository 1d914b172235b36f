import contextlib
import shutil
import tomllib

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from autotune.errors import InputError
from autotune.space.enumeration import Enumeration
from autotune.space.reader import load_space, read_space


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    return path


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[parameters]", "[paramters]", "paramters: unknown key; did you mean 'parameters'"),
        ('access = "read"', 'acess = "read"', "buffers.src.acess: unknown key; did you mean 'access'"),
        ('access = "read"', 'access = "reed"', "buffers.src.access: unknown value 'reed'; did you mean 'read'"),
        ('local = ["GROUP"]', 'local = ["GRUOP"]', r"launch\[0\].local\[0\].*did you mean 'GROUP'"),
        ('local = ["GROUP"]', 'local = ["GROUP", 1]', r"launch\[0\].local: give 1 dimensions"),
        ('"int32(n)"', '"n"', r"arguments\[2\]: a scalar needs its type"),
        ('"int32(n)"', '"int8(n)"', r"arguments\[2\].*int8 cannot hold"),
        ('["src", ', '["scr", ', r"arguments\[0\]: unknown buffer 'scr'; did you mean 'src'"),
        ('"float32"', '"flaot32"', "buffers.src.type: unknown type 'flaot32'; did you mean 'float32'"),
        ("twice.cl", "gone.cl", "source: there is no file .*gone.cl"),
        ("[sizes]", 'reference = "gone.py:f"\n[sizes]', "reference: there is no file"),
        ("[sizes]", 'constraints = ["GROUP > 100"]\n[sizes]', r"constraints\[0\].*no configuration meets"),
        ("[buffers]", "[default]\nGROUP = 7\n[buffers]", "default.GROUP: 7 is not among"),
        ("n = 256", "n = 96\n[default]\nGROUP = 64", r"default: GROUP=64 is not valid.*multiple of local\[0\]"),
        ("n = 256", "n = 256\nGROUP = 1", r"parameters.GROUP: \[sizes\] has this name too"),
        ("[16, 32, 64]", "[]", "parameters.GROUP: give 1 to 10000 values"),
        ("[16, 32, 64]", '[16, "a\\nb"]', "parameters.GROUP: .*one line"),
        ('access = "write"', 'access = "scratch"', "buffers: nothing could be verified"),
        ('["n"], access = "write"', '["GROUP"], access = "write"', "buffers.dst: this output depends on GROUP"),
        ("[sizes]", "[sizes", "not valid TOML"),
    ],
)
def test_bad_input_names_the_file_and_key(twice, device, old, new, message):
    with pytest.raises(InputError, match=f"twice.toml.*{message}"):
        space = load_space(edit(twice(), old, new))
        space.plan(Enumeration(space, device).default, device)


def test_a_reference_that_asks_for_an_unknown_name(twice, tmp_path):
    path = twice(reference="src")
    edit(tmp_path / "twice.py", "(src)", "(scr)")
    with pytest.raises(InputError, match="unknown name 'scr'; did you mean 'src'"):
        load_space(path)


def test_files_as_windows_saves_them(twice, tmp_path, device):
    path = twice()
    identity = load_space(path).identity(device)
    for file in (path, tmp_path / "twice.cl"):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert load_space(path).identity(device) == identity
    path.write_text(path.read_text("utf-8-sig"), "utf-16")
    with pytest.raises(InputError, match="save it as UTF-8"):
        load_space(path)


def test_defines_are_derived_or_left_as_c(twice, device):
    defines = '[defines]\nREAL = "unsigned int"\nHALF = "GROUP // 2"\nSCALE = "0.5f"\nON = "HALF > 8"\n[buffers]'
    space = load_space(edit(twice(), "[buffers]", defines), defines={"SCALE": "2"})
    macros = {"GROUP": "32", "REAL": "unsigned int", "HALF": "16", "SCALE": "2", "ON": "1"}
    assert space.plan({"GROUP": 32}, device).macros == macros
    with pytest.raises(InputError, match="did you mean 'GROUP'"):
        load_space(edit(twice(), "[buffers]", '[defines]\nA = "n // GROUPP"\n[buffers]'))


def test_identity_follows_what_a_measurement_depends_on(twice, tmp_path, device):
    (tmp_path / "factor.h").write_text("#define FACTOR 2\n")
    path = twice('\n#include "factor.h"\ndst[i] = FACTOR * src[i];', reference="2 * src")
    seen = [load_space(path).identity(device)]
    edit(path, "[16, 32, 64]", "[8, 16, 32, 64, 128]")
    moved = shutil.copytree(tmp_path, tmp_path.with_name(f"{tmp_path.name}-moved"))
    assert load_space(moved / "twice.toml").identity(device) == seen[0]
    for file, old, new in [
        ("factor.h", "2", "2.0f"), ("twice.cl", "const int", "int"), ("twice.py", "2 * src", "src + src"),
        ("twice.toml", "n = 256", "n = 512"), ("twice.toml", "[sizes]", 'options = ["-cl-mad-enable"]\n[sizes]'),
        ("twice.toml", '"write"', '"write", rtol = 0.5'),
    ]:  # fmt: skip
        edit(tmp_path / file, old, new)
        seen.append(load_space(path).identity(device))
    assert len(set(seen)) == len(seen)


def test_a_huge_value_list_is_refused_at_once(twice, tmp_path):
    keys = tomllib.loads(twice().read_text()) | {"parameters": {"GROUP": range(10**12)}}
    with pytest.raises(InputError, match="give 1 to 10000 values"):
        read_space(keys, "twice", "twice", tmp_path)


def places(value):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return [place for key, child in children for place in [(value, key), *places(child)]]


JUNK = st.recursive(
    st.sampled_from([0, -1, 2.5, True, "", "n", "GROUP", "x y", "{A}", 10**30, np.inf, "1/0", "local(0)", "\0"]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["low", "file", "a b"]), inner, max_size=2)
    ),
    max_leaves=3,
)


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data(), JUNK)
def test_any_damage_to_a_space_is_an_input_error_or_harmless(twice, tmp_path, device, data, junk):
    top = 'constraints = ["GROUP > 1"]\noptions = ["-w"]\nbytes = "8 * n"\ncache = "warm"\ndefault = { GROUP = 16 }'
    keys = tomllib.loads(twice(top=top + '\ndefines = { A = "2 * GROUP" }').read_text())
    keys["buffers"]["src"] |= {"fill": {"low": 0, "high": 1}, "rtol": 0.1}
    holder, key = data.draw(st.sampled_from(places(keys)))
    holder[key] = junk
    with contextlib.suppress(InputError):
        space = read_space(keys, "twice", "twice", tmp_path)
        enumeration = Enumeration(space, device)
        assert space.plan(enumeration.default, device).config in enumeration.candidates
