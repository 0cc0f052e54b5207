"""Signals, commands and rewards of target episodes against time."""

from collections.abc import Sequence
from itertools import cycle, islice
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from sim2real.analysis import style
from sim2real.analysis.style import COLOURS, ROLES, TICK_STEPS, Block
from sim2real.env.memory import PREVIOUS, STEPS
from sim2real.env.truth import TERM, TRUE
from sim2real.episodes import UNSCORED, Episode
from sim2real.errors import require, unknown
from sim2real.runs import Run
from sim2real.runs.damage import RunSnapshot
from sim2real.runs.journal import EPISODE_KINDS
from sim2real.runs.records import Manifest

MOST_COLUMNS = 24
MOST_FAINT = 10
_CLOCKS = ("time", "wall_time", "own_time")


class PlottedEpisode(NamedTuple):
    """An episode as it is drawn, with the `others` of its policy faintly behind it."""

    episode: Episode
    name: str
    colour: str
    dashes: str = "-"
    others: Sequence[Episode] = ()

    @property
    def label(self) -> str:
        ending = "" if self.episode.outcome == "complete" else f", {self.episode.outcome}"
        return f"{self.name}: return {self.episode.score:.4g}{ending}"


def episodes(
    run: Run,
    names: str | Sequence[str] | None = None,
    columns: Sequence[str] | None = None,
    fig: Figure | None = None,
) -> Figure:
    """Signals, commands and reward of target episodes against time, for any run with signals.

    By default it shows the verdict: the final policy's median episode, the nominal policy's with
    the same draws, and the others faintly. Before the verdict it shows the latest three episodes.

    Args:
        run: The run.
        names: One or more keys of `run.episodes`, to show those instead.
        columns: The columns to show, such as `["angle", "torque"]`. By default all, up to 24.
        fig: An empty `Figure` or `SubFigure` to draw in. By default a new one is made.

    Raises:
        InputError: If an episode or a column is unknown, or an episode has no recorded signals.
    """
    shown = choose(run, names, latest=3)
    known = list(dict.fromkeys(name for each in shown for name in each.episode.columns))
    for name in (columns := [columns] if isinstance(columns, str) else columns) or ():
        require(name in known, unknown("column", name, known))
    every = list(columns or signal_names(shown))
    plotted = every if columns else at_most(every, MOST_COLUMNS)
    title, count = "Episodes on the target", len(plotted)
    if any(each.others for each in shown):
        title = "A typical episode of the verdict, and faintly the others"
    if count < len(every):
        title += f" ({count} of {len(every)} columns; choose with columns=[...])"
    block = Block(count, 1 if count <= 3 else 2, 1.4) if count <= 8 else Block.of(count)
    fig, (made,) = style.panels(fig, block, title=title)
    draw(made, block, plotted, shown, run.provenance)
    return style.add_legend(fig)


def choose(run: Run, names: str | Sequence[str] | None, latest: int) -> list[PlottedEpisode]:
    """The episodes `names`, or else the verdict's typical ones, or else the `latest` few.

    A long run holds thousands of episodes, so only those that are needed are loaded.
    """
    contents = RunSnapshot(run.folder)
    steps = contents.steps(*EPISODE_KINDS)
    if names is not None:
        found = {}
        for name in [names] if isinstance(names, str) else names:
            require(name in steps, unknown("episode", str(name), steps))
            found[name] = contents.result(name)
            require(_has_signals(found[name]), f"the episode {name} has no recorded signals.")
        require(found, "name at least one episode. They are the keys of `run.episodes`.")
    elif typical := _typical(contents):
        return typical
    else:
        usable = ((s, e) for s in reversed(steps) if (e := contents.load(s)) and _has_signals(e))
        found = dict(reversed(list(islice(usable, latest))))
        require(found, f"{run.folder} has no target episode with recorded signals.")
    return list(map(PlottedEpisode, found.values(), found, cycle(COLOURS)))


def verdict_episodes(contents: RunSnapshot, role: str) -> list[Episode]:
    """The scored episodes behind the summary's `policy` or `baseline`, if it has that verdict."""
    prefix = "baseline" if role == "baseline" else contents.progress.get("verdict_step")
    steps = contents.steps("verdict_episodes") if contents.progress.get(role) else []
    loaded = (contents.load(step) for step in steps if step.startswith(f"{prefix}/"))
    return [episode for episode in loaded if episode and episode.outcome not in UNSCORED]


def _typical(contents: RunSnapshot) -> list[PlottedEpisode]:
    """The final policy's median episode, and the nominal policy's that had the same draws."""
    sides = {role: list(filter(_has_signals, verdict_episodes(contents, role))) for role in ROLES}
    if not (final := sides["policy"]):
        return []
    place = final.index(sorted(final, key=lambda episode: episode.score)[(len(final) - 1) // 2])
    return [
        PlottedEpisode(others.pop(min(place, len(others) - 1)), *ROLES[role], others)
        for role, others in sides.items()
        if others
    ]


def _has_signals(episode: Episode) -> bool:
    return len(episode.columns) > 1 and len(episode.columns.get("time", ())) > 1


def signal_names(shown: Sequence[PlottedEpisode]) -> list[str]:
    """The columns of these episodes, less the clocks and what only repeats another."""
    names = dict.fromkeys(name for each in shown for name in each.episode.columns)
    repeats = {prefix + name for name in names for prefix in (TRUE, PREVIOUS)}
    kept = [name for name in names if name not in (*_CLOCKS, STEPS, *repeats)] or ["time"]
    return sorted(kept, key=lambda name: (name == "reward", name.startswith(TERM)))


def span(episodes: Sequence[Episode]) -> tuple[float, float]:
    """The earliest and the latest time in these episodes, in seconds."""
    clocks = [episode.columns["time"] for episode in episodes]
    return min(clock[0] for clock in clocks), max(clock[-1] for clock in clocks)


def at_most(names: list[str], most: int) -> list[str]:
    """`most` of the names: the first and the last few, since commands and the reward come last."""
    return names if len(names) <= most else names[: most - most // 3] + names[-(most // 3) :]


def draw(
    made: Sequence[Axes],
    block: Block,
    columns: Sequence[str],
    shown: Sequence[PlottedEpisode],
    manifest: Manifest,
) -> None:
    """Plot each of `columns` against time in its own axes, for all the episodes `shown`."""
    units = _units(manifest)
    start, end = span([e for each in shown for e in (each.episode, *each.others)])
    for index, (axes, name) in enumerate(zip(made, columns, strict=True)):
        for each in shown:
            main: dict[str, Any] = {"lw": 1.3, "ls": each.dashes, "label": each.label, "zorder": 3}
            faint = [(other, {"lw": 0.6, "alpha": 0.2}) for other in each.others[:MOST_FAINT]]
            for episode, look in [(each.episode, main), *faint]:
                if name in (values := episode.columns):
                    axes.plot(values["time"], values[name], color=each.colour, **look)
        axes.set_xlim(start - 0.01 * (end - start), end + 0.01 * (end - start))
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=TICK_STEPS))
        axes.xaxis.set_major_locator(MaxNLocator(6 if block.columns < 3 else 4, steps=TICK_STEPS))
        title = style.with_unit(name, units.get(name, ""))
        style.label(axes, title, "time (s)" * block.lowest(index))


def _units(manifest: Manifest) -> dict[str, str]:
    """Each column's unit. Older runs hold none, or only those that an export needs."""
    units = {"reward": "per step"} | dict.fromkeys(_CLOCKS, "s")
    if spec := manifest.get("wiring"):
        units |= spec["readings"] | spec["inputs"]
        units |= {action["name"]: action["unit"] for action in spec["actions"]}
        units |= {name: f"{units[of]}/s" for name, of in spec["derived"].items() if units[of]}
    units |= manifest.get("scene", {}).get("units", {})
    return units | {TRUE + name: unit for name, unit in units.items()}
