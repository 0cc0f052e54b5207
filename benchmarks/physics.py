"""The Furuta kernel against a float64 integration, against MuJoCo, and against a real Qube.

The recordings are Fabio Muratore's (SimuRLacra, BSD-3) and are not part of this repository. Set
SIM2REAL_RECORDINGS to the folder that holds `qube/validation/*.csv`.
"""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
from machine import RECORDINGS
from numpy import cos, sin
from scipy.integrate import solve_ivp
from scipy.signal import savgol_filter

from sim2real import Env, load_env
from sim2real.domain.space import Array
from sim2real.simulators import CompiledSimulator

VALIDATION = RECORDINGS / "qube/validation"


def reference_slope(_: float, x: Array, volts: float, p: Mapping[str, float]) -> list[float]:
    """The equations of motion in matrix form. It shares no code with the env."""
    th, al, dth, dal = x
    mp, lp, lr, k = p["pole_mass"], p["pole_length"], p["arm_length"], p["motor_constant"]
    j0, j1, j2 = p["arm_mass"] * lr**2 / 12 + mp * lr**2, mp * lp**2 / 3, mp * lp * lr / 2
    tau = k * (volts - k * dth) / p["motor_resistance"] - p["arm_damping"] * dth
    tau -= p["cable_stiffness"] * (th - p["cable_rest"]) + p["arm_friction"] * dth / (
        abs(dth) + 0.1
    )
    inertia = [[j0 + j1 * sin(al) ** 2, j2 * cos(al)], [j2 * cos(al), j1]]
    forces = [
        tau - j1 * sin(2 * al) * dth * dal + j2 * sin(al) * dal**2,
        -p["pole_damping"] * dal
        + j1 * sin(2 * al) * dth**2 / 2
        - mp * p["gravity"] * lp * sin(al) / 2,
    ]
    return [dth, dal, *np.linalg.solve(inertia, forces)]


def engine_errors(env: Env, cases: int) -> dict[str, float]:
    """The largest angle error over 0.5 s of random volts, from random states and parameters."""
    assert env.twin and env.twin.plant
    rng, simulator = np.random.default_rng(0), CompiledSimulator(env)
    errors = {"scipy": 0.0, "mujoco": 0.0}
    for _ in range(cases):
        p = {name: value * rng.uniform(0.8, 1.2) for name, value in env.twin.parameters.items()}
        p = {**env.nominal, **p, "action_delay": 0.0}
        start, volts = rng.uniform(-1, 1, 4) * [0.3, 2, 1, 3], rng.uniform(-3, 3, 50)
        ours = simulator.replay(env.domains(p), start[None], volts[None, :, None])[0, 0, 1:, :2]
        plant, x = env.twin.plant(p), start
        plant.reset({state.name: value for state, value in zip(env.states, start, strict=True)})
        for angles, u in zip(ours, volts, strict=True):
            x = solve_ivp(reference_slope, (0, env.dt), x, args=(u, p), rtol=1e-10, atol=1e-12).y[
                :, -1
            ]
            state = [plant.advance({"voltage": u}, env.dt / 5) for _ in range(5)][-1]
            for engine, theirs in {"scipy": x[:2], "mujoco": list(state.values())[:2]}.items():
                errors[engine] = max(errors[engine], float(np.abs(angles - theirs).max()))
    return errors


def window_error(env: Env, values: Mapping[str, float]) -> float:
    """RMS angle error over back-to-back 0.5 s windows, but for those with the pole near upright."""
    simulator, errors, rate, earlier = CompiledSimulator(env), [], 250, 10
    for file in sorted(VALIDATION.glob("*.csv")):
        log = np.genfromtxt(file, delimiter=",", names=True)
        angles = np.column_stack([log["arm_angle"], log["pole_angle"]])
        # The logged velocities lag, so windows start from a zero-phase derivative over 36 ms.
        states = np.hstack([angles, savgol_filter(angles, 9, 3, deriv=1, delta=1 / rate, axis=0)])
        volts = np.pad(log["voltage"], (earlier, 0))[None, :, None]
        for first, last in pairwise(range(0, len(log), rate // 2)):
            if cos(angles[first : last + 1, 1]).min() >= -0.9:
                before, during = np.split(volts[:, first : last + earlier], [earlier], axis=1)
                replayed = simulator.replay(
                    env.domains(values), states[None, first], during, before=before, rate=rate
                )
                errors.append(replayed[0, 0, 1:, :2] - angles[first + 1 : last + 1])
    return float(np.sqrt(np.mean(np.square(errors))))


def main() -> None:
    env = load_env("furuta")
    assert env.twin
    for engine, error in engine_errors(env, cases=20).items():
        print(f"largest angle error against {engine}: {error:.1e} rad")
    if not VALIDATION.is_dir():
        print(f"window error: skipped, since there are no recordings in {VALIDATION}")
        return
    for name, values in {"twin's": env.twin.parameters, "nominal": {}}.items():
        print(f"window error on the real logs, {name} values: {window_error(env, values):.4f} rad")


if __name__ == "__main__":
    main()
