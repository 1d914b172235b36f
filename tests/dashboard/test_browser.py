"""The pages in headless Chromium. The `page` fixture also fails a test on any console error or outside request."""

from dataclasses import replace
from pathlib import Path
from urllib.parse import urlencode

import pytest

import autotune
from autotune.dashboard.views import write_report
from autotune.measurement import Energy
from autotune.store import Store
from autotune.store.records import Contender, EnergyResult, Trial
from autotune.wording import factor, milliseconds

expect = pytest.importorskip("playwright.sync_api", reason="needs Playwright: pip install playwright").expect

STUDY_PLOTS = {"waterfall", "effects", "progress", "roofline", "counter", "heatmap", "parallel"}


@pytest.fixture
def visit(page, report):
    """Opens a study of the report, or the list of them, afresh, and waits for its plots."""
    page.goto(f"{report.as_uri()}#study=empty")
    expect(page.locator("h1")).to_have_text("empty")

    def go(name=None):
        route = urlencode({"study": name}) if name else "studies"
        page.goto(f"{report.as_uri()}#{route}")
        page.wait_for_selector(f'main[data-route="{route}"][aria-busy=false]')
        return page

    return go


def drawn(page):
    figures = page.locator("figure[data-part]:visible:has(.main-svg :is(.trace, .hm))")
    return set(figures.evaluate_all("figures => figures.map(figure => figure.dataset.part)"))


def traces(page, part):
    found = page.locator(f"[data-part={part}] .plot").evaluate("plot => plot.data")
    return {trace.get("name", at): trace for at, trace in enumerate(found)}


def axis_titles(page, part):
    return page.locator(f"[data-part={part}] :is(.xtitle, .ytitle)").all_text_contents()


def expect_rows(page, numbers):
    expect(page.locator("#trial-table [data-open]")).to_have_text([f"Trial {number}" for number in numbers])


def test_the_first_screen_answers_and_every_plot_is_drawn(visit, db):
    study, page = autotune.load_study("cpu", db), visit("cpu")
    explanation = autotune.explain_study(study)
    texts = [
        factor(study.speedup),
        "{:.2f} to {:.2f}".format(*explanation.speedup.interval),
        milliseconds(study.time_ms),
    ]
    for text in [*texts, explanation.limit.text, *(cause.text for cause in explanation.causes)]:
        expect(page.locator("#answer").get_by_text(text).first).to_be_in_viewport()
    assert drawn(page) == STUDY_PLOTS
    assert traces(page, "progress")["Failed"]["x"] == [t.number for t in study.trials if not t.measurement.ok]
    roofline = traces(page, "roofline")
    assert roofline["Winner"]["x"] == [1 / 8]
    assert roofline["Winner"]["y"] == pytest.approx([4096 / study.time_ms / 1e6])
    assert (roofline["Memory 500 GB/s"]["x"][1], roofline["Memory 500 GB/s"]["y"][1]) == (4, 2000)
    loads = page.locator("#line-0-7 tr", has_text="global loads").locator("td.number")
    expect(loads).to_have_text(["1.64 M", "4,096"])
    expect(page.locator("#sources")).to_contain_text("known-answer checks")


def test_a_trial_opens_to_its_counters_samples_and_timeline_or_its_failure(visit):
    page = visit("cpu")
    dialog = page.locator("dialog")
    page.locator("#open-0").press("Enter")
    expect(dialog.locator("tr", has_text="global_loads").first).to_contain_text("≈ 1.64 M")
    expect(dialog.locator("figure:has(.trace) h3")).to_have_text(["Samples", "Trial 0: timeline"])
    dialog.get_by_role("button", name="Compare with the winner").press("Enter")
    expect(dialog.locator("h2")).to_have_text("Winner and Trial 0")
    page.keyboard.press("Escape")
    expect(page.locator("#open-0")).to_be_focused()
    page.locator("#trial-table tr", has_text="compile error").get_by_role("button").click()
    expect(dialog.locator(".card", has_text="build log")).to_contain_text("eight is <b>not</b> allowed")


def test_a_recording_is_explained_without_ceilings_and_its_plots_follow_their_controls(visit, db):
    study, page = autotune.load_study("gpu", db), visit("gpu")
    assert drawn(page) == STUDY_PLOTS
    expect(page.locator("[data-part=roofline] figcaption")).to_contain_text("no ceilings")
    default_ms, *steps, winner_ms = traces(page, "waterfall")[0]["x"]
    assert (default_ms / winner_ms, winner_ms) == pytest.approx((study.speedup, study.time_ms))
    assert steps[0] == pytest.approx(autotune.explain_study(study).causes[0].saved_ms)
    page.select_option("[name=counter]", "l2_read_bytes")
    assert axis_titles(page, "counter") == ["l2_read_bytes (B)", "time (ms)"]
    counted = [study.counters(trial.measurement) for trial in study.trials]
    assert traces(page, "counter")["Trial"]["x"] == [c["l2_read_bytes"] for c in counted if "l2_read_bytes" in c]
    page.select_option("[name=x]", label="PAD")
    assert axis_titles(page, "heatmap")[0] == "PAD (value)"
    page.get_by_role("button", name="Next").click()
    expect_rows(page, [t.number for t in sorted(study.trials, key=lambda t: t.measurement.time_ms)[20:40]])


def test_an_unfinished_study_without_counters_shows_its_best_so_far(visit):
    page = visit("bare")
    expect(page.locator("#answer")).to_contain_text("4.00x So far")
    assert drawn(page) == {"progress", "heatmap", "parallel"}
    page.select_option("[name=by]", label="wall time")
    best = traces(page, "progress")["Fastest yet"]
    assert (best["x"], best["y"]) == ([10, 20, 40, 50], [4, 2, 1, 1])
    assert traces(page, "heatmap")[0]["text"] == [["4.00", "", "10.0"], ["2.00", "1.00", ""]]
    page.locator("[data-part=progress]").scroll_into_view_if_needed()
    page.locator("[data-part=progress] .point").nth(1).click(force=True)
    expect(page.locator("dialog h2")).to_have_text("Trial 1")


def test_trials_sort_filter_and_compare(visit):
    page = visit("bare")
    expect_rows(page, [3, 1, 0, 4, 2])
    page.locator("#sort-time").press("Enter")
    expect_rows(page, [4, 0, 1, 3, 2])  # a failure is last both ways
    expect(page.locator("#sort-time")).to_be_focused()
    page.locator("#sort-p0").click()
    expect_rows(page, [0, 1, 4, 2, 3])  # 2 comes before 16
    for words, numbers in (("a=1", [0, 1]), ("A=16, B=1", [3]), ("semicolon", [2]), ("nothing", [])):
        page.fill("[name=search]", words)
        expect_rows(page, numbers)
    page.click("[name=clear]")
    page.select_option("[data-parameter=A]", label="16")
    expect_rows(page, [2, 3])
    page.check("#tick-3")
    page.locator("[data-part=parallel]").scroll_into_view_if_needed()
    page.locator("[data-part=parallel] .point").first.click(force=True)
    expect_rows(page, [0, 1])
    page.click("[name=clear]")
    page.select_option("[name=status]", "ok")
    expect_rows(page, [0, 1, 4, 3])
    page.locator("#tick-4").press("Space")
    page.click("[name=compare]")
    expect(page.locator("dialog")).to_contain_text("Trial 3 is 10.00x as fast")
    expect(page.locator("dialog .differs")).to_have_text(["2", "0"])


def test_empty_and_failed_studies_say_what_happened(visit):
    page = visit("empty")
    expect(page.locator("#answer")).to_contain_text("No trial has finished yet")
    assert drawn(page) == set()
    visit("failed")
    expect(page.locator("#failures")).to_contain_text("Compile error in 2 trials")
    assert drawn(page) == {"progress"}
    page.locator("#failures").get_by_role("button", name="trial 0").click()
    expect(page.locator("dialog")).to_contain_text("k.cl:3: expected ';'")


@pytest.mark.parametrize(
    ("name", "text"), [("default-wins", "The default is the winner"), ("default-fails", "The default fails")]
)
def test_a_study_with_no_saving_says_why(visit, name, text):
    page = visit(name)
    expect(page.locator(".tiles")).to_contain_text(text)
    assert drawn(page) == {"progress", "parallel"}


def test_studies_compare_across_sizes_and_devices(visit):
    page = visit()
    curves = {
        part: {name: (t["x"], t["y"]) for name, t in traces(page, part).items()} for part in ("winners", "groups")
    }
    fixed, scaled = ([100, 400], [5, 2]), ([100, 400], [4, 12])
    assert curves["winners"] == {"winner of sweep-100": scaled, "winner of sweep-400": fixed}
    assert curves["groups"] == {"32 work-items": scaled, "64 work-items": fixed}
    page.get_by_label("Compare gpu").check()
    expect(page.locator("#winner-table tr", has_text="device")).to_contain_text("recording of convolution-H200")
    page.get_by_role("link", name="sweep-400").click()
    expect(page.locator("h1")).to_have_text("sweep-400")
    page.go_back()
    expect(page.locator("h1")).to_have_text("Studies")


def test_users_text_stays_text(visit, made_up):
    page = visit(made_up.markup)
    expect(page.locator("h1")).to_have_text(made_up.markup)
    expect(page.locator(".listing code")).to_have_text(f"// {made_up.markup}")
    ticks = page.locator("[data-part=heatmap] :is(.xtick, .ytick)").all_text_contents()
    assert set(ticks) - {""} == {made_up.markup[:27] + "…", "<i>x", "$x$", str(2**63 + 1)}
    page.locator("[data-part=progress]").scroll_into_view_if_needed()
    page.locator("[data-part=progress] .point").first.hover(force=True)
    expect(page.locator(".hovertext")).to_contain_text(f"A={made_up.markup}")
    page.click("#open-0")
    expect(page.locator("dialog pre")).to_have_text(made_up.markup)
    expect(page.locator("#leak")).to_have_count(0)
    visit()
    page.get_by_label(f"Compare {made_up.markup}").check()
    expect(page.locator("#winner-table")).to_contain_text(made_up.markup)
    expect(page.locator("#leak")).to_have_count(0)


def test_it_follows_the_theme_and_fits_a_phone(visit, page):
    def background():
        return page.locator("[data-part=waterfall] .main-svg").first

    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 360, "height": 740})
    for name in (None, "cpu"):
        assert visit(name).evaluate("document.documentElement.scrollWidth") == 360
    expect(background()).to_have_css("background-color", "rgb(24, 29, 37)")
    page.get_by_role("button", name="Light theme").press("Enter")
    expect(background()).to_have_css("background-color", "rgb(255, 255, 255)")
    page.get_by_role("link", name="Trials").press("Enter")
    page.keyboard.press("Tab")
    expect(page.locator("[name=search]")).to_be_focused()


def test_marks_that_cover_each_other_appear_on_zooming(page, made_up, tmp_path):
    made_up.add_study(
        "a.db", "many", [made_up.timed(1.0 + number % 2) for number in range(1100)], {"A": list(range(1100))}
    )
    write_report(tmp_path / "many.html", db="a.db")
    page.goto((tmp_path / "many.html").as_uri())
    page.wait_for_selector("main[aria-busy=false]")
    assert 100 < len(traces(page, "progress")["Trial"]["x"]) < 1100
    page.locator("[data-part=progress] .nsewdrag").scroll_into_view_if_needed()
    box = page.locator("[data-part=progress] .nsewdrag").bounding_box()
    page.mouse.move(box["x"] + 200, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 400, box["y"] + 102, steps=3)
    page.mouse.up()
    page.wait_for_function("document.querySelector('[data-part=progress] .plot').data[1].x.length === 1100")
    low, high = page.locator("[data-part=progress] .plot").evaluate("plot => plot.layout.xaxis.range")
    assert 0 < low < high < 550


def test_a_served_page_follows_a_study_from_before_its_start_to_its_end(page, serve, made_up, tmp_path):
    (tmp_path / "r.csv").write_text("p.A,p.B,status,time_ms\n1,0,ok,4\n1,1,ok,2\n2,0,ok,8\n2,1,ok,1\n")
    finished = autotune.tune("r.csv", strategy="exhaustive", db="whole.db")
    by_config = {tuple(trial.config.values()): trial for trial in finished.trials}
    page.add_init_script("{ const later = setTimeout; setTimeout = (call, ms) => later(call, Math.min(ms, 200)) }")
    page.goto(serve("--db", "live.db").url)
    expect(page.locator("main")).to_contain_text("There are no studies yet")
    with Store("live.db", writable=True) as store:
        store.create("live", finished.identity, finished.device, finished.description, finished.settings)
        page.get_by_role("link", name="live").click()
        expect(page.locator("#answer")).to_contain_text("No trial has finished yet")
        for number, config in enumerate([(1, 0), (1, 1), (2, 0), (2, 1)]):
            store.save_trial("live", Trial(number, by_config[config].config, by_config[config].measurement))
            if number == 1:
                expect_rows(page, [1, 0])
                page.fill("[name=search]", "B=1")
        expect_rows(page, [3, 1])
        expect(page.locator("[name=search]")).to_be_focused()
        assert traces(page, "progress")["Trial"]["y"] == [4, 2, 8, 1]
        store.save_ending("live", finished.ending)
    expect(page.locator("#answer")).to_contain_text("Why it wins")
    expect(page.locator("[data-part=effects] .point").first).to_be_attached()
    page.goto("about:blank")  # before the server stops


def test_a_study_of_energy_shows_its_front(page, tmp_path):
    Path("frugal.csv").write_text("p.A,status,time_ms\n1,ok,4\n2,ok,1.2\n3,ok,1\n4,ok,1.3\n")
    study = autotune.tune("frugal.csv", study="frugal", strategy="exhaustive")
    read = [
        Contender(t.config, replace(t.measurement, energy=Energy([mj - 2, mj, mj + 2], [t.measurement.time_ms] * 3)))
        for t, mj in zip(sorted(study.trials, key=lambda t: t.config["A"]), (400, 120, 200, 150), strict=True)
    ]
    ending = replace(study.ending, best=read[1], default=read[0], moves=[], energy=EnergyResult(read, {"A": 3}))
    with Store(writable=True) as store:
        store.save_ending("frugal", ending)
    write_report(tmp_path / "frugal.html")
    page.goto((tmp_path / "frugal.html").as_uri())
    expect(page.locator("#front")).to_contain_text("it draws 100 W against 200 W")
    expect(page.locator("#answer")).to_contain_text("120 mJ")
    page.wait_for_selector("[data-part=energy] .trace")
    found = traces(page, "energy")
    assert (found["Front"]["x"], found["Front"]["y"], found["Winner"]["y"]) == ([1, 1.2], [200, 120], [120])
    assert sorted(found["Beaten on both"]["y"]) == [150, 400]
