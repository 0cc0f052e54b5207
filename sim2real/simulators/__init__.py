"""Batched simulation of an env under parameter sets that the caller chooses."""

from sim2real.env import Env
from sim2real.simulators.compiled.simulator import CompiledSimulator
from sim2real.simulators.protocol import Rollouts, Simulator, Stepper, Transition
from sim2real.simulators.stepped.simulator import SteppedSimulator

__all__ = [
    "CompiledSimulator", "Rollouts", "Simulator", "SteppedSimulator", "Stepper", "Transition",
    "simulator_for",
]  # fmt: skip


def simulator_for(env: Env, threads: int | None = None) -> Simulator:
    """The compiled kernel for equations, and otherwise the env's engine."""
    return (SteppedSimulator if env.physics else CompiledSimulator)(env, threads)
