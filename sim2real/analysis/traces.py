"""Signals, commands and rewards of target episodes against time."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from sim2real.analysis.stored import Stored, typical
from sim2real.analysis.style import COLOURS, ROLES, Block, legend, panels, tidy, with_unit
from sim2real.episodes import Episode
from sim2real.errors import require, unknown
from sim2real.runs import Run

MOST_COLUMNS = 24
MOST_FAINT = 10
_CLOCKS = ("time", "wall_time", "own_time")


class Trace(NamedTuple):
    """An episode as it is drawn, with the `others` of its policy faintly behind it."""

    episode: Episode
    name: str
    colour: str
    dashes: str = "-"
    others: Sequence[Episode] = ()

    @property
    def label(self) -> str:
        outcome = self.episode.outcome
        return f"{self.name}: return {self.episode.score:.4g}" + f", {outcome}" * (
            outcome != "complete"
        )


def episodes(
    run: Run,
    names: str | Sequence[str] | None = None,
    columns: Sequence[str] | None = None,
    fig: Figure | None = None,
) -> Figure:
    """Traces of the episodes `names`, which are keys of `run.episodes`.

    By default they are the verdict's, final policy against nominal, and before that the latest.
    """
    traces = choose(run, names, latest=3)
    known = list(dict.fromkeys(name for each in traces for name in each.episode.columns))
    for name in (columns := [columns] if isinstance(columns, str) else columns) or ():
        require(name in known, unknown("column", name, known))
    every = list(columns or signals(traces))
    shown = every if columns else at_most(every, MOST_COLUMNS)
    title = "Episodes on the target"
    if any(each.others for each in traces):
        title = "A typical episode of the verdict, and faintly the others"
    if len(shown) < len(every):
        title += f" ({len(shown)} of {len(every)} columns; choose with columns=[...])"
    block = (
        Block(len(shown), 1 if len(shown) <= 3 else 2, 1.4)
        if len(shown) <= 8
        else Block.of(len(shown))
    )
    fig, (made,) = panels(fig, block, title=title)
    draw(made, block, shown, traces, run.provenance)
    legend(fig)
    return fig


def choose(run: Run, names: str | Sequence[str] | None, latest: int) -> list[Trace]:
    stored = Stored(run)
    if names is None and (verdict := stored.recorded_verdict()):
        return [
            Trace(episode, *ROLES[role], [e for e in verdict[role].values() if e is not episode])
            for role, episode in typical(verdict).items()
        ]
    found = stored.chosen(names, latest).items()
    return [Trace(e, name, colour) for (name, e), colour in zip(found, cycle(COLOURS))]


def signals(traces: Sequence[Trace]) -> list[str]:
    names = dict.fromkeys(name for each in traces for name in each.episode.columns)
    return [name for name in names if name not in _CLOCKS] or ["time"]


def span(shown: Sequence[Episode]) -> tuple[float, float]:
    clocks = [episode.columns["time"] for episode in shown]
    return min(clock[0] for clock in clocks), max(clock[-1] for clock in clocks)


def at_most(names: list[str], most: int) -> list[str]:
    """The first few and the last few, since commands and the reward come last."""
    return names if len(names) <= most else names[: most - most // 3] + names[-(most // 3) :]


def draw(
    made: Sequence[Axes],
    block: Block,
    columns: Sequence[str],
    traces: Sequence[Trace],
    manifest: Mapping[str, Any],
) -> None:
    units = _units(manifest)
    start, end = span([e for each in traces for e in (each.episode, *each.others)])
    for index, (axes, name) in enumerate(zip(made, columns, strict=True)):
        for each in traces:
            main: dict[str, Any] = {"lw": 1.3, "ls": each.dashes, "label": each.label, "zorder": 3}
            faint = [(other, {"lw": 0.6, "alpha": 0.2}) for other in each.others[:MOST_FAINT]]
            for episode, style in [(each.episode, main), *faint]:
                if name in (values := episode.columns):
                    axes.plot(values["time"], values[name], color=each.colour, **style)
        axes.set_xlim(start - 0.01 * (end - start), end + 0.01 * (end - start))
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_locator(
            MaxNLocator(6 if block.columns < 3 else 4, steps=[1, 2, 5, 10])
        )
        tidy(axes, with_unit(name, units.get(name, "")), "time (s)" * block.lowest(index))


def _units(manifest: Mapping[str, Any]) -> dict[str, str]:
    """Older runs hold no units, or only those that an export needs."""
    units = {"reward": "per step"} | dict.fromkeys(_CLOCKS, "s")
    if wiring := manifest.get("wiring"):
        units |= wiring["readings"] | wiring["inputs"]
        units |= {action["name"]: action["unit"] for action in wiring["actions"]}
        units |= {name: f"{units[of]}/s" for name, of in wiring["derived"].items() if units[of]}
    return units | manifest.get("scene", {}).get("units", {})
