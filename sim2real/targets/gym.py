"""A registered Gymnasium env as a target, whatever kind of env the study simulates."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from math import isclose
from typing import Annotated, Any, cast

import numpy as np
from pydantic import Field

from sim2real.base.options import DottedValues, Options
from sim2real.domain.space import Array
from sim2real.env import Env, Gym, Twin
from sim2real.env.control_step import ControlStep
from sim2real.env.gym import attributes
from sim2real.env.rules import Rules, bare_entries
from sim2real.episodes import Episode
from sim2real.errors import require
from sim2real.policies import Policy
from sim2real.targets.control_loop import Values, Walls, run_episode
from sim2real.targets.held_out import HeldOut, TwinRobot


class Gymnasium(Options):
    """A registered Gymnasium env, with its own observation, reward and end.

    The study's env may be of any kind. The policy gets the target's observation as it is, so both
    need the same entries in the same order. The study's walls and state limits act on each signal
    that the target has under the same name, or that is a bare entry of the observation.
    """

    id: str
    """The registered name, such as "CartPole-v1". It is required."""
    kwargs: dict[str, Any] = Field(default_factory=dict)
    """Keyword arguments for `gymnasium.make`. By default there are none."""
    parameters: Annotated[dict[str, float], DottedValues] = Field(default_factory=dict)
    """Values that no method can see: parameters of its MuJoCo model or of the signal path, such as
    `action_delay` in s, and any attribute of the env by its path. By default there are none."""
    rescale: bool = False
    """Stretch the limits of the study's actions onto the target's. Otherwise commands pass
    unchanged, and the study's limits must lie within the target's."""

    def check(self, env: Env) -> None:
        """Check that the study's policies can run on this env.

        Args:
            env: The study's env.

        Raises:
            InputError: The two differ in the number of observations or actions, in the actions'
                limits or by over 2% in `dt`, or a hidden value is unknown.
        """
        theirs = self._build(env)
        for key in ("observations", "actions"):
            ours, found = len(getattr(env, key)), len(getattr(theirs, key))
            require(
                ours == found,
                f"{self.id} has {found} {key}, but the study's env has {ours}. A policy needs the "
                "same entries in the same order on both.",
            )
        for mine, other in zip(env.actions, theirs.actions, strict=True):
            slack = 1e-6 * (other.high - other.low)
            require(
                self.rescale or (other.low - slack <= mine.low and mine.high <= other.high + slack),
                f"{mine.name} goes from {mine.low:g} to {mine.high:g}, but {self.id} takes "
                f"{other.low:g} to {other.high:g}. Narrow the action, or set rescale = true.",
            )
        dt = attributes.read(cast(Gym, theirs.physics).sample.root, "dt")
        if attributes.is_number(dt):
            require(
                isclose(dt, env.dt, rel_tol=0.02),
                f"{self.id} takes steps of {dt:g} s, but the study's env of {env.dt:g} s. "
                "Give them the same rate.",
            )
        HeldOut().check(theirs)
        if hidden := env.rules.signals - _their_names(env, theirs).keys():
            logging.getLogger("sim2real").warning(
                f"{self.id} does not show {', '.join(sorted(hidden))}, so walls and state limits "
                "on that act in simulation only."
            )

    def episode(self, env: Env, policy: Policy, inputs: Array, seed: int) -> Episode:
        """Run one episode of at most `env.steps` steps. Its score is the target's own return.

        Args:
            env: The study's env.
            policy: Maps an (observations,) array to an (actions,) one.
            inputs: (steps + 1, inputs) values, which the target does not read.
            seed: Decides the target's reset and the noise.

        Returns:
            An episode with the commands, the rewards, and each signal of `env` that the target has
            under the same name or that is a bare entry of the observation.

        Raises:
            InputError: The policy's action has the wrong shape, or the Gymnasium env fails.
        """
        theirs = self._build(env)
        shown = _their_names(env, theirs)
        rules = env.rules.reading(shown)
        limits = Rules(limits={shown[name]: ends for name, ends in rules.limits.items()})
        twin = TwinRobot(theirs, HeldOut().values(theirs), seed, rules=limits)

        def signals() -> Values:
            return {name: twin.signals[shown[name]] for name in rules.signals}

        limited = _LimitedPolicy(env, theirs, policy, self.rescale, Walls(env, rules), signals)
        episode = run_episode(theirs, twin, limited, inputs[:, :0])
        found = dict(episode.columns)
        rows = len(found["time"])
        found |= {name: episode.columns[column] for name, column in shown.items()}
        sent = np.vstack([*limited.sent[: rows - 1], np.full(len(env.actions), np.nan)])
        found |= {action.name: sent[:, k] for k, action in enumerate(env.actions)}
        names = ["time", *env.signals, *env.drives, "reward"]
        return replace(episode, columns={name: found[name] for name in names if name in found})

    def _build(self, env: Env) -> Env:
        """The Gymnasium env as an env of ours, whose twin has the hidden values."""
        ours = cast(Gym, env.physics)
        same = "gymnasium" in env.physics.engines and ours.id == self.id
        state = ours.state_paths if same else None
        gym = Gym(self.id, kwargs=self.kwargs, state=state)
        further = [
            path
            for path in self.parameters
            if path not in gym.attributes and attributes.read(gym.sample.root, path) is not None
        ]
        if further:
            gym = Gym(self.id, kwargs=self.kwargs, state=state, attributes=further)
        return gym.env(rate=env.rate, steps=env.steps, twin=Twin(self.parameters))


def _their_names(ours: Env, theirs: Env) -> dict[str, str]:
    """The target's name for each of our signals that it has, and for each bare entry."""
    bare = bare_entries(ours.graphs["observation"])
    same = {name: name for name in ours.signals if name in theirs.signals}
    return same | {name: theirs.observations[k] for name, k in bare.items()}


@dataclass(eq=False)
class _LimitedPolicy:
    """The policy behind the study's action limits and walls. `sent` collects its commands."""

    ours: Env
    theirs: Env
    policy: Policy
    rescale: bool
    walls: Walls
    signals: Callable[[], Values]
    """Gives those that the walls read."""
    sent: list[Array] = field(default_factory=list)
    _earlier: Values | None = None

    def reset(self) -> None:
        self.policy.reset()

    def __call__(self, observation: Array) -> Array:
        actions, request = self.ours.actions, np.asarray(self.policy(observation), float)
        if request.shape != (len(actions),):
            return request  # the control loop says what is wrong with it
        last = self.sent[-1] if self.sent else [action.initial or 0.0 for action in actions]
        in_force, now = dict(zip(self.ours.drives, last, strict=False)), self.signals()
        asked = ControlStep.of(self.ours).act(in_force, list(request))
        commands, _ = self.walls(asked, in_force, now, self._earlier or now)
        self._earlier = now
        self.sent.append(np.array([*commands.values()]))
        if not self.rescale:
            return self.sent[-1]
        pairs = zip(self.sent[-1], actions, self.theirs.actions, strict=True)
        return np.array([np.interp(x, [a.low, a.high], [b.low, b.high]) for x, a, b in pairs])
