"""Whether a motion keeps a robot within its limits, over the whole prior and with a margin."""

from collections import Counter
from collections.abc import Mapping, Sequence
from math import ceil
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from sim2real.base.seeds import derive, stream
from sim2real.domain import Distribution
from sim2real.domain.space import Array
from sim2real.env import Env, Mjcf
from sim2real.env.memory import memory_along
from sim2real.env.mjcf.model import keyframe_data, quiet
from sim2real.env.mjcf.signals import SLIDE
from sim2real.env.truth import TRUE
from sim2real.errors import require
from sim2real.inference.design.draws import Draws
from sim2real.simulators import Simulator

Bounds: TypeAlias = Mapping[str, Sequence[float]]
"""(low, high) by state."""

Mask: TypeAlias = NDArray[np.bool_]

GROUPS, GROUP_SIZE = 16, 16
"""A motion is checked on so many groups of so many draws. Each group has a start of its own."""

ENLARGED = 1.25
"""The margin: a robot's departure from what it does at rest must be safe at this size too."""

SLACK = 0.01
"""A robot that reaches a limit even at rest may go further by this share of the allowed range."""

POSE_RATE = 25
"""Poses per second that are searched for contacts."""


def state_bounds(env: Env, further: Bounds) -> dict[str, tuple[float, float]]:
    """What joint ranges, walls, `Hardware.limits` and the `further` bounds together allow."""
    given = [*env.hardware.limits.items(), *further.items()]
    given += [(wall.state, (wall.low, wall.high)) for wall in env.hardware.walls]
    if isinstance(mjcf := env.physics, Mjcf):
        model = mjcf.model
        names = {c.entry: name for name, c in mjcf.channels.items() if c.field == "qpos"}
        for joint in np.flatnonzero(model.jnt_limited & (model.jnt_type >= SLIDE)):
            given.append((names[model.jnt_qposadr[joint]], model.jnt_range[joint]))
    bounds: dict[str, tuple[float, float]] = {}
    for name, (low, high) in given:
        old = bounds.get(name, (low, high))
        bounds[name] = float(max(low, old[0])), float(min(high, old[1]))
    return bounds


class Limits:
    """Checks motions against `bounds`, the task's `failure` and `unstable`, and new contacts.

    A motion is blamed only for what does not happen *at rest*, under the initial commands.

    Attributes:
        cautions: Sentences about what the checks cannot promise.

    Raises:
        InputError: If most of the prior's robots fail at rest.
    """

    def __init__(
        self, simulator: Simulator, prior: Distribution, bounds: Bounds, seed: int
    ) -> None:
        seeds = [derive(seed, f"group/{k}") for k in range(GROUPS)]
        self._groups = [_Group(Draws.of(simulator, prior, GROUP_SIZE, s), bounds, s) for s in seeds]
        counts, total = sum((g.at_rest for g in self._groups), Counter[str]()), GROUPS * GROUP_SIZE
        require(
            counts["fail or diverge"] <= total / 2,
            f"under the initial commands, {counts['fail or diverge']} of {total} robots from the "
            "prior fail or diverge, so no open-loop motion is safe. Record with one of the env's "
            "controllers or a trained policy, or narrow the ranges.",
        )
        self.cautions = [
            f"Even under the initial commands, {count} of {total} robots from the prior {what}. "
            "The designed motion does not prevent that."
            for what, count in counts.items()
        ]
        if not (bounds or simulator.env.failure):
            self.cautions.append(
                "Nothing limits the states of this robot, so the designed motion may be violent. "
                "Give [safety] limits, or lower --amplitude."
            )

    def likely_kept(self, motions: Array) -> Mask:
        """A quick first look at each of the motions, on the group that last refused one."""
        group = self._groups[0]
        return group.within(motions, group.states(motions))

    def kept(self, motion: Array, thorough: bool = True) -> bool:
        """Whether a motion keeps every limit in every draw. The last group to refuse goes first.

        Unless `thorough`, contacts are looked for in only one draw of each group, as that is slow.
        """
        for index, group in enumerate(self._groups):
            states = group.states(motion[None])
            if not group.within(motion[None], states)[0] or group.collides(states, thorough):
                self._groups.insert(0, self._groups.pop(index))
                return False
        return True

    def spread(self, motion: Array) -> Array:
        """(3, steps + 1, states): the least, the median and the most over the draws."""
        states = np.concatenate([group.states(motion[None])[:, 0] for group in self._groups])
        return np.nanquantile(states, [0, 0.5, 1], axis=0)


class _Group:
    """Some draws, with what they do at rest. States are (draws, motions, steps + 1, states)."""

    def __init__(self, draws: Draws, bounds: Bounds, seed: int) -> None:
        self._draws, self._env = draws, (env := draws.simulator.env)
        noise = [draws.parameter(f"{action.name}_noise").max() for action in env.actions]
        self._noise = stream(seed, "noise").normal(0, noise, (env.steps, len(noise)))
        resting = np.tile([action.initial or 0.0 for action in env.actions], (1, env.steps, 1))
        self._rest = rest = self.states(resting)

        self._names = [state.name for state in env.states]
        self._columns = [self._names.index(name) for name in bounds]
        low, high = np.reshape(list(bounds.values()), (-1, 2)).T
        slack = SLACK * np.nan_to_num(high - low, posinf=0)
        least = np.fmin.reduce(rest[..., self._columns], axis=2, keepdims=True) - slack
        most = np.fmax.reduce(rest[..., self._columns], axis=2, keepdims=True) + slack
        self._low, self._high = np.fmin(low, least), np.fmax(high, most)
        self._excused = {
            role: np.logical_or.accumulate(self._flags(role, resting, rest), axis=2)
            for role in ("failure", "unstable")
            if role in env.graphs
        }
        self._touching = [self._contacts(each) for each in rest[:, 0]]
        self._suspect = 0

        reached = ((least < low) | (most > high)).sum(axis=(0, 1, 2)).tolist()
        self.at_rest = Counter({"fail or diverge": int(self._excused["failure"][..., -1].sum())})
        """How many of the draws do what."""
        for name, count in zip(bounds, reached, strict=True):
            self.at_rest[f"reach a limit of {name}"] = count

    def states(self, motions: Array) -> Array:
        return self._draws.states(motions + self._noise)

    def within(self, motions: Array, states: Array) -> Mask:
        """For each motion, whether its `states` keep the bounds, and neither fail nor diverge."""
        with np.errstate(all="ignore"):  # a divergence overflows
            enlarged = self._rest + ENLARGED * (states - self._rest)
        bounded = enlarged[..., self._columns]
        broken = ((bounded < self._low) | (bounded > self._high)).any(axis=(0, 2, 3))
        for role, excused in self._excused.items():
            flags = self._flags(role, motions, states) | self._flags(role, motions, enlarged)
            broken |= (flags & ~excused).any(axis=(0, 2))
        return ~broken

    def collides(self, states: Array, thorough: bool) -> bool:
        """Whether one motion's `states` bring bodies together that rest apart.

        Unless `thorough`, it looks only at the draw in which that last happened.
        """
        for draw in range(len(states)) if thorough else [self._suspect]:
            moving, rest = states[draw, 0], self._rest[draw, 0]
            sizes = moving, rest + ENLARGED * (moving - rest)
            if any(self._contacts(each) - self._touching[draw] for each in sizes):
                self._suspect = draw
                return True
        return False

    def _flags(self, role: str, motions: Array, states: Array) -> Mask:
        """(draws, motions, steps): where the task's condition holds, or the simulation diverged."""
        env, after = self._env, states[:, :, 1:]
        # A row has a state, the command that led to it, and the inputs of the step after it.
        sent = np.insert(motions, 0, [action.initial or 0.0 for action in env.actions], axis=1)
        columns = [*np.moveaxis(states, -1, 0), *np.moveaxis(sent, -1, 0), *self._draws.inputs.T]
        rows = dict(zip([*self._names, *env.drives], columns, strict=True))
        rows |= {
            TRUE + n: rows[n] if n in rows else np.full(len(sent[0]), env.nominal[n])
            for n in env.truths
        }
        with np.errstate(all="ignore"):
            rows |= memory_along(env.graphs, role, rows, len(sent[0]))
            held = [each.name for each in env.inputs]
            flags = env.graphs[role](
                {n: x[..., :-1] if n in held else x[..., 1:] for n, x in rows.items()}
            )
        return np.logical_or(flags[role], ~np.isfinite(after).all(axis=-1))

    def _contacts(self, states: Array) -> set[tuple[int, int]]:
        """The pairs of a model's bodies that touch anywhere along (steps + 1, states).

        MuJoCo finds them, since a kernel has contacts with planes only.
        """
        if not isinstance(mjcf := self._env.physics, Mjcf):
            return set()
        import mujoco

        joints = [self._names.index(k) for k, c in mjcf.channels.items() if c.field == "qpos"]
        poses = states[:: ceil(self._env.rate / POSE_RATE), joints]
        model, data, geoms = mjcf.model, keyframe_data(mjcf.model, mjcf.keyframe), set()
        with quiet():
            for pose in poses[np.isfinite(poses).all(axis=1)]:
                data.qpos[:] = pose
                mujoco.mj_kinematics(model, data)
                mujoco.mj_collision(model, data)
                if data.ncon:
                    geoms |= set(map(tuple, data.contact.geom.tolist()))
        return {tuple(sorted(model.geom_bodyid[list(pair)].tolist())) for pair in geoms}
