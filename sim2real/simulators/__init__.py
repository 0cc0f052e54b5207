"""Batched simulation of an env under parameter sets that the caller chooses."""

from sim2real.simulators.compiled.simulator import CompiledSimulator
from sim2real.simulators.engines import EngineChoice, choose_engine, simulator_for
from sim2real.simulators.protocol import Rollouts, Simulator, Stepper, Transition
from sim2real.simulators.stepped.simulator import SteppedSimulator

__all__ = [
    "CompiledSimulator", "EngineChoice", "Rollouts", "Simulator", "SteppedSimulator", "Stepper",
    "Transition", "choose_engine", "simulator_for",
]  # fmt: skip
