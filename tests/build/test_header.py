"""Headers are compiled and run, and their look-up is held to what the space itself works out."""

import re
import shlex
from pathlib import Path

import pytest
from msgspec.structs import replace

import autotune
from autotune.build.entry import formula_of
from autotune.build.lock import Formula, Winner
from autotune.build.lookup import lookup_header
from autotune.errors import InputError
from autotune.export.header import Constants, header_text
from autotune.space.enumeration import Enumeration
from autotune.space.reader import bundled_spaces, load_space, read_space

MATCHES = ["none", "default", "nearest", "exact"]
SHOW = r"""
#include <stdio.h>
static autotune_kernel k;
static void show(int match) {
    printf("%d|%s", match, k.options);
    for (int i = 0; i < k.launch_count; i++) {
        printf("|%s", k.launches[i].kernel);
        for (unsigned d = 0; d < k.launches[i].dimensions; d++)
            printf(" %zu/%zu", k.launches[i].global_size[d], k.launches[i].local_size[d]);
    }
    puts("");
}
"""
EXPRESSIONS = [
    "n // A", "-n // 4", "n % -3", "(3 - n) % 7", "n / 4", "n / 3", "n * 0.5 // 2", "n ** 2", "2 ** (n % 5)",
    "(n - 20) ** -1", "int(n ** 0.5)", "(A - 5) ** (n % 3)", "1 << n % 9", "-n >> 1", "n & 6 | 1 ^ n", "~n", "+n",
    "min(n, 7, 9)", "max(n, 7.5)", "abs(5 - n)", "int(-n / 2)", "ceil_div(n, 5)", "round_up(n, A)", "3 < n <= 12",
    "n in (1, A, 12)", "n not in [12]", "not n % 2", "n % 2 and 5", "n % 2 or 0.5", "n == 12 or 60 // (n - 12)",
    "n if A == 2 else 1 // (A - 2)", "'float4' if n % 4 == 0 else 'unsigned int'", "(KIND if n > 3 else 'b') == 'a'",
    "n * device.max_compute_units", "n * 2**33", "E0 + E1",
]  # fmt: skip


def small_space(n, **keys):
    given = {
        "code": "",
        "sizes": {"n": n},
        "parameters": {"A": [1, 2, 4], "KIND": ["a"]},
        "buffers": {"y": {"type": "float32", "shape": ["n"], "access": "write"}},
        "launch": {"kernel": "k", "global": ["n"], "arguments": ["y"]},
    }
    return read_space(given | keys, "small", "test", Path())


def winner(space, config, device, name="D", default_ms=2.0):
    about = {"kind": "gpu", "platform": "", "driver": "", "time_ms": 1, "noise": 0, "trials": 1}
    formula = formula_of(space, config, device)
    return Winner(device=name, sizes=space.sizes, default_ms=default_ms, formula=formula, **about)


def write(name, winners):
    Path(f"{name}.h").write_text(lookup_header(name, winners, winners[0].formula))


def program(names, calls, head="#define AUTOTUNE_UNVERIFIED_SIZES\n"):
    includes = head + "".join(f'#include "{name}.h"\n' for name in names)
    return includes + SHOW + "int main(void) {" + "".join(f"show({call});\n" for call in calls) + "return 0; }\n"


def expected_line(match, plan):
    def axes(launch):
        return [f"{a}/{b}" for a, b in zip(launch.global_size, launch.local_size or (0, 0, 0), strict=False)]

    launches = [" ".join([launch.kernel, *axes(launch)]) for launch in plan.launches]
    return "|".join([str(MATCHES.index(match)), " ".join(plan.build_options), *launches])


@pytest.mark.parametrize("compiler", [("cc", "-std=c99"), ("c++", "-x", "c++", "-std=c++11")], ids=["c99", "c++"])
def test_every_bundled_kernel_in_one_program_at_tuned_and_other_sizes(run_c, device, compiler):
    calls, expected = [], []
    for name in bundled_spaces():
        space = load_space(name)
        config = Enumeration(space, device).default
        write(name, [winner(space, config, device)])
        first = next(iter(space.sizes))
        for match, at in (("exact", space), ("nearest", load_space(name, {first: space.sizes[first] // 2 + 3}))):
            calls.append(f'{name}_lookup(&k, "D", {", ".join(map(str, at.sizes.values()))})')
            expected.append(expected_line(match, at.plan(config, device)))
    assert run_c(program(bundled_spaces(), calls), compiler) == expected


def test_c_and_the_lock_file_work_out_expressions_as_the_space_does(run_c, device):
    def numbers(options):
        texts = [option.partition("=")[2] for option in shlex.split(options)]
        return [(float(text), "." in text) if not text[0].isalpha() else text for text in texts]

    config, sizes = {"A": 2, "KIND": "a"}, [1, 3, 7, 12, 16, 1001]
    spaces = [small_space(n, defines={f"E{at}": text for at, text in enumerate(EXPRESSIONS)}) for n in sizes]
    tuned = winner(spaces[0], config, device)
    write("small", [tuned])
    lines = run_c(program(["small"], [f'small_lookup(&k, "D", {n})' for n in sizes]), libraries=["-lm"])
    for space, line in zip(spaces, lines, strict=True):
        plan = space.plan(config, device)
        assert numbers(line.split("|")[1]) == numbers(" ".join(plan.build_options))
        assert tuned.formula.scope(space.sizes) == pytest.approx(plan.values)


def test_the_look_up_falls_back_on_the_nearest_valid_size_and_then_the_default(run_c, device):
    def tuned(n, a, name, default_ms=2.0):
        space = small_space(n, constraints=["n % A == 0", "100 // (n - 77) != 1000", "n < 5000"])
        return winner(space, {"A": a, "KIND": "a"}, device, name, default_ms)

    write("small", [tuned(9, 1, "Other"), tuned(16, 2, "GPU 1"), tuned(1024, 4, "GPU 1")])
    write("unsound", [tuned(16, 2, "GPU 1", default_ms=None)])
    cases = {
        'small_lookup(&k, "GPU 1", 1024)': "3|-DA=4",
        'small_lookup(&k, "  GPU 1 ", 16)': "3|-DA=2",
        'small_lookup(&k, "GPU 1", 200)': "2|-DA=4",  # nearer by ratio, though not by difference
        'small_lookup(&k, "GPU 1", 100)': "2|-DA=2",
        'small_lookup(&k, "GPU 1", 1022)': "2|-DA=2",
        'small_lookup(&k, "GPU 1", 1023)': "1|-DA=1",
        'small_lookup(&k, "GPU 10", 16)': "1|-DA=1",
        "small_lookup(&k, NULL, 16)": "1|-DA=1",
        'small_lookup(&k, "GPU 1", 77)': "0|",
        'small_lookup(&k, "GPU 1", 8192)': "0|",
        'small_lookup(&k, "GPU 1", 0)': "0|",
        'unsound_lookup(&k, "Other", 16)': "0|",
    }
    assert [line.split(" ")[0] for line in run_c(program(["small", "unsound"], cases))] == list(cases.values())


def test_by_default_the_look_up_serves_only_sizes_that_were_verified(run_c, device):
    tuned = replace(winner(small_space(16), {"A": 2, "KIND": "a"}, device), also_verified=[{"n": 20}])
    default = formula_of(small_space(16), {"A": 1, "KIND": "a"}, device)
    Path("small.h").write_text(lookup_header("small", [tuned], default))
    cases = {
        ('"D"', 16): "3|-DA=2",
        ('"D"', 20): "2|-DA=2",
        ('"D"', 18): "0|",
        ('"E"', 16): "1|-DA=1",
        ('"E"', 20): "0|",
    }
    calls = [f"small_lookup(&k, {name}, {n})" for name, n in cases]
    assert [line.split(" ")[0] for line in run_c(program(["small"], calls, head=""))] == list(cases.values())


def test_two_headers_with_one_prefix_stop_the_compile_but_one_may_come_twice(run_c, device):
    for name, a in ("one", 1), ("two", 2):
        tuned = winner(small_space(4), {"A": a, "KIND": "a"}, device)
        Path(f"{name}.h").write_text(lookup_header("small", [tuned], tuned.formula))
    assert run_c(program(["one", "one"], ['small_lookup(&k, "D", 4)']))[0].startswith("3|-DA=1")
    with pytest.raises(AssertionError, match="another --name"):
        run_c(program(["one", "two"], []))


def test_no_word_of_a_header_is_barred_as_a_parameters_name(run_c, device):
    tuned = winner(small_space(4), {"A": 1, "KIND": "a"}, device)
    text = re.sub(
        r'/\*.*?\*/|"(?:\\.|[^"\\])*"|#include.*?\n', "", lookup_header("small", [tuned], tuned.formula), flags=re.S
    )
    c = "NULL char const continue defined double enum for if inline int long return size_t sizeof static struct typedef"
    words = {word.rstrip("_") for word in re.findall(r"\b[A-Za-z]\w*", text)} - {*c.split(), "unsigned", "void", "main"}
    macros = dict.fromkeys(
        {word for word in words if not word.lower().startswith("small")} | {"BUILD_OPTIONS", "AUTOTUNE_H"}, "7"
    )
    Path("first.h").write_text(header_text("first", Constants("D", {}, macros, "", []), short_names=True))
    write("small", [tuned])
    source = """#include <stdio.h>
#include <string.h>
#include "first.h"
#include "small.h"
int main(void) {
    autotune_kernel found;
    small_lookup(&found, "D", 4);
    printf("%u %d %d", found.launches[0].dimensions, FIRST_dimensions, FIRST_BUILD_OPTIONS_);
    return 0;
}
"""
    assert run_c(source) == ["1 7 7"]


def test_options_and_kernel_names_follow_the_sizes(run_c, device):
    launch = {"kernel": "k{A}_{ODD}", "global": ["n"], "arguments": ["y"]}
    keys = {"defines": {"ODD": "n % 2"}, "options": ["-DN={n} -DB={A}"], "launch": launch}
    write("small", [winner(small_space(4, **keys), {"A": 2, "KIND": "a"}, device)])
    assert '#define SMALL_LAUNCH0_KERNEL "k2_0"' in Path("small.h").read_text()
    lines = run_c(program(["small"], ['small_lookup(&k, "D", 5)']))
    assert lines == ["2|-DN=5 -DB=2 -DA=2 -DKIND=a -DODD=1|k2_1 5/0"]


def test_short_names_come_with_a_single_winner_and_go_when_two_headers_share_one(run_c, device):
    for name, macros in {"one": {"TILE": "8", "group": "1"}, "two": {"TILE": "16"}}.items():
        Path(f"{name}.h").write_text(header_text(name, Constants("D", {}, macros, "", []), short_names=True))
    write("many", [winner(small_space(n), {"A": 2, "KIND": "a"}, device) for n in (2, 4)])
    source = """#include "many.h"
#include "one.h"
static const int first = TILE;
#include "two.h"
#if defined(TILE) || defined(A)
#error
#endif
int main(void) { printf("%d %d %d %d %d", first, ONE_TILE, TWO_TILE, group, MANY_A); return 0; }
"""
    assert run_c(source) == ["8 8 16 1 2"]


@pytest.mark.parametrize("text", ['*/ "x\\', "a\n#error", "??/", "é // x", "it's"])
def test_users_text_stays_text(run_c, device, text):
    tuned = replace(winner(small_space(4), {"A": 1, "KIND": "a"}, device, text), formula=Formula({"A": text}))
    Path("odd.h").write_text(lookup_header(f"odd {text}", [tuned], tuned.formula))
    prefix = Path("odd.h").read_text().split("#ifdef ")[1].partition("_AUTOTUNE_H")[0]
    main = f"""autotune_kernel k; {prefix.lower()}_lookup(&k, {prefix}_TUNED_DEVICE, 4);
        printf("%s %s %d", A, autotune_macro(&k, "A")->text, strcmp(k.options, {prefix}_BUILD_OPTIONS));"""
    assert run_c(f'#include "odd.h"\nint main(void) {{ {main} return 0; }}\n') == f"{text} {text} 0".splitlines()


def test_a_name_that_c_cannot_take_is_refused():
    with pytest.raises(InputError, match="cannot be a name in C"):
        header_text("k", Constants("D", {}, {"a-b": "1"}, "", []), short_names=True)


def test_an_exported_header_has_a_builds_macros(project):
    exported = autotune.export_study(autotune.load_study("scale-1"), "header").splitlines()
    prefixed = [line for line in exported if line.startswith("#define SCALE_")]
    assert len(prefixed) == 11
    assert set(prefixed) <= set(Path("scale.h").read_text().splitlines())
