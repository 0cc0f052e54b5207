"""Warnings about ranges of friction or softness that have no effect."""

from collections.abc import Sequence
from itertools import product
from typing import Any

from sim2real.domain import Space
from sim2real.domain.space import Array
from sim2real.env.mjcf.edits import ModelEditor
from sim2real.env.mjcf.model import names
from sim2real.env.mjcf.pairs import Pair, colliding
from sim2real.env.patterns import select
from sim2real.env.schema import EnvSchema


def friction_warnings(editor: ModelEditor, env: EnvSchema, space: Space) -> list[str]:
    """A warning for each range of `space` whose friction none of its contacts would use.

    For softness one contact is enough, since a robot's feet often overrule a floor that its other
    geoms do not.
    """
    model, warnings = editor.model, []
    frictions = {name: p for name, p in editor.parameters.items() if p.attribute == "friction"}
    lowest, friction = env.domains(space.named(space.low))[0], model.geom_friction[:, 0].copy()
    for name in frictions.keys() & env.columns.keys():
        if frictions[name].kind == "geom":
            friction[frictions[name].element] = lowest[env.columns[name]]
    fixed = model.body_weldid[model.geom_bodyid] == 0
    for each, attribute in product(space, ("friction", "softness")):
        matched = map(editor.parameters.get, select(each.name, env.nominal).names)
        varied = [p for p in matched if p and p.attribute == attribute]
        geoms = {p.element for p in varied if p.kind == "geom"}
        pairs = {p.element for p in varied if p.kind == "pair"}
        contacts = [
            contact
            for contact in (colliding(model) if varied else ())
            if contact.explicit in pairs or geoms & {contact.first, contact.second}
        ]
        # A robot's geom is meant to touch the ground, and the ground's a robot.
        meant = [c for c in contacts if fixed[c.first] != fixed[c.second] or c.explicit in pairs]
        causes = [
            _friction_cause(model, contact, geoms, pairs, friction)
            if attribute == "friction"
            else _softness_cause(model, contact, geoms, pairs)
            for contact in meant or contacts
        ]
        if any(causes) and (all(causes) or attribute == "softness"):
            warnings.append(f"{each.name} has no effect on {min(filter(None, causes))[1]}")
    return warnings


def _friction_cause(
    model: Any, contact: Pair, geoms: set[int], pairs: set[int], friction: Array
) -> tuple[Sequence[float], str] | None:
    """Why a contact ignores the varied `geoms` and `pairs`, after a rank; None if it does not.

    A `<pair>` has a friction and a `condim` of its own. Any other contact takes those of the geom
    with the higher priority, or else the larger ones.
    """
    geom, other = contact[:2] if contact.first in geoms else contact[1::-1]
    rank = {each: (model.geom_priority[each], friction[each]) for each in (geom, other)}
    place = f"contacts with {names(model, 'geom')[other]}"
    _, dimension = max((model.geom_priority[each], model.geom_condim[each]) for each in rank)
    if contact.explicit is not None:
        dimension = model.pair_dim[contact.explicit]
    if dimension == 1:
        return rank[other], f'{place}, which condim="1" makes frictionless. Set condim="3".'
    if contact.explicit in pairs:
        return None
    if contact.explicit is not None:
        own = f"pair.{names(model, 'pair')[contact.explicit]}.friction"
        return rank[other], f"{place}, since a <pair> has a friction of its own. Vary {own}."
    if other in geoms or rank[other] <= rank[geom]:
        return None
    extent = "of any size" if rank[other][0] > rank[geom][0] else f"below {friction[other]:g}"
    return rank[other], (
        f"{place} at a friction {extent}, since MuJoCo takes that of the geom with the higher "
        "priority, or else the larger one. Vary both with one pattern, such as geom.*.friction, "
        'or give this geom priority="1".'
    )


def _softness_cause(
    model: Any, contact: Pair, geoms: set[int], pairs: set[int]
) -> tuple[Sequence[float], str] | None:
    """The same for softness.

    A `<pair>` has a `solref` of its own. Any other contact takes that of the geom with the higher
    priority, or else mixes the two. Unless it does so in series, a negative one wins.
    """
    geom, other = contact[:2] if contact.first in geoms else contact[1::-1]
    ours, theirs = model.geom_priority[[geom, other]]
    place = f"the softness of contacts with {names(model, 'geom')[other]}"
    if contact.explicit in pairs:
        return None
    if contact.explicit is not None:
        own = f"pair.{names(model, 'pair')[contact.explicit]}.softness"
        remedy = (
            "Vary" if model.pair_solref[contact.explicit, 0] > 0 else "Make it positive, and vary"
        )
        return [theirs], f"{place}, since a <pair> has a solref of its own. {remedy} {own}."
    direct = model.geom_solref[other, 0] <= 0
    if other in geoms or ours > theirs or (ours == theirs and (model.opt.solmix or not direct)):
        return None
    cause = "the higher priority" if theirs > ours else "a negative solref"
    remedy = "Give" if direct else "Vary both with one pattern, such as geom.*.softness, or give"
    return [theirs], (
        f"{place}, since MuJoCo takes that of the geom with {cause}. "
        f'{remedy} this geom priority="{theirs + 1}".'
    )
