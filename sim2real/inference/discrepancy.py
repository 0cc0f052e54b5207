"""How unlike a target's episode the same policy's simulated episodes are."""

from collections.abc import Mapping

import numpy as np

from sim2real.domain.space import Array
from sim2real.env.declarations import ends
from sim2real.env.memory import memory_along
from sim2real.episodes import Episode
from sim2real.policies import Policy
from sim2real.simulators import Simulator


def differences(
    simulator: Simulator, policy: Policy, episode: Episode, domains: Array, seed: int
) -> tuple[Array, Array]:
    """The (steps, entries) observations of `episode`, and the simulated less those, by domain.

    Each simulation has the episode's policy, start and inputs. After it has failed, it is NaN.
    """
    env, n, domains = simulator.env, len(domains), domains.copy()
    # The target's pushes are unknown, and others would only add noise.
    domains[:, [env.columns[push.parameter] for push in env.pushes]] = 0
    columns: Mapping[str, Array] = episode.columns
    rows = len(columns[env.actions[0].name])
    last_sent = {a.name: np.r_[a.initial or 0.0, columns[a.name][:-1]] for a in env.actions}
    given = {**columns, **last_sent}
    given |= memory_along(env.graphs, "observation", given, rows)  # a target need not record it
    seen = env.graphs["observation"](given)
    observed = np.column_stack([np.broadcast_to(entry, rows) for entry in seen.values()])
    start = [columns[s.name][0] if s.measured else np.mean(ends(s.start)) for s in env.states]
    inputs = np.array([columns[each.name] for each in env.inputs]).reshape(-1, rows).T
    trace = simulator.rollout(
        policy,
        domains,
        seed,
        steps=rows - 1,
        starts=np.tile(env.physics.settled(env, np.array([start])), (n, 1)),
        inputs=np.broadcast_to(inputs, (n, *inputs.shape)),
        record=True,
    ).trace
    simulated = np.stack([trace[f"observation/{name}"] for name in env.observations], axis=-1)
    return observed, simulated - observed


def discrepancy(errors: Array, smoothing: int, l1: float, l2: float) -> Array:
    """The weighted L1 and squared L2 norms of (n, steps, entries) `errors`, averaged over steps.

    A step that a simulation did not reach costs the worst of any, so failing early never pays.
    """
    from scipy.ndimage import uniform_filter1d

    smooth = uniform_filter1d(np.nan_to_num(errors), max(1, smoothing), axis=1)
    costs = (l1 * np.abs(smooth) + l2 * smooth**2).sum(axis=2)
    return np.where(np.isnan(errors).any(axis=2), max(costs.max(), l1 + l2), costs).mean(axis=1)
