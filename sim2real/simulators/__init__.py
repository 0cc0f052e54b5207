"""Batched simulation of an env under parameter sets that the caller chooses."""

from sim2real.simulators.compiled.simulator import CompiledSimulator
from sim2real.simulators.protocol import Rollouts, Simulator, Stepper, Transition

__all__ = ["CompiledSimulator", "Rollouts", "Simulator", "Stepper", "Transition"]
