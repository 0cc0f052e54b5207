"""A run's verdict in plain words: did it transfer, how sure, what was wrong, what next."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from sim2real.domain import Range

Summary: TypeAlias = Mapping[str, Any]
Tone: TypeAlias = Literal["good", "mixed", "bad", "open"]

RELIABLE = 0.8
"""The share of successes from which a policy counts as transferred."""

MOST_NAMED = 5

_SIMULATED = {"held-out": "a held-out simulator", "gymnasium": "a Gymnasium env"}
_UNFINISHED = {
    "running": ("This run is still going.", "Write the report again when it has finished."),
    "interrupted": ("This run was interrupted.", "The command that started it resumes it."),
    "waiting": (
        "This run is waiting for episodes from a person.",
        "Bring what README.txt in its folder manual/ asks for, then run the same command again.",
    ),
}


@dataclass(frozen=True)
class Words:
    tone: Tone
    headline: str
    sureness: list[str]
    wrong: list[str]
    next: list[str]


def verdict(s: Summary, manifest: Mapping[str, Any]) -> Words:
    target = manifest["study"]["target"]["name"]
    judge = {"run": _transfer, "identify": _fit, "compare": _ranking, "record": _recording}
    if s["state"] == "finished":
        tone, headline, sureness, steps = judge.get(s["command"], _transfer)(s)
    else:
        opening, step = _UNFINISHED[s["state"]]
        tone, headline, sureness, steps = "open", f"{opening} It has no verdict yet.", [], [step]
        if scores := [row["score"] for row in s["history"] if row.get("score") is not None]:
            sureness = [
                f"The best of {_count(len(scores), 'score')} so far is {max(scores):.4g}. "
                "The best of several flatters its policy."
            ]
    if target in _SIMULATED and s["command"] != "identify":
        sureness.append(f"The target was {_SIMULATED[target]}, not a robot.")
    if s.get("misfit") and s["command"] == "run":
        steps.insert(0, "Mend the misfit that the warnings describe.")
    return Words(tone, headline, sureness, _wrong(s, manifest), steps)


def _transfer(s: Summary) -> tuple[Tone, str, list[str], list[str]]:
    ours, nominal = s["policy"], s["baseline"]
    if not ours:
        if any("final policy missed its threshold" in text for text in s["warnings"]):
            steps = ["Train for longer, or narrow the ranges."]
            return "bad", "The final policy missed its threshold, so no robot got it.", [], steps
        steps = ["Raise target.verdict_episodes, and run the same command again."]
        return "open", "The final policy has not been tried on the target.", [], steps
    n, wins = ours["episodes"], ours["successes"]
    returns = f"Its mean return is {ours['mean']:.4g}"
    returns += f", against {nominal['mean']:.4g} for the nominal policy." if nominal else "."
    order = _order(ours, nominal) if nominal else 0
    sureness = [
        f"The verdict rests on {_count(n, 'fresh episode')}, which took no part in any choice."
    ]
    if ours["low"] is not None:
        sureness.append(f"The 95% interval of the mean return is {_interval(ours)}.")
    tone: Tone
    if wins is not None:
        tone = "good" if wins >= RELIABLE * n else "mixed" if wins else "bad"
        opening = {"good": "transferred", "mixed": "transferred in part", "bad": "did not transfer"}
        headline = f"The policy {opening[tone]}: it succeeded in {wins} of {_count(n, 'episode')}."
        sureness.append(
            f"With 95% confidence its success rate is {ours['success_low']:.0%} to "
            f"{ours['success_high']:.0%}."
        )
    else:
        tone, headline = _BY_ORDER[order] if nominal else ("open", "Transfer cannot be judged.")
        sureness.append("The task defines no success, so only returns can be compared.")
    if nominal and not order:
        sureness.append("These episodes cannot tell it from the nominal policy.")
    if nominal and order < 0 and wins is not None:
        sureness.append("The nominal policy did better.")
    return tone, f"{headline} {returns}", sureness, _advice(s, tone, order)


_BY_ORDER: dict[int, tuple[Tone, str]] = {
    1: ("good", "The policy beats the nominal one on the target."),
    0: ("mixed", "The policy is not clearly better than the nominal one."),
    -1: ("bad", "The policy did worse than the nominal one."),
}


def _advice(s: Summary, tone: Tone, order: int) -> list[str]:
    steps = []
    if tone == "good":
        steps.append("Deploy it with `sim2real export`, and see its margins with `robustness`.")
    elif tone == "open":
        steps.append("Give the env a `success` condition, or set target.baseline = true.")
    elif s["parameters_kind"] == "training":
        steps.append("Try the method npdr, which says whether these parameters explain the target.")
        if s["target_episodes"]:
            steps.append("Raise target.episodes: the same command then continues this run.")
    else:
        steps.append(
            "Compare the simulated return below with the target's. If both are low, train for "
            "longer; if only the target's is, add parameters such as delay or friction."
        )
    nominal = s["baseline"]
    if (
        nominal
        and order <= 0
        and (nominal.get("successes") or 0) >= RELIABLE * nominal.get("episodes", 1)
    ):
        steps.append("The nominal policy succeeds too, so there may be no gap to close.")
    if s["policy"]["episodes"] < 30 and tone != "bad":
        steps.append("For narrower intervals, add episodes with `sim2real evaluate`.")
    return steps


def _fit(s: Summary) -> tuple[Tone, str, list[str], list[str]]:
    held_back, scores = s.get("validation"), s.get("validation") or s["fit"]
    ours, nominal, unit = scores["rmse"], scores["nominal_rmse"], scores["unit"]
    if s["misfit"]:
        steps = ["Check the logs' signs and units, then the ranges, then what the model lacks."]
        return "bad", "No values in these ranges explain the logs.", [], steps
    if ours is None and scores["windows"]:
        steps = ["Raise the env's substeps, or fit on logs that cover the same kind of motion."]
        return "bad", "The identified simulator diverges on the logs.", [], steps
    unseen = held_back and not any("among the fitted logs" in text for text in s["warnings"])
    tone: Tone = "open"
    headline = "The parameters fit the logs, but no window could be scored."
    if ours is not None:
        tone = "good" if nominal is None or ours < nominal else "mixed"
        before = "diverges" if nominal is None else f"misses by {nominal:.3g}"
        headline = (
            f"The identified simulator misses the logs by {ours:.3g} {unit}".rstrip()
            + f" over {s['fit']['window']:g} s, where the nominal one {before}."
        )
    sureness = [
        f"That is over {_count(scores['windows'], 'window')} of "
        + ("logs that took no part in the fit." if unseen else "the fitted logs, which flatters.")
    ]
    if check := s.get("calibration"):
        sureness.append(
            f"In simulation, 90% intervals held {check['coverage']:.0%} of true values."
        )
    steps = ["Score it on other logs with --validate."] * (not unseen)
    if tone == "mixed":
        return tone, headline, sureness, ["Check the logs' signs and units, and the ranges."]
    steps.append("Train on it: run a study with `prior` set to this run, and the method prior.")
    return tone, headline, sureness, steps


def _ranking(s: Summary) -> tuple[Tone, str, list[str], list[str]]:
    done = {name: m for name, m in s["methods"].items() if m["mean"] is not None}
    if not done:
        return "bad", "Every run failed.", [], ["Mend what the warnings name."]
    name, *others = sorted(done, key=lambda each: -done[each]["mean"])
    best, seeds = done[name], len(done[name]["seeds"]) - done[name]["failed"]
    tied = [other for other in others if _order(best, done[other]) == 0]
    headline = (
        f"{name} has the highest mean return, {best['mean']:.4g}, from "
        f"{best['target_episodes']:.3g} target episodes a run."
    )
    sureness = [f"That is over {_count(seeds, 'seed')}."]
    if best["low"] is not None:
        sureness.append(f"Its 95% interval is {_interval(best)}.")
    steps = [f"Run {name} on your robot."]
    if tied:
        cheapest = min([name, *tied], key=lambda each: done[each]["target_episodes"])
        sureness.append(f"These seeds cannot tell it from {', '.join(tied)}.")
        steps = [f"Add seeds with --seeds. Of the tied methods, {cheapest} takes fewest episodes."]
    for each, m in s["methods"].items():
        if m["failed"]:
            sureness.append(
                f"{each} failed in {m['failed']} of {_count(len(m['seeds']), 'seed')}. "
                "No mean counts those."
            )
    if best["failed"] or not others:
        steps = ["Mend the failed runs." if best["failed"] else "Compare it with another method."]
    return "mixed" if tied or best["failed"] or not others else "good", headline, sureness, steps


def _recording(s: Summary) -> tuple[Tone, str, list[str], list[str]]:
    early = sum(row["outcome"] != "complete" for row in s["history"])
    headline = f"It recorded {_count(len(s['history']), 'episode')}, of which {early} ended early."
    return "open", headline, [], ["Infer the parameters from them with `sim2real identify`."]


def _wrong(s: Summary, manifest: Mapping[str, Any]) -> list[str]:
    kind, nominal = s["parameters_kind"], manifest.get("nominal", {})
    if kind is None or not manifest["space"]:
        return []
    if kind == "training":
        return [f"{s['method']} cannot tell: what it trains on need not describe the robot."]
    if s.get("misfit"):
        return ["More than these parameters: no values in their ranges explain the data."]
    loose = [name for group in s.get("undetermined", []) for name in group]
    ranges, found = {each["name"]: each for each in manifest["space"]}, []
    for name, p in s["parameters"].items():
        each, before = ranges[name], nominal.get(name, p["estimate"])
        scale = Range(**each)
        shift = float(
            np.ptp(scale.to_unit(np.clip([p["estimate"], before], scale.low, scale.high)))
        )
        shift = max(shift, abs(p["estimate"] - before) / scale.width)
        if name not in loose and not p["low"] <= before <= p["high"] and shift > 0.02:
            interval = f" (90% in {_interval(p)})" * (kind == "posterior")
            value = f"{p['estimate']:.4g} {each['unit']}".rstrip()
            found.append((shift, f"{name} is {value}{interval}, not {before:.4g}."))
    texts = [text for _, text in sorted(found, reverse=True)]
    if len(texts) > MOST_NAMED:
        texts[MOST_NAMED:] = [f"The table below has {len(texts) - MOST_NAMED} more."]
    texts = texts or ["No parameter clearly differs from its nominal value."]
    return texts + [f"The data leaves {', '.join(loose)} open."] * bool(loose)


def _order(a: Summary, b: Summary) -> int:
    """1 or -1 if the 95% intervals do not overlap, else 0."""
    if a["low"] is None or b["low"] is None:
        return 0
    return int(a["low"] > b["high"]) - int(b["low"] > a["high"])


def _interval(s: Summary) -> str:
    return f"{s['low']:.4g} to {s['high']:.4g}"


def _count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"
