"""How profiles are printed: one with its counters and source, or several as a table."""

from collections.abc import Mapping, Sequence

from autotune.cli.results import energy_text
from autotune.cli.terminal import heading, say, show_json, show_table
from autotune.config import config_text
from autotune.counters.catalogue import CATALOGUE
from autotune.counters.derived import line_counters, share_of_peak
from autotune.counters.occupancy import occupancy_limiter
from autotune.export.documents import Document, evidence_document, trial_document
from autotune.measure.samples import median_interval
from autotune.measurement import LineCounters, Measurement, Status
from autotune.prior.advice import Advice
from autotune.prior.evidence import evidence_text
from autotune.study.profiling import Profile
from autotune.wording import amount, digits, milliseconds, quantity

# heading -> the counters that it adds up; totals are shown for one work-item
_LINE_COLUMNS = {
    "loads": ["global_loads"], "sectors": ["load_sectors_per_request"], "lines": ["load_lines_per_request"],
    "stores": ["global_stores"], "sectors ": ["store_sectors_per_request"], "lines ": ["store_lines_per_request"],
    "local": ["local_loads", "local_stores"], "ways": ["bank_conflict_ways"], "barriers": ["barriers"],
    "ops": ["float_ops", "integer_ops", "special_ops"], "idle": ["divergence"],
}  # fmt: skip
_LEGEND = (
    "Counts are for one work-item; sectors and lines are for one request; ways is the bank conflict;"
    " idle is lanes lost to divergence. All are modelled from a trace."
)


def show_profiles(by_size: Sequence[Sequence[Profile]], size_names: Sequence[str], as_json: bool) -> None:
    profiles = [profile for profiles in by_size for profile in profiles]
    if as_json:
        documents = [_document(number, profile) for number, profile in enumerate(profiles)]
        return show_json(documents if len(documents) > 1 else documents[0])
    return _show_times(by_size, size_names) if len(profiles) > 1 else _show_profile(profiles[0])


def _document(number: int, profile: Profile) -> Document:
    lines = [{"file": at.file, "line": at.line, "counters": line_counters(at.counters)} for at in _lines(profile)]
    trial = trial_document(number, profile.config, profile.measurement, profile.device)
    advice = None if profile.advice is None else list(map(_advice_document, profile.advice))
    return trial | {"sizes": profile.description.sizes, "lines": lines, "advice": advice}


def _advice_document(one: Advice) -> Document:
    about = {"rewrite": one.rewrite, "changes": one.changes, "config": one.config, "predicted_gain": one.gain}
    return about | {"evidence": evidence_document(one.evidence), "file": one.file, "line": one.line}


def _lines(profile: Profile) -> list[LineCounters]:
    return [line for reading in profile.measurement.readings.values() for line in reading.lines]


def _show_times(by_size: Sequence[Sequence[Profile]], size_names: Sequence[str]) -> None:
    sizes = [config_text({name: profiles[0].description.sizes[name] for name in size_names}) for profiles in by_size]
    has_energy = any(profile.measurement.energy for profiles in by_size for profile in profiles)
    for unit, what, key in [
        ("Milliseconds", "time", "time_ms"),
        *[("Millijoules", "energy", "energy_mj")] * has_energy,
    ]:
        rows = [
            (config_text(row[0].config), *(_cell(profile.measurement, key) for profile in row))
            for row in zip(*by_size, strict=True)
        ]
        say(f"{unit} on {by_size[0][0].device.name}", "bold")
        show_table(["configuration", *(f">{size or what}" for size in sizes)], rows)


def _cell(measured: Measurement, key: str) -> str:
    return digits(value, 4) if (value := getattr(measured, key)) else measured.status


def _show_profile(profile: Profile) -> None:
    measured, about = profile.measurement, profile.description
    say(f"{about.space} on {profile.device.name}: {config_text(profile.config)}", "bold")
    if measured.time_ms is None:
        say(f"{measured.status}: {measured.reason}")
    else:
        energy = f", {energy_text(measured.energy)}" if measured.energy else ""
        say(f"{milliseconds(measured.time_ms, median_interval(measured.samples_ms))}{energy}, verified\n")
    if figures := profile.figures:
        rows = [
            (name, *quantity(figure.value, CATALOGUE[name].unit), _peak(name, profile),
             f"{figure.source}{', modelled' if figure.modelled else ''}")
            for name, figure in figures.items()
        ]  # fmt: skip
        show_table(["counter", ">value", "unit", ">of peak", "source"], rows)
    for file in dict.fromkeys(line.file for line in _lines(profile)):
        _show_source(file, profile)
    _show_notes(profile)
    if profile.advice is not None:
        _show_advice(profile.advice, about.source)


def _show_advice(advice: Sequence[Advice], main_file: str | None) -> None:
    heading("Rewrites worth trying")
    if not advice:
        return say("None is predicted to gain 5%. `autotune tune` measures them.")
    rows = []
    for one in advice:
        line = one.line if one.file in (None, main_file) else f"{one.line} of {one.file}"
        why = evidence_text(one.evidence) if one.evidence else "it helped similar kernels"
        rows.append((one.rewrite, f"{digits(one.gain, 2)}x", line, why, config_text(one.changes)))
    show_table(["rewrite", ">gain", ">line", "evidence", "settings"], rows)
    return say("Gains and evidence are modelled, and each row includes those above it. `autotune tune` measures them.")


def _peak(name: str, profile: Profile) -> str | None:
    share = share_of_peak(name, profile.counters, profile.calibration.sure_peaks)
    return None if share is None else f"{share:.0%}"


def _show_source(file: str, profile: Profile) -> None:
    items = profile.counters["work_items"]
    cells = {
        line.line: _line_cells(line_counters(line.counters), items) for line in _lines(profile) if line.file == file
    }
    columns = [title for title in _LINE_COLUMNS if any(title in row for row in cells.values())]
    numbered = enumerate(profile.description.files.get(file, "").removesuffix("\n").split("\n"), start=1)
    rows = [
        (*(cells.get(number, {}).get(title) for title in columns), number, text.expandtabs(4))
        for number, text in numbered
        if any(abs(number - counted) <= 2 for counted in cells)
    ]
    heading(file)
    show_table([*(f">{title}" for title in columns), ">line", ""], rows)


def _line_cells(counters: Mapping[str, float], items: float) -> dict[str, str]:
    cells = {}
    for title, names in _LINE_COLUMNS.items():
        total = sum(counters.get(name, 0) for name in names)
        is_redundant = title.startswith("lines") and (
            "global_load_sectors" in counters or "global_store_sectors" in counters
        )
        if total and not is_redundant:
            unit = CATALOGUE[names[0]].unit
            cells[title] = f"{total:.0%}" if unit == "share" else amount(total / items if unit == "count" else total)
    return cells


def _show_notes(profile: Profile) -> None:
    readings = profile.measurement.readings
    notes = [_LEGEND] if _lines(profile) else []
    notes += [f"Occupancy is limited by {limiter}."] if (limiter := occupancy_limiter(profile.counters)) else []
    notes += [f"{source}: {reading.note}" for source, reading in readings.items() if reading.note]
    notes += [f"No {source} counters: {why}" for source, why in profile.unused_sources.items()]
    for finding in (finding for reading in readings.values() for finding in reading.findings):
        notes.append(f"{'Fault' if finding.certain else 'Possible fault'}, {finding}")
    if profile.measurement.status is Status.COMPILE_ERROR:
        notes.append(profile.measurement.build_log)
    if notes:
        say("\n" + "\n".join(notes))
