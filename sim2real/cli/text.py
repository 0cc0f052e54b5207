"""Results as text for a terminal. Imports are made late, so that `--help` loads no library."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sim2real.runs.summary import Summary, WindowError
    from sim2real.study.evaluate import Evaluation
    from sim2real.study.preflight import StudyCheck


def table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Indented rows under a head, in aligned columns."""
    return _aligned([head, *_indented(rows)])


def titled(title: str, rows: Iterable[Sequence[object]]) -> str:
    """Indented rows in aligned columns, under a title that takes no part in the alignment."""
    return f"{title}\n{_aligned(_indented(rows))}"


def summary(s: "Summary", units: Mapping[str, str]) -> str:
    """A run's summary. `units` has the unit of each parameter."""
    from sim2real.runs import tables

    what = f"{how}, seed {s['seed']}, " if (how := tables.activity(s)) else ""
    parts = [f"{s['run']}: {s['state']} ({what}{s['seconds']:.0f} s)"]
    if s["command"] == "run":
        parts[0] += f"\n{tables.costs(s, s['budget'])}"
    if s.get("methods"):
        parts[0] += f"\nEach run may spend {s['budget']} target episodes before its verdict."
    results = tables.methods(s), tables.recorded(s), tables.verdict(s)
    parts += [table(head, rows) for head, rows in results if rows]
    if s["parameters"]:
        parts.append(titled(tables.parameters_title(s), _parameters(s, units)))
    if errors := tables.window_errors(s):
        parts.append(_window_errors(errors))
    if (whole := tables.whole_log_errors(s))[1]:
        parts.append(table(*whole))
    if check := s.get("calibration"):
        held = f"{check['coverage']:.0%} of the true values in {check['simulations']} simulations"
        parts.append(f"Calibration: 90% intervals held {held}.")
    if (engine := s["engine"]) and (engine["reason"] or engine["disagreement"] is not None):
        parts.append(tables.describe_engine(engine))
    parts += _repairs(s) + _warnings(s)
    if s["state"] == "waiting":
        parts.append(_waiting(s))
    if s["state"] == "interrupted":
        parts.append("The command that started this run resumes it.")
    return "\n\n".join(parts)


def evaluation(found: "Evaluation") -> str:
    """The result of `evaluate`."""
    from sim2real.runs.tables import returns

    if found.get("waiting"):
        return _waiting(found)
    return table(*returns({"new episodes": found["policy"], "with earlier ones": found["pooled"]}))


def log(name: str, found: Mapping[str, Any]) -> str:
    """The result of `logs` for the file `name`."""
    timing = ", with no time column"
    if found["rate"] is not None:
        timing = f" at {found['rate']:.6g} Hz, {found['duration']:.6g} s"
    episodes = f" in {found['episodes']:,} episodes" if "episodes" in found else ""
    lines = [f"{name}: {found['rows']:,} rows{episodes}{timing}"]
    if "topics" in found:
        lines = [f"{name}: {found['rows']:,} messages in {found['duration']:.6g} s"]
        for topic, each in found["topics"].items():
            lines.append(f"{topic}: {each['type']}, {each['messages']:,} at {each['rate']:.4g} Hz")
            fields = [column.removeprefix(topic) for column in each["columns"]]
            more = f" and {len(fields) - 40} more" * (len(fields) > 40)
            lines += [f"  {', '.join(fields[:40])}{more}"] * bool(fields)
    else:
        lines.append(f"Columns: {', '.join(found['columns'])}")
    if found["header"]:
        lines.append(f"Header: {', '.join(f'{k} = {v}' for k, v in found['header'].items())}")
    repairs = _listed("Repairs", found["repairs"]) if found["repairs"] else "No repairs."
    ready = found.get("logs_table", "")
    return "\n".join([*lines, repairs, *["", ready] * ("\n" in ready)])


def check(found: "StudyCheck") -> str:
    """The result of `check`."""
    from sim2real.runs.tables import describe_engine
    from sim2real.targets.scoring import describe

    rows = [
        [name, f"{p['low']:.4g} to {p['high']:.4g}", p["unit"], _short(p["effect"])]
        for name, p in found["parameters"].items()
    ]
    corners, cost = found["corners"], found["estimate"]
    time = "Its time cannot be told for a method or learner of your own."
    if cost["seconds"]:
        scale, unit = (1, "s") if cost["seconds"][1] < 200 else (60, "min")
        span = " to ".join(dict.fromkeys(f"{each / scale:.0f}" for each in cost["seconds"]))
        time = f"It should compute for roughly {span} {unit}."
    note = "The effect is how much the signals change over a range, as a share of their own motion"
    parts = [
        f"{table(['Parameter', 'range', '', 'effect'], rows)}\n{note}.",
        describe_engine(found["engine"]),
        f"{corners['diverged']} of {corners['tried']} corners of the ranges diverged.",
        f"The study takes at most {cost['target_episodes']} target episodes and "
        f"{cost['verdict_episodes']} for the verdict: {cost['target_seconds']:.0f} s on a "
        f"robot, without resets. {describe(found['returns'])}\n{time}",
    ]
    return "\n\n".join(parts + _warnings(found))


def replay(found: Mapping[str, Any]) -> str:
    """The result of `replay`: a row for each log, and one for all if there are several."""
    from sim2real.runs.tables import describe_engine

    rows = []
    for name, s in [*found["logs"].items(), *[("all", found)] * (len(found["logs"]) > 1)]:
        errors = ("diverged" if s[key] is None else _short(s[key]) for key in ("mae", "rmse"))
        rows.append([name, *errors, s["unit"], f"{s['rows']:,}"])
    parts = [table(["Replayed", "mean error", "RMS error", "", "rows"], rows)]
    parts += [describe_engine(found["engine"]), *_repairs(found)]
    parts += [_listed("Wrote", found["files"])] if found["files"] else []
    return "\n\n".join(parts + _warnings(found))


def robot(found: Mapping[str, Any]) -> str:
    """The result of `check-robot`."""
    parts, rate = [], found["rate"]
    if rate:
        late = "" if found["errors"] else f", and {found['missed_deadlines']} missed deadlines"
        parts.append(f"{rate:.4g} steps a second for the env's {found['expected_rate']:g}{late}.")
        latencies = [
            [label, *(_short(1e3 * value) for value in found["latency"][key].values())]
            for key, label in {"step": "per step", "own": "from reading to command"}.items()
        ]
        parts.append(table(["Milliseconds", "median", "99%", "most"], latencies))
    responses = [
        [name, r["signal"], *map(_short, (1e3 * r["delay"], r["change"], r["expected"]))]
        for name, r in found["actions"].items()
        if r["signal"]
    ]
    if responses:
        parts.append(table(["Action", "moved", "after ms", "by", "in the simulator"], responses))
    errors = "\n".join(f"Error: {error}" for error in found["errors"])
    return "\n\n".join([*parts, *_warnings(found), errors or "The adapter keeps its contract."])


def export(found: Mapping[str, Any]) -> str:
    """The result of exporting a policy."""
    left_out = [_listed("Not included", found["left_out"])] if found["left_out"] else []
    return "\n".join([f"Wrote {found['file']}, to be run at {found['rate']:g} Hz.", *left_out])


def export_model(found: Mapping[str, Any]) -> str:
    """The result of exporting a model."""
    parts = [f"Wrote {found['file']}, with {len(found['written'])} changed value(s)."]
    parts += [_listed("Not included", found["left_out"])] if found["left_out"] else []
    return "\n".join(parts + _warnings(found))


def export_distribution(file: str, found: Mapping[str, Any]) -> str:
    """The result of exporting a distribution."""
    first, *_ = columns = found["samples"].values()
    whose = "the robot" if found["describes_robot"] else "the training"
    what = f"{len(first):,} sample(s) of {len(columns)} parameter(s), which describe {whose}"
    return "\n".join([f"Wrote {file}, with {what}.", *_warnings(found)])


def robustness(found: Mapping[str, Any]) -> str:
    """A robustness map, at up to 11 evenly spaced values along each axis."""
    import numpy as np

    (name, values), *second = found["parameters"].items()
    head, grid = [name, "return"], [[value] for value in found["returns"]]
    if second:
        ((other, across),) = second
        head, grid = [f"{name} \\ {other}", *_some(across)], found["returns"]
    rows = [[value, *_some(row)] for value, row in zip(_some(values), _some(grid), strict=True)]
    lines = [f"Mean return {found['mean']:.4g}, and {found['worst']:.4g} in the worst cell."]
    if found["solved_share"] is not None:
        lines[0] += f" {found['solved_share']:.0%} of the cells are solved."
    if failed := float(np.mean(found["failures"])):
        lines[0] += f" {failed:.1%} of the episodes failed."
    if others := found["others"]:
        lines.append(f"Held at: {', '.join(f'{k} {v:.4g}' for k, v in others.items())}.")
    return "\n".join([_aligned([head, *rows]), "", *lines])


def _some(items: Sequence[Any]) -> list[Any]:
    return [items[i] for i in sorted({round(k * (len(items) - 1) / 10) for k in range(11)})]


def _parameters(s: "Summary", units: Mapping[str, str]) -> Iterable[Sequence[object]]:
    from sim2real.runs.tables import has_intervals

    for name, p in s["parameters"].items():
        interval = [f"90% in {p['low']:.4g} to {p['high']:.4g}"] * has_intervals(s)
        yield [name, p["estimate"], *interval, units.get(name, "")]


def _window_errors(errors: Mapping[str, "WindowError"]) -> str:
    rows = []
    for name, e in errors.items():
        sizes = map(_short, (e["rmse"], e["sample_rmse"], e["nominal_rmse"]))
        rows.append([name, *sizes, e["unit"], e["windows"]])
    return table(["RMS window error", "estimate", "median sample", "nominal", "", "windows"], rows)


def _waiting(found: Mapping[str, Any]) -> str:
    episodes: dict[tuple[str, str], list[str]] = {}
    for need in found["waiting"]:
        episodes.setdefault((need["folder"], need["needs"]), []).append(need["episode"])
    lines = [
        f"Waiting for a {what} of {', '.join(names)} in {Path(found['run'], folder)}"
        for (folder, what), names in episodes.items()
    ]
    return "\n".join([*lines, "README.txt there says how. Then run the same command again."])


def _warnings(found: Mapping[str, Any]) -> list[str]:
    return [f"Warning: {warning}" for warning in found["warnings"]]


def _repairs(found: Mapping[str, Any]) -> list[str]:
    from sim2real.runs.tables import repairs

    return [repairs(found["repairs"])] if found.get("repairs") else []


def _listed(title: str, lines: Sequence[str]) -> str:
    return "\n  ".join([f"{title}:", *lines])


def _short(value: float | None) -> str:
    return "-" if value is None else f"{value:.3g}"


def _indented(rows: Iterable[Sequence[object]]) -> list[Sequence[object]]:
    return [[f"  {name}", *cells] for name, *cells in rows]


def _aligned(rows: Sequence[Sequence[object]]) -> str:
    """Rows may differ in length. A float gets four digits, and None is a dash."""
    lines = [[_cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip_longest(*lines, fillvalue="")]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _cell(value: object) -> str:
    return "-" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
