"""`sim2real check-robot`: trying an adapter gently, before an episode depends on it."""

from typing import TypedDict, cast

import numpy as np

from sim2real.domain.space import Array
from sim2real.env import Action, Env
from sim2real.errors import TargetFault, require
from sim2real.targets.control_loop import Values, tabulated
from sim2real.targets.held_out import TwinRobot
from sim2real.targets.robot.guarded import most_change
from sim2real.targets.robot.rig import Rig
from sim2real.targets.robot.session import RobotSession

HOLD, NUDGE = 1.0, 0.15
"""Seconds of standing still, and of a nudge to each side."""


class Response(TypedDict):
    """How the robot answered the nudge of one action. All is None if no reading moved."""

    signal: str | None
    """The measured state that answered."""
    delay: float | None
    """Seconds from the nudge until it moved."""
    change: float | None
    """How far it had moved at the end of the nudge, in its unit."""
    expected: float | None
    """The same in the nominal simulator."""
    agrees: bool | None
    """Whether the two have the same sign. None if the simulator's did not move."""


class RobotCheck(TypedDict):
    """The result of `Study.check_robot`. What a fault kept from being measured is None."""

    expected_rate: float
    """The env's control steps a second."""
    rate: float | None
    """Control steps a second, as measured."""
    frames_per_step: int | None
    """Calls of the adapter's `step` in each."""
    latency: dict[str, dict[str, float]] | None
    """The `median`, `p99` and `most` seconds of a whole step (`step`), and from a reading to the
    next command (`own`)."""
    missed_deadlines: int | None
    """The number of steps that took over 1.5 periods."""
    actions: dict[str, Response]
    """The response to each action's nudge."""
    warnings: list[str]
    """Actions that moved nothing."""
    errors: list[str]
    """Breaches of the adapter's contract, and wrong signs."""


def check_robot(robot: RobotSession, env: Env, amplitude: float) -> RobotCheck:
    """Nudge each action both ways by `amplitude`, a share of its reach, and judge the readings.

    It neither calibrates nor goes to the start. A sign that is wrong in both a command and its
    reading passes, as do two swapped servos: only a person who watches the robot sees those.
    """
    require(0 < amplitude <= 1, f"amplitude is a share, above 0 and at most 1, not {amplitude}.")
    found = cast(RobotCheck, dict.fromkeys(RobotCheck.__annotations__))
    found.update({"expected_rate": env.rate, "warnings": [], "errors": []})
    rows: list[Values] = []
    nudges: list[tuple[Action, float, dict[str, Array], dict[str, Array]]] = []

    def hold(rig: Rig, commands: Values, seconds: float) -> dict[str, Array]:
        first = len(rows)
        for _ in range(_steps(env, seconds)):
            rows.append(rig.step(commands))
            # Before a calibration, nobody knows where the limits lie.
            if not env.hardware.calibrate and (name := rig.beyond()):
                raise TargetFault(f"{name} is outside its limits. Move the robot to its start.")
        return tabulated(rows[first:])

    def job(rig: Rig) -> None:
        rest, found["frames_per_step"] = dict(rig.commands), rig.link.frames
        for action in env.actions:
            before, swing = hold(rig, rest, HOLD), amplitude * (action.high - action.low) / 2
            # So small that the way across, twice as far, takes no longer than a nudge.
            swing = min(swing, most_change(action, env.dt) * _steps(env, NUDGE) / 2)
            swing *= 1 if rest[action.name] + swing <= action.high else -1
            if others := [x - rest[action.name] for x in action.choices if x != rest[action.name]]:
                swing = min(others, key=lambda step: (abs(step), -step))
            after = hold(rig, {action.name: rest[action.name] + swing}, NUDGE)
            hold(rig, {action.name: rest[action.name] - swing}, NUDGE)
            nudges.append((action, swing, before, after))
        hold(rig, rest, NUDGE)
        found["missed_deadlines"] = rig.link.missed

    whole = "".join(f", but {a.name} by a whole level" for a in env.actions if a.choices)
    robot.operator.confirm(f"a check, in which each action is nudged by {amplitude:.0%}{whole}")
    try:
        robot.moving(job)
    except TargetFault as error:
        found["errors"] = [str(error), *getattr(error, "__notes__", [])]
    nominal = env.without_twin()
    found["actions"] = {nudge[0].name: _response(nominal, *nudge) for nudge in nudges}
    if len(rows) > 1:
        columns = tabulated(rows)
        periods = np.diff(columns["wall_time"])
        found["rate"] = float(1 / periods.mean())
        found["latency"] = {"step": _spread(periods), "own": _spread(columns["own_time"][1:])}
    for name, response in found["actions"].items():
        if not response["signal"]:
            found["warnings"].append(
                f"No reading answered {name}. Check the motor's power, or raise --amplitude."
            )
        elif response["agrees"] is False:
            found["errors"].append(
                f"{name} moves {response['signal']} the other way than in the simulator. Flip the "
                "sign of one of them in the adapter."
            )
    return found


def _response(
    env: Env, action: Action, swing: float, before: dict[str, Array], after: dict[str, Array]
) -> Response:
    """Compare the robot with the simulator, on the state that answers the action in the latter."""
    steps = len(after["time"])
    expected = _simulated(env, action, swing, steps) - _simulated(env, action, 0.0, steps)
    index = _answering(env, action, swing, np.abs(expected))
    name = env.measured[index].name
    change = after[name] - before[name][-1]
    moved = np.flatnonzero(np.abs(change) > 2 * np.ptp(before[name][-steps:]) + 1e-12)
    if not moved.size:
        return Response(signal=None, delay=None, change=None, expected=None, agrees=None)
    return {
        "signal": name,
        "delay": float(after["time"][moved[0]] - before["time"][-1]),
        "change": float(change[-1]),
        "expected": float(expected[index]),
        "agrees": bool(change[-1] * expected[index] > 0) if expected[index] else None,
    }


def _answering(env: Env, action: Action, swing: float, moves: Array) -> int:
    """Which measured state stands for an action, given how far a nudge by `swing` `moves` each.

    For a servo's target it is the state of the same unit that moves most, and so its own joint,
    even where other joints give way. Otherwise it is the first that clearly moves.
    """
    alike = moves * [bool(action.unit) and state.unit == action.unit for state in env.measured]
    return int(np.argmax(alike if alike.max() > 0.01 * abs(swing) else moves > 0.2 * moves.max()))


def _simulated(env: Env, action: Action, swing: float, steps: int) -> Array:
    """The readings after a nudge from its start, of an `env` without a twin."""
    twin = TwinRobot(env, env.nominal, seed=0)
    rest, most = twin.commands[action.name], most_change(action, env.dt)
    inputs = {each.name: float(np.mean(each.value)) for each in env.inputs}
    for k in range(1, steps + 1):
        command = action.rounded(rest + np.clip(swing, -k * most, k * most))
        twin.advance(twin.commands | {action.name: float(command)}, inputs)
    return np.array([twin.signals[state.name] for state in env.measured])


def _steps(env: Env, seconds: float) -> int:
    return max(3, round(seconds * env.rate))


def _spread(seconds: Array) -> dict[str, float]:
    values = np.quantile(seconds, [0.5, 0.99, 1]).tolist()
    return dict(zip(("median", "p99", "most"), values, strict=True))
