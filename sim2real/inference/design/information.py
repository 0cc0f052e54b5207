"""The Fisher information that motions hold about the parameters, and the intervals it promises."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import ceil

import numpy as np

from sim2real.domain import Distribution
from sim2real.domain.space import Array
from sim2real.errors import require
from sim2real.inference.design.draws import Draws
from sim2real.inference.horizon import change_fades
from sim2real.logs.signals import needed_states
from sim2real.policies.chirp import CHIRP_AMPLITUDE, chirp
from sim2real.simulators import Simulator

WINDOW, POINTS = 0.5, 10
"""Unless the robot forgets its start, sensitivities begin anew after about so many seconds, as a
fit's windows do. Over a whole episode they would grow without bound, and promise what no fit can
deliver. States are averaged into so many points in that time."""

STEP = 0.01
"""Of the central differences, as a share of each range. It is wide enough for float32."""

ROUGHNESS = 3e-3
"""About the relative error of those differences. It would pass for information on a combination
of parameters that has no effect, so its square times the diagonal is taken off."""

UNDECLARED_NOISE, MODEL_ERROR = 1e-3, 0.02
"""A state with no noise or resolution gets this deviation in its own unit, and this share of its
motion. The model's error then decides what a fit can tell, and violence would gain nothing."""

CENTRAL_90 = 3.29
"""The width of a normal distribution's central 90%, in deviations."""


class Information:
    """F = Σ Jᵀ J / σ² at `count` draws of the prior, in the unit cube of its space.

    J is the derivative of a logged state by the parameters, σ is the deviation of its readings, and
    the sum is over all states and steps.

    Raises:
        InputError: If the prior leaves nothing uncertain.
    """

    def __init__(self, simulator: Simulator, prior: Distribution, count: int, seed: int) -> None:
        env, space = simulator.env, prior.space
        self._draws, self._space = Draws.of(simulator, prior, count, seed), space
        many = prior.sample(4000, seed)
        self.prior_widths: Array = np.ptp(np.quantile(many, [0.05, 0.95], axis=0), axis=0)
        """(parameters,): those of the prior's central 90%, in physical units."""
        require(
            self.prior_widths.any(),
            "a point estimate leaves nothing uncertain to design a motion for. Leave out `prior`.",
        )
        covariance = np.atleast_2d(np.cov(space.to_unit(many).T))
        self._precision = np.linalg.inv(covariance + 1e-12 * np.eye(len(space)))

        step = np.diag([1 / each.width if each.scale == "integer" else STEP for each in space])
        points = np.clip(space.to_unit(self._draws.values), 0, 1)[:, None]
        ends = np.clip(np.hstack([points + step, points - step]), 0, 1)
        self._spans = np.diagonal(np.subtract(*np.split(ends, 2, axis=1)), axis1=1, axis2=2)
        self._nudged = [env.domains(space.named(space.from_unit(each))) for each in ends]

        logged = needed_states(env)
        self._columns = [env.states.index(state) for state in logged]
        self._noise = np.column_stack([_deviation(self._draws, state.name) for state in logged])

        window = min(round(WINDOW * env.rate), env.steps // 2)
        self._every = every = max(1, window // POINTS)
        whole = _forgets_its_start(self._draws, self._columns, POINTS * every)
        length = every * (env.steps // every if whole else POINTS)
        self._rows = np.arange(env.steps // length * length).reshape(-1, length)
        """(windows, length): the steps of each window."""

    def __call__(self, motions: Array) -> Array:
        """The (draws, motions, parameters, parameters) information of each motion."""
        draws, env = self._draws, self._draws.simulator.env
        rows, every = self._rows, self._every
        delay = max(each[:, env.columns["action_delay"]].max() for each in self._nudged)
        lead = ceil(delay * env.rate) + 1
        initial = np.array([action.initial for action in env.actions], float)
        padded = np.hstack([np.tile(initial, (len(motions), lead, 1)), motions])
        commands = np.concatenate(motions[:, rows])
        before = np.concatenate(padded[:, rows[:, :1] + np.arange(lead)])
        inputs = np.tile(draws.inputs[rows], (len(motions), 1, 1))
        starts = np.nan_to_num(draws.states(motions)[:, :, rows[:, 0]], posinf=0, neginf=0)
        found = []
        for k, domains in enumerate(self._nudged):
            states = draws.simulator.replay(
                domains, np.concatenate(starts[k]), commands, before=before, inputs=inputs,
                every=every,
            )  # fmt: skip
            states = states[..., self._columns]
            moved = np.sqrt(np.mean((states[0] - states[0, :, :1]) ** 2, axis=1, keepdims=True))
            assumed = np.hypot(UNDECLARED_NOISE, MODEL_ERROR * moved)
            noise = np.where(self._noise[k] > 0, self._noise[k], assumed)
            above, below = np.split(states[:, :, 1:] / noise, 2)
            slopes = np.nan_to_num(above - below, posinf=0, neginf=0)
            slopes = slopes.reshape(len(above), len(motions), -1).swapaxes(0, 1)
            slopes /= self._spans[k][:, None]
            found.append(every * slopes @ slopes.swapaxes(1, 2))
        return np.array(found)

    def deviations(self, information: Array) -> Array:
        """The posterior's (..., parameters) deviations in the unit cube, by Laplace's method."""
        sizes, axes = np.linalg.eigh(information * (1 - ROUGHNESS**2 * np.eye(len(self._space))))
        sound = (axes * np.clip(sizes, 0, 1e14)[..., None, :]) @ axes.swapaxes(-1, -2)
        return np.sqrt(np.linalg.inv(sound + self._precision).diagonal(axis1=-2, axis2=-1))

    def widths(self, motions: Sequence[Array], plays: Iterable[int]) -> Array:
        """The (parameters,) widths of the 90% intervals after so many `plays` of each motion.

        Each is the median over the draws, in physical units.
        """
        pairs = zip(motions, plays, strict=True)
        information = np.sum([count * self(motion[None])[:, 0] for motion, count in pairs], axis=0)
        columns = zip(self._space, self._draws.values.T, strict=True)
        with np.errstate(divide="ignore"):  # a square root's slope at 0
            units = np.column_stack([each.width / each.projector.slope(x) for each, x in columns])
        widths = CENTRAL_90 * np.median(self.deviations(information) * units, axis=0)
        return np.minimum(widths, self.prior_widths)


def _forgets_its_start(draws: Draws, columns: list[int], steps: int) -> bool:
    """Whether, under a chirp, a change in these states of the start fades within so many steps."""
    env = draws.simulator.env
    motion = chirp(env, CHIRP_AMPLITUDE, 0).commands(env)[None]
    typical = np.median(draws.states(motion)[:, 0].std(axis=1), axis=0)[columns]

    def later(start: Array) -> Array:
        return replace(draws, start=start).states(motion)[:, 0, steps:]

    return change_fades(later, draws.start, columns, typical)


def _deviation(draws: Draws, state: str) -> Array:
    """The (draws,) deviation of a state's readings, from their noise and the encoder's step."""
    rounding = draws.parameter(f"{state}_resolution") / np.sqrt(12)
    return np.hypot(draws.parameter(f"{state}_noise"), rounding)
