"""A cheaper version of a model to train on: fewer contacts, and longer steps."""

from collections.abc import Sequence
from typing import Any

from sim2real.env.mjcf.model import compiling, names
from sim2real.env.patterns import matches
from sim2real.errors import require, unknown


def simplify(spec: Any, model: Any, contacts: Sequence[str] | None, timestep: float | None) -> Any:
    """Edit `spec` as `Mjcf` describes for these two arguments, and return its new model."""
    if contacts is None and timestep is None:
        return model
    if timestep is not None:
        require(0 < timestep <= 1, f"timestep is in s, above 0 and at most 1, not {timestep!r}.")
        spec.option.timestep = timestep
    if contacts is not None:
        _keep_contacts(spec, model, contacts)
    with compiling("the model with its contacts and timestep changed", "Leave those two out."):
        return spec.compile()


def _keep_contacts(spec: Any, model: Any, patterns: Sequence[str]) -> None:
    geoms, moves = names(model, "geom"), model.body_treeid[model.geom_bodyid] >= 0
    solid = (model.geom_contype | model.geom_conaffinity).astype(bool)
    paired = {*model.pair_geom1.tolist(), *model.pair_geom2.tolist()}
    choices = tuple(name for k, name in enumerate(geoms) if moves[k] and (solid[k] or k in paired))
    kept: set[str] = set()
    for pattern in patterns:
        found = matches(pattern, choices)
        require(found, f"in contacts: {unknown('moving geom that collides', pattern, choices)}")
        kept.update(found)
    spec.compiler.discardvisual = False  # or the others would go, and take their mass along
    for geom in spec.geoms:
        k = geom.id
        geom.contype = int(solid[k] and not moves[k])
        geom.conaffinity = int(solid[k] and geoms[k] in kept)
    for pair in list(spec.pairs):
        ends = [model.geom(name).id for name in (pair.geomname1, pair.geomname2)]
        if [geoms[k] in kept for k in ends if moves[k]] != [True]:
            spec.delete(pair)
