"""Which pairs of geoms a kernel has."""

from typing import Any

from sim2real.env.mjcf.inertia import BOX, CAPSULE, SPHERE
from sim2real.env.mjcf.parameters import is_fixed_plane


def is_compiled(model: Any, first: int, second: int) -> bool:
    """Whether these are a fixed plane and a sphere, capsule or box."""
    plane, solid = sorted((first, second), key=model.geom_type.__getitem__)
    return is_fixed_plane(model, plane) and model.geom_type[solid] in (SPHERE, CAPSULE, BOX)
