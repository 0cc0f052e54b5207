"""Results as text for a terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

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
        interval = "-" if s["low"] is None else f"{s['low']:.4g} to {s['high']:.4g}"
        successes = "-"
        if s["successes"] is not None:
            successes = f"{s['successes']} ({s['success_low']:.0%} to {s['success_high']:.0%})"
        rows.append([f"  {name}", f"{s['mean']:.4g}", interval, str(s["episodes"]), successes])
    return table(rows)


def summary(s: Mapping[str, Any], units: Mapping[str, str]) -> str:
    parts = [
        f"{s['run']}: {s['state']} ({s['method']}, seed {s['seed']}, {s['seconds']:.0f} s)\n"
        f"{len(s['history'])} iterations, {s['target_episodes']} of {s['budget']} target "
        f"episodes and {s['verdict_episodes']} for the verdict, "
        f"{s['simulated_steps']:,} simulated steps"
    ]
    judged = {"final policy": s["policy"], "nominal policy": s["baseline"]}
    if s["policy"]:
        parts.append(returns({name: result for name, result in judged.items() if result}))
    if s["parameters"]:
        rows = [
            [
                f"  {name}",
                f"{p['estimate']:.4g}",
                f"90% in {p['low']:.4g} to {p['high']:.4g}",
                units.get(name, ""),
            ]
            for name, p in s["parameters"].items()
        ]
        parts.append(
            f"{_KINDS[s['parameters_kind']]}{'' if s['policy'] else ', so far'}\n{table(rows)}"
        )
    parts += [f"Warning: {warning}" for warning in s["warnings"]]
    if s["state"] == "interrupted":
        parts.append("The command that started this run resumes it.")
    return "\n\n".join(parts)
