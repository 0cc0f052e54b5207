"""A log as an episode, scored by the env's task like any other."""

from dataclasses import replace

import numpy as np

from sim2real.domain.space import Array
from sim2real.env import Env
from sim2real.episodes import Episode
from sim2real.errors import require
from sim2real.logs import Recording
from sim2real.policies.chirp import Playback
from sim2real.targets.control_loop import Filter, Values, at_rest, run_episode

MAX_LENGTH_RATIO = 1.1
"""A log over so many times the episode's length is refused, since its start is unclear."""

MAX_AFTER_FAILURE = 1.0
"""Seconds for which a log may go on after a failure. A longer time suggests a wrong zero."""


def episode_of(recording: Recording, env: Env, score: float | None) -> Episode:
    """Resample a log to the control rate, and score it by the env's reward.

    The log must start with the episode, have no gap, and either last the episode or end in a
    failure or at a state limit. A given `score` replaces the return and lifts those conditions.
    """
    env = env.as_measured()
    require(
        not recording.missing,
        f"{recording.name} has no column for {', '.join(recording.missing)}, which the task reads. "
        "Add it from given-<k>.csv, or name its column under [logs.columns].",
    )
    stretch = max(recording.stretches, key=lambda each: len(each[env.drives[0]]))
    times = np.arange(len(stretch[env.drives[0]])) / recording.rate
    # The state after the last command is seldom logged.
    steps = min(env.steps, int((times[-1] + 1 / recording.rate) * env.rate + 0.5))
    steps = steps if steps == env.steps else int(times[-1] * env.rate + 1e-6)
    name, duration = recording.name, env.steps * env.dt
    require(steps > 0, f"{name} is shorter than one control step. Check its time column.")
    series = dict(stretch)
    for state in env.measured:
        if state.name not in series and state.rate_of in series:
            series[state.name] = np.gradient(series[state.rate_of], times)
    edges = np.arange(steps + 1, dtype=float) * env.dt
    columns = {key: np.interp(edges, times, values) for key, values in series.items()}
    for key in env.drives:
        sums = np.r_[0, np.cumsum(np.r_[stretch[key], stretch[key][-1].repeat(env.steps)])]
        means = np.diff(np.interp(edges * recording.rate, np.arange(len(sums)), sums))
        columns[key] = np.r_[means * env.rate / recording.rate, stretch[key][-1]]
    notes = {"warning": f"{name}: {' '.join(recording.repairs)}"} if recording.repairs else {}
    repairs = "".join(f"\n  {repair}" for repair in recording.repairs)  # they may be the cause
    remedy = f"Mend the log, or write a score for it into scores.txt.{repairs}"
    if unlogged := [state.name for state in env.measured if state.name not in series]:
        require(score is not None, f"{name} cannot be scored without {unlogged[0]}. {remedy}")
        return Episode(score or 0.0, columns={"time": edges, **columns}, notes=notes)

    grid = np.arange(steps * env.readings_per_step + 1) * env.dt / env.readings_per_step
    readings = np.column_stack([np.interp(grid, times, series[s.name]) for s in env.measured])
    replay = _LoggedRobot(env, readings, columns, steps)
    inputs = np.array([columns[each.name] for each in env.inputs]).reshape(-1, steps + 1).T
    episode = run_episode(env, replay, Playback(np.zeros((1, len(env.actions)))), inputs)
    last = {key: values[-1] for key, values in episode.columns.items()}
    cut = (
        episode.outcome == "failed"
        and not env.rules.first_beyond(last)
        and not env.graphs["failure"](
            last | {key: columns[key][len(episode.columns["time"]) - 2] for key in env.drives}
        )["failure"]
    )
    ended = float(episode.columns["time"][-1])
    require(
        episode.outcome == "complete" or cut or times[-1] <= ended + MAX_AFTER_FAILURE,
        f"{name} goes on for {times[-1] - ended:.3g} s after the task has {episode.outcome} at "
        f"{ended:.3g} s, with {', '.join(f'{key} = {last[key]:.3g}' for key in env.signals)}. "
        f"Check its zeros and units. If the episode did end there, cut the log there.{repairs}",
    )
    if score is not None:
        unknown = {"outcome": "complete", "success": None} if cut else {}
        return replace(episode, score=score, notes=notes, **unknown)  # type: ignore[arg-type]
    require(len(recording.stretches) == 1, f"{name} has a gap, so its return is unknown. {remedy}")
    require(
        not cut,
        f"{name} covers {times[-1]:.3g} s of the episode's {duration:g} s, and does not end in a "
        f"failure. {remedy}",
    )
    require(
        times[-1] <= MAX_LENGTH_RATIO * duration + env.dt,
        f"{name} lasts {times[-1]:.3g} s and the episode {duration:g} s, so it is unclear where "
        f"that begins. {remedy}",
    )
    return replace(episode, notes=notes)


class _LoggedRobot:
    """Plays a log's commands and readings to the control loop, whatever it is sent.

    `readings` is (1 + steps * readings per step, measured states), and `columns` has the commands.
    """

    def __init__(self, env: Env, readings: Array, columns: dict[str, Array], steps: int) -> None:
        self._env, self._columns, self._steps, self._step = env, columns, steps, 0
        self._readings = readings.tolist()
        self.truth: Values | None = None
        self.signals = at_rest(env, self._readings[0])
        self.commands = {action.name: float(action.initial or 0) for action in env.actions}
        self._filter = Filter(env, env.nominal["velocity_filter"])

    def advance(self, commands: Values, inputs: Values) -> bool:
        env, k, n = self._env, self._step, self._env.readings_per_step
        readings = self._readings[1 + k * n : 1 + (k + 1) * n]
        self.signals = self._filter(self.signals, readings, env.dt / n)
        self.commands = {name: float(self._columns[name][k]) for name in commands}
        self._step += 1
        goes_on = self._step < self._steps or self._steps == env.steps
        return goes_on and not env.rules.first_beyond(self.signals)
