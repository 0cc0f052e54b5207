"""MuJoCo's soft constraints: their rows, their softness, and the cost of each kind.

`solref` and `solimp` give the softness, by the formulas in MuJoCo's manual. A cost is a convex
function of the residual, x = J qacc - aref, and the constraint's force is minus its gradient.
`stiffness` is MuJoCo's `efc_D`, and is 0 in a lane where the constraint is not active.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sim2real.math import Value, maximum, sqrt, where
from sim2real.simulators.compiled.rigid import algebra as la
from sim2real.simulators.compiled.rigid.algebra import Tensor
from sim2real.simulators.compiled.rigid.model import TracedModel

STIFFEST = 1e5
"""The most that a constraint outweighs the inertia behind it. float32 can factorise no more."""


class CostDerivatives(NamedTuple):
    """The first and second derivatives of a cost by its residual."""

    gradient: Sequence[Value]
    hessian: Sequence[tuple[Value, Sequence[Value]]]
    """As pairs (w, u), of which it is the sum of w u u'."""


class Constraint(NamedTuple):
    """A soft constraint of one or more rows."""

    jacobian: Sequence[Mapping[int, Value]]
    """Its rows, by degree of freedom or by entry of the spatial acceleration of `body`."""
    reference: Sequence[Value]
    """The reference acceleration of each row, MuJoCo's `efc_aref`."""
    cost: Callable[[Tensor], CostDerivatives]
    body: int | None = None

    def times(self, rates: Tensor, motions: Sequence[Tensor]) -> Tensor:
        """The Jacobian times joint `rates`, under which the bodies have `motions`."""
        source = rates if self.body is None else motions[self.body]
        return la.vector(sum(x * source[k] for k, x in row.items()) for row in self.jacobian)

    def residual(self, qacc: Tensor, motions: Sequence[Tensor]) -> Tensor:
        """J qacc - aref, where `motions` is `Tree.motions(qacc)`."""
        return self.times(qacc, motions) - la.vector(self.reference)


class Group(NamedTuple):
    """Constraints that are skipped together, while `active` holds in no lane."""

    active: Value
    constraints: Sequence[Constraint]


class Softness(NamedTuple):
    """The reference acceleration is `restoring - damping * velocity`."""

    restoring: Value
    damping: Value
    hardness: Value
    """d / (1 - d), for the impedance d."""

    def stiffness(self, inverse_weight: Value) -> Value:
        return self.hardness / maximum(inverse_weight, 1e-15)


def softness(
    m: TracedModel,
    solref: Sequence[float],
    solimp: Sequence[float],
    violation: Value,
    timestep: Value,
    longer: Value = 0.0,
) -> Softness:
    """The softness of a constraint whose position less its margin is `violation`.

    A lane's time constant is `longer` than that of a positive `solref`, in s.
    """
    near, far = np.clip(np.array(solimp[:2], float), 1e-4, 0.9999).tolist()
    impedance = _impedance(near, far, solimp[2:], abs(violation))
    spring, damper = -solref[0], -solref[1]
    if solref[0] > 0:
        lag = maximum(solref[0] + longer, 0.0 if m.disables("REFSAFE") else 2 * timestep)
        spring, damper = 1 / (lag * solref[1]) ** 2, 2 / lag
    restoring = -spring / far**2 * impedance * violation
    return Softness(restoring, damper / far, impedance / (1 - impedance))


def _impedance(near: float, far: float, shape: Sequence[float], depth: Value) -> Value:
    width, middle, power = shape[0], min(max(shape[1], 1e-4), 0.9999), max(shape[2], 1.0)
    if near == far or width <= 1e-15:
        return (near + far) / 2
    x = la.smaller(1.0, depth / width)
    if power > 1:
        rising = x**power / middle ** (power - 1)
        x = where(x <= middle, rising, 1 - (1 - x) ** power / (1 - middle) ** (power - 1))
    return near + (far - near) * x


def bilateral(stiffness: Value, x: Tensor) -> CostDerivatives:
    """An equality: quadratic on both sides."""
    return CostDerivatives([stiffness * x[0]], [(stiffness, [1.0])])


def unilateral(stiffness: Value, x: Tensor) -> CostDerivatives:
    """A limit or a frictionless contact: quadratic while the residual is negative."""
    return bilateral(where(x[0] < 0, stiffness, 0.0), x)


def dry_friction(stiffness: Value, x: Tensor, loss: Value) -> CostDerivatives:
    """Huber's loss: it sticks until the force reaches `loss`."""
    force = stiffness * x[0]
    sticking = where(abs(force) < loss, stiffness, 0.0)
    return CostDerivatives([la.clamped(force, -loss, loss)], [(sticking, [1.0])])


def pyramidal(stiffness: Value, friction: Tensor, x: Tensor) -> CostDerivatives:
    """Two edges for each direction of friction, each a unilateral constraint."""
    gradient, hessian = la.zeros(len(x)), []
    for k, mu in enumerate(friction, 1):
        for tilt in (mu, -mu):
            edge = [1.0, *(tilt if j == k else 0.0 for j in range(1, len(x)))]
            (force,), ((weight, _),) = unilateral(stiffness, la.vector([x[0] + tilt * x[k]]))
            gradient += la.scaled(force, la.vector(edge))
            hessian.append((weight, edge))
    return CostDerivatives(list(gradient), hessian)


def elliptic(stiffness: Value, friction: Tensor, mu: Value, x: Tensor) -> CostDerivatives:
    """Free above the cone, quadratic below it, and between them the squared distance from it.

    `mu` is the cone's slope once `impratio` has scaled the first coefficient of `friction`.
    """
    squares = friction * friction
    pulls = squares * x[1:]
    tangent = sqrt(pulls @ x[1:] + 1e-20)
    sticks = mu * mu * x[0] + tangent <= 0
    slips = (x[0] < tangent) & ~sticks
    holding = where(sticks, stiffness, 0.0)
    sliding = where(slips, stiffness / (1 + mu * mu), 0.0)
    inverse, push = 1 / tangent, sliding * (x[0] - tangent)
    bending, direction = -push * inverse, la.scaled(inverse, pulls)
    across = holding / (mu * mu) + bending
    diagonal = [holding, *la.scaled(across, squares)]
    hessian = [(w, [float(j == k) for j in range(len(x))]) for k, w in enumerate(diagonal)]
    hessian += [(sliding, [1.0, *-direction]), (-bending, [0.0, *direction])]
    return CostDerivatives([holding * x[0] + push, *la.scaled(across, pulls)], hessian)
