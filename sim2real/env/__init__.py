"""What a robot is: its signals, equations and task, declared once in an env folder."""

from sim2real.env.actuator_model import ActuatorModel, JointDrive
from sim2real.env.declarations import Action, Controller, Input, State
from sim2real.env.definition import Env
from sim2real.env.folders import load_env
from sim2real.env.gym import Gym
from sim2real.env.hardware import Hardware, Wall
from sim2real.env.memory import Memory
from sim2real.env.mjcf import Mjcf
from sim2real.env.pushes import Push
from sim2real.env.tracing import Names
from sim2real.env.twin import Plant, Twin

__all__ = [
    "Action",
    "ActuatorModel",
    "Controller",
    "Env",
    "Gym",
    "Hardware",
    "Input",
    "JointDrive",
    "Memory",
    "Mjcf",
    "Names",
    "Plant",
    "Push",
    "State",
    "Twin",
    "Wall",
    "load_env",
]
