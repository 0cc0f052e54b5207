"""The least-squares fit of the parameters to recordings, which every inference begins with."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NotRequired, Protocol, TypedDict, TypeVar

import numpy as np

from sim2real.cluster import cluster_of
from sim2real.domain import Distribution
from sim2real.domain.space import Array
from sim2real.inference.gauss_newton import MANY, descend, multistart_fit, settle
from sim2real.inference.horizon import forgets_its_start, residuals_of
from sim2real.inference.misfit import Misfit, check_misfit
from sim2real.inference.population import ROUGH, population_search, roughness
from sim2real.inference.recordings import digest_of
from sim2real.inference.residuals import ReplayResiduals, log_scaled
from sim2real.inference.windowing import InsufficientData, Windowing
from sim2real.logs import Recording
from sim2real.simulators import CompiledSimulator, Simulator

T = TypeVar("T")

PASSES, SEARCHES = 8, 3
"""The most passes of Gauss-Newton in a row, and the most population searches."""


class InferenceLab(Protocol):
    """The part of a `Lab` that an inference uses."""

    simulator: Simulator
    prior: Distribution

    def step(
        self, name: str, work: Callable[[int], T], inputs: Mapping[str, Any] | None = None
    ) -> T: ...

    def show_progress(self, task: str, done: float, total: float) -> None: ...


class _Guess(TypedDict):
    """The step `<name>/guess`. Older runs hold the point alone, and were fitted on windows."""

    point: Array
    horizon: Literal["windows", "whole"]
    reach: Array | None
    settles: NotRequired[bool]
    """Whether the fit ends with `settle`. A run that began without it goes on so."""


class _Advance(TypedDict):
    """The steps `<name>/pass-<k>` and `<name>/search-<k>`."""

    point: list[float]
    done: bool


@dataclass(frozen=True, eq=False)
class Fit:
    """The parameter set that replays the recordings best."""

    recordings: Sequence[Recording]
    windowing: Windowing
    """The options, with the window's length and the horizon chosen."""
    residuals: ReplayResiduals
    point: Array
    """In the unit cube of `residuals.space`."""
    misfit: Misfit


def fit_parameters(
    lab: InferenceLab,
    name: str,
    recordings: Sequence[Recording],
    options: Windowing,
    settles: bool = False,
) -> Fit:
    """Fit in the steps `<name>/guess`, `/pass-<k>`, `/search-<k>` and `/fit`, and judge the result.

    A rough fit comes first, since it takes a guess at the robot to choose the horizon. A fit that
    is itself the estimate `settles`, so that a log's last digits do not move it.

    Raises:
        InsufficientData: The recordings are too short, or show no motion.
    """
    if not recordings:
        raise InsufficientData("every episode ended within its first few steps.")
    inputs = {"logs": digest_of(recordings)}
    if options.horizon != "auto":
        inputs["horizon"] = options.horizon
    elif options.window:
        options = options.model_copy(update={"horizon": "windows"})
    env, prior, space = lab.simulator.env, lab.prior, lab.prior.space
    options = options.suited(env, recordings)
    cube = log_scaled(space)

    def residuals_near(point: Array, horizon: str) -> ReplayResiduals:
        domain = env.domains(space.named(cube.from_unit(point)))
        chosen = options.model_copy(update={"horizon": horizon})
        return residuals_of(lab.simulator, recordings, space, domain, chosen)

    def first_guess(seed: int) -> _Guess:
        centre = cube.to_unit(prior.center)
        windows = residuals_near(centre, "windows").with_reach(centre)
        point = multistart_fit(windows, prior, seed, 4, partial(lab.show_progress, f"{name}/guess"))
        whole = options.horizon == "whole"
        if options.horizon == "auto":
            whole = forgets_its_start(windows, residuals_near(point, "whole"), point)
        reach = windows.with_reach(point).reach  # a joint may have been stuck at the centre
        guess = _Guess(point=point, horizon="whole" if whole else "windows", reach=reach)
        return {**guess, "settles": True} if settles else guess

    stored: Any = lab.step(f"{name}/guess", first_guess, inputs)
    older = isinstance(stored, np.ndarray)
    guess: _Guess = {"point": stored, "horizon": "windows", "reach": None} if older else stored
    options = options.model_copy(update={"horizon": guess["horizon"]})
    plain = replace(residuals_near(guess["point"], guess["horizon"]), reach=guess["reach"])
    refine = partial(_refine, lab, name, plain, guess["point"])
    if older:  # such a run has no steps between these two, and may have finished
        point = lab.step(f"{name}/fit", lambda s: {"point": refine(lambda _, w: w(s))})["point"]
    else:
        found = refine(lab.step)

        def finish(_: int) -> dict[str, Array]:
            if not guess.get("settles"):
                return {"point": found}
            return {"point": settle(plain.with_shooting(found), found, cube.to_unit(prior.center))}

        point = lab.step(f"{name}/fit", finish)["point"]
    residuals = plain.with_shooting(point).without_outliers(point)
    suspects = f"{name}/suspects"
    step, progress = partial(lab.step, suspects), partial(lab.show_progress, suspects)
    misfit = check_misfit(residuals, point, recordings, prior, options, step, progress)
    return Fit(recordings, options, residuals, point, misfit)


def _refine(
    lab: InferenceLab,
    name: str,
    plain: ReplayResiduals,
    point: Array,
    step: Callable[[str, Callable[[int], _Advance]], _Advance],
) -> Array:
    """Gauss-Newton, then population searches while they help, and Gauss-Newton to finish."""
    anchor = plain.space.to_unit(lab.prior.center)

    def one_pass(k: int, point: Array, _: int) -> _Advance:
        """The start states, and then the parameters."""
        lab.show_progress(f"{name}/pass", k, PASSES)
        better, converged = descend(plain.with_shooting(point), point, anchor)
        # Whole logs have no start states to adjust, so one pass that converges is enough.
        done = converged and (plain.whole is not None or k % PASSES > 0)
        return {"point": better.tolist(), "done": done}

    def search(k: int, point: Array, seed: int) -> _Advance:
        if not k and roughness(plain, point, seed) < ROUGH:
            return {"point": point.tolist(), "done": True}
        lab.show_progress(f"{name}/search", k, SEARCHES)
        residuals = plain.with_shooting(point)
        better = population_search(residuals, point, seed)
        done = residuals.error(better) > 0.98 * residuals.error(point)
        return {"point": better.tolist(), "done": done}

    def repeat(kind: str, work: Callable[..., _Advance], numbers: range, point: Array) -> Array:
        for k in numbers:
            found = step(f"{name}/{kind}-{k}", partial(work, k, point))
            point = np.array(found["point"])
            if found["done"]:
                break
        return point

    point = repeat("pass", one_pass, range(PASSES), point)
    simulator = cluster.local if (cluster := cluster_of(lab.simulator)) else lab.simulator
    if len(point) > MANY or not isinstance(simulator, CompiledSimulator):
        return point  # a population would take too long
    best = repeat("search", search, range(SEARCHES), point)
    if np.array_equal(best, point):
        return point
    return repeat("pass", one_pass, range(PASSES, PASSES + 1), best)
