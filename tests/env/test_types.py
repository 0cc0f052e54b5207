"""A value of the wrong type in any field of a declaration is named, and gives no traceback."""

from dataclasses import fields, replace

import numpy as np
import pytest

from sim2real import InputError, Parameter, load_env
from sim2real.env import Action, Controller, Hardware, Input, State, Twin, Wall
from sim2real.tasks.reach import Servo

SOUND = [
    Parameter("m", 1.0),
    State("x"),
    Action("u", -1, 1, safe=0.0),
    Input("goal", (0, 1)),
    Controller(lambda o, k: 0),
    Twin({}),
    Wall("x", -1, 1, action="u", stiffness=1, most=1),
    Hardware(),
    Servo("u", "x", -1, 1, start=0, increment=0.1),
    load_env("pendulum"),
]


@pytest.mark.parametrize("sound", SOUND, ids=lambda each: type(each).__name__)
@pytest.mark.parametrize("wrong", [object(), ("a", "b"), {"x": "y"}, [[1, 2], [3]], 1j])
def test_every_field_refuses_a_wrong_type(sound, wrong):
    for key in (each.name for each in fields(sound) if each.init):
        with pytest.raises(InputError):
            replace(sound, **{key: wrong})


@pytest.mark.parametrize("every", [(5, 2), "2", np.inf])
def test_the_time_between_draws_is_a_number_or_a_range(every):
    with pytest.raises(InputError, match=r"every of goal must be .*number"):
        Input("goal", (0, 1), every=every)


def test_numpys_values_and_lists_pass():
    assert Input("goal", np.array([0, 1]), every=np.float32(2)).value == (0, 1)
    assert State("x", start=[0, np.int64(1)], measured=np.True_).start == (0, 1)
