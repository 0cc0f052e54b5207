"""Results as text for a terminal."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sim2real.runs.views import describe_engine

_KINDS = {
    "training": "Trained on (this need not describe the robot)",
    "posterior": "Posterior",
    "point": "Best fit",
}


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def returns(summaries: Mapping[str, Mapping[str, Any]]) -> str:
    rows = [["On the target", "return", "95% interval", "episodes", "successes (95% interval)"]]
    for name, s in summaries.items():
        successes = "-"
        if s["successes"] is not None:
            successes = f"{s['successes']} ({s['success_low']:.0%} to {s['success_high']:.0%})"
        rows.append([f"  {name}", f"{s['mean']:.4g}", _interval(s), str(s["episodes"]), successes])
    return table(rows)


def window_errors(scores: Mapping[str, Mapping[str, Any] | None]) -> str:
    rows = [["RMS window error", "estimate", "median sample", "nominal", "", "windows"]]
    for name, s in scores.items():
        if s:
            errors = (s[key] for key in ("rmse", "sample_rmse", "nominal_rmse"))
            rows.append([f"  {name}", *map(_number, errors), s["unit"], str(s["windows"])])
    return table(rows)


def log(name: str, found: Mapping[str, Any]) -> str:
    timing = ", with no time column"
    if found["rate"] is not None:
        timing = f" at {found['rate']:.6g} Hz, {found['duration']:.6g} s"
    lines = [f"{name}: {found['rows']:,} rows{timing}", f"Columns: {', '.join(found['columns'])}"]
    if found["header"]:
        lines.append(f"Header: {', '.join(f'{k} = {v}' for k, v in found['header'].items())}")
    repairs = _repairs("Repairs", found["repairs"]) if found["repairs"] else "No repairs."
    return "\n".join([*lines, repairs])


def check(found: Mapping[str, Any]) -> str:
    rows = [["Parameter", "range", "", "effect"]] + [
        [f"  {name}", f"{p['low']:.4g} to {p['high']:.4g}", p["unit"], _number(p["effect"])]
        for name, p in found["parameters"].items()
    ]
    corners, cost = found["corners"], found["estimate"]
    time = "Its time cannot be told for a method or learner of your own."
    if cost["seconds"]:
        scale, unit = (1, "s") if cost["seconds"][1] < 200 else (60, "min")
        span = " to ".join(dict.fromkeys(f"{each / scale:.0f}" for each in cost["seconds"]))
        time = f"It should compute for roughly {span} {unit}."
    return "\n\n".join(
        [
            f"{table(rows)}\nThe effect is how much the signals change over a range, as a share of "
            "their own motion.",
            describe_engine(found["engine"]),
            f"{corners['diverged']} of {corners['tried']} corners of the ranges diverged.",
            f"The study takes at most {cost['target_episodes']} target episodes and "
            f"{cost['verdict_episodes']} for the verdict: {cost['target_seconds']:.0f} s on a "
            f"robot, without resets.\n{time}",
            *(f"Warning: {warning}" for warning in found["warnings"]),
        ]
    )


def replay(found: Mapping[str, Any]) -> str:
    rows = [["Replayed", "mean error", "RMS error", "", "rows"]]
    for name, s in [*found["logs"].items(), *[("all", found)] * (len(found["logs"]) > 1)]:
        errors = ("diverged" if s[key] is None else _number(s[key]) for key in ("mae", "rmse"))
        rows.append([f"  {name}", *errors, s["unit"], f"{s['rows']:,}"])
    parts = [table(rows), describe_engine(found["engine"])]
    parts += [_repairs(f"Repaired in {name}", r) for name, r in found["repairs"].items()]
    parts += [_repairs("Wrote", found["files"])] if found["files"] else []
    return "\n\n".join(parts + [f"Warning: {warning}" for warning in found["warnings"]])


def robot(found: Mapping[str, Any]) -> str:
    parts = []
    if found["rate"]:
        rows = [["Milliseconds", "median", "99%", "most"]] + [
            [f"  {label}", *(_number(1e3 * value) for value in found["latency"][key].values())]
            for key, label in {"step": "per step", "own": "from reading to command"}.items()
        ]
        late = "" if found["errors"] else f", and {found['missed_deadlines']} missed deadlines"
        parts += [
            f"{found['rate']:.4g} steps a second for the env's {found['expected_rate']:g}{late}."
        ]
        parts.append(table(rows))
    if answers := {name: r for name, r in found["actions"].items() if r["signal"]}:
        rows = [["Action", "moved", "after ms", "by", "in the simulator"]] + [
            [
                f"  {name}",
                r["signal"],
                *map(_number, (1e3 * r["delay"], r["change"], r["expected"])),
            ]
            for name, r in answers.items()
        ]
        parts.append(table(rows))
    parts += [f"Warning: {warning}" for warning in found["warnings"]]
    errors = "\n".join(f"Error: {error}" for error in found["errors"])
    return "\n\n".join([*parts, errors or "The adapter keeps its contract."])


def export(found: Mapping[str, Any]) -> str:
    left_out = [_repairs("Not included", found["left_out"])] if found["left_out"] else []
    return "\n".join([f"Wrote {found['file']}, to be run at {found['rate']:g} Hz.", *left_out])


def waiting(found: Mapping[str, Any]) -> str:
    episodes: dict[tuple[str, str], list[str]] = {}
    for need in found["waiting"]:
        episodes.setdefault((need["folder"], need["needs"]), []).append(need["episode"])
    lines = [
        f"Waiting for a {what} of {', '.join(names)} in {Path(found['run'], folder)}"
        for (folder, what), names in episodes.items()
    ]
    return "\n".join([*lines, "README.txt there says how. Then run the same command again."])


def robustness(found: Mapping[str, Any]) -> str:
    """Along each axis, it shows some evenly spaced values."""
    (name, values), *second = found["parameters"].items()
    grid = found["returns"] if second else [[value] for value in found["returns"]]
    title, heads = second[0] if second else ("", [None])
    columns = _some(len(heads))
    rows = [[f"{name} \\ {title}", *(_number(heads[j], 4) for j in columns)]]
    rows = rows if second else [[name, "return"]]
    for i in _some(len(values)):
        rows.append([_number(values[i], 4), *(_number(grid[i][j], 4) for j in columns)])
    lines = [f"Mean return {found['mean']:.4g}, and {found['worst']:.4g} in the worst cell."]
    if found["solved_share"] is not None:
        lines[0] += f" {found['solved_share']:.0%} of the cells are solved."
    if failed := float(np.mean(found["failures"])):
        lines[0] += f" {failed:.1%} of the episodes failed."
    if others := found["others"]:
        lines.append(f"Held at: {', '.join(f'{k} {v:.4g}' for k, v in others.items())}.")
    return "\n".join([table(rows), "", *lines])


def _some(count: int) -> list[int]:
    return sorted({round(k * (count - 1) / 10) for k in range(11)})


def _methods(methods: Mapping[str, Mapping[str, Any]]) -> str:
    rows = [["Method", "return", "95% interval", "target episodes", "seconds", "by seed"]]
    for name, m in methods.items():
        seeds = ["failed" if s["error"] else _number(s["return"], 4) for s in m["seeds"]]
        costs = (_number(m[key], 4) for key in ("target_episodes", "seconds"))
        rows.append([f"  {name}", _number(m["mean"], 4), _interval(m), *costs, *seeds])
    width = max(map(len, rows))
    return table([row + [""] * (width - len(row)) for row in rows])


def _interval(s: Mapping[str, Any]) -> str:
    return "-" if s["low"] is None else f"{s['low']:.4g} to {s['high']:.4g}"


def _number(value: float | None, digits: int = 3) -> str:
    return "-" if value is None else f"{value:.{digits}g}"


def _parameters(s: Mapping[str, Any], units: Mapping[str, str]) -> str:
    kind, rows = s["parameters_kind"], []
    for name, p in s["parameters"].items():
        interval = [] if kind == "point" else [f"90% in {p['low']:.4g} to {p['high']:.4g}"]
        rows.append([f"  {name}", f"{p['estimate']:.4g}", *interval, units.get(name, "")])
    return f"{_KINDS[kind]}{'' if s['state'] == 'finished' else ', so far'}\n{table(rows)}"


def _repairs(title: str, repairs: Sequence[str]) -> str:
    return "\n  ".join([f"{title}:", *repairs])


def summary(s: Mapping[str, Any], units: Mapping[str, str]) -> str:
    how = {"identify": f"identify by {s['method']}", "run": s["method"]}.get(
        s["command"], s["command"]
    )
    what = f"{how}, seed {s['seed']}, " if how else ""
    parts = [f"{s['run']}: {s['state']} ({what}{s['seconds']:.0f} s)"]
    if s["command"] == "run":
        parts[0] += (
            f"\n{len(s['history'])} iterations, {s['target_episodes']} of {s['budget']} target "
            f"episodes and {s['verdict_episodes']} for the verdict, "
            f"{s['simulated_steps']:,} simulated steps"
        )
    if methods := s.get("methods"):
        parts[0] += f"\nEach run may spend {s['budget']} target episodes before its verdict."
        parts.append(_methods(methods))
    if files := s.get("files"):
        rows = [
            [f"  {f}", f"{r['score']:.4g}", r["outcome"]]
            for f, r in zip(files, s["history"], strict=True)
        ]
        parts.append(table([["Recorded", "return", "outcome"], *rows]))
    judged = {"final policy": s["policy"], "nominal policy": s["baseline"]}
    if s["policy"]:
        parts.append(returns({name: result for name, result in judged.items() if result}))
    if s["parameters"]:
        parts.append(_parameters(s, units))
    if s.get("fit"):
        parts.append(window_errors({"fitted logs": s["fit"], "validation": s.get("validation")}))
    if check := s.get("calibration"):
        parts.append(
            f"Calibration: 90% intervals held {check['coverage']:.0%} of the true values in "
            f"{check['simulations']} simulations."
        )
    if (engine := s["engine"]) and (engine["reason"] or engine["disagreement"] is not None):
        parts.append(describe_engine(engine))
    if repairs := s.get("repairs"):
        parts.append("\n".join(_repairs(f"Repaired in {name}", r) for name, r in repairs.items()))
    parts += [f"Warning: {warning}" for warning in s["warnings"]]
    if s["state"] == "waiting":
        parts.append(waiting(s))
    if s["state"] == "interrupted":
        parts.append("The command that started this run resumes it.")
    return "\n\n".join(parts)
