"""DQN as a learner."""

from dataclasses import replace

from sim2real.env import Env
from sim2real.env.levels import MAX_LEVELS
from sim2real.errors import require
from sim2real.learners.dqn.options import DQNOptions
from sim2real.learners.neural.learner import MAX_BATCH_FLOATS, Gradient
from sim2real.learners.neural.trainer import Trainer, TrainingSpec
from sim2real.policies import Interface


class DQN(DQNOptions, Gradient):
    """Q-learning for discrete actions. The policy's outputs are its Q-values.

    This is deep Q-learning with an experience buffer and a target network. Every action needs
    levels. Each update collects one segment in every lane, draws segments from the buffer, and
    descends on their squared errors. Q-values are in units of reward, and a warm start goes on from
    those of its policy. Collection is never asynchronous.

    With several actions, Q is a sum of one term for each. That suits valves that act apart. Where
    the best level of one depends on that of another, declare one action whose levels are the
    combinations.
    """

    def interface(self, env: Env) -> Interface:
        """The interface of a fresh policy for `env`, with the levels of every action.

        Raises:
            InputError: If an action has no levels, or more than 64.
        """
        # A Gymnasium env's discrete actions are not declared as `levels`, since that would change
        # the policies of existing studies.
        own = env.physics.choices()
        levels = tuple(action.choices or own.get(action, ()) for action in env.actions)
        for action, each in zip(env.actions, levels, strict=True):
            require(
                2 <= len(each) <= MAX_LEVELS,
                f"dqn chooses among 2 to {MAX_LEVELS} levels, but {action.name} has "
                f"{len(each) or 'none'}. Give it some in the study, as in "
                f"actions.{action.name}.levels = 3, or in its Action.",
            )
        return replace(Interface.of(env), levels=levels)

    def extra_modules(self, body: list[str]) -> tuple[list[str], list[int]]:
        """The names of its heads on `body`, and the width that it draws for each collected step."""
        widest = max([*self.hidden, 3 * self.memory])
        return ["advantage", *["value"] * self.dueling], [self.reuse * widest]

    def check(self, env: Env) -> None:
        """Check the options against `env`.

        Raises:
            InputError: If `horizon` does not fit the episode, a module or an averaged copy is
                unknown, an action has no levels, a batch or the buffer would take several GB, or
                torch cannot use the device.
        """
        super().check(env)
        require(
            self.replay * 2 * len(env.observations) * self.history <= MAX_BATCH_FLOATS,
            f"a replay of {self.replay:,} steps would take several GB with this env. Lower it.",
        )

    def _trainer(self, spec: TrainingSpec) -> Trainer:
        from sim2real.learners.dqn.trainer import DQNTrainer

        require(
            spec.template.interface.levels == self.interface(spec.simulator.env).levels,
            "dqn can start only from a network with this env's levels. Start afresh.",
        )
        return DQNTrainer(self, spec)
