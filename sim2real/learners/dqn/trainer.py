"""DQN's update: collect a segment in every lane, draw segments from the buffer, descend."""

import time
from collections import defaultdict
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor

from sim2real.base.seeds import stream
from sim2real.domain.space import Array
from sim2real.learners.collector import Experience
from sim2real.learners.dqn.agent import EpsilonGreedyActor, QNetwork
from sim2real.learners.dqn.buffer import SegmentBuffer
from sim2real.learners.dqn.options import DQNOptions
from sim2real.learners.neural.advantages import advantages
from sim2real.learners.neural.moments import MAX_Z, Moments
from sim2real.learners.neural.runaways import mean_terms
from sim2real.learners.neural.trainer import TrainingSpec
from sim2real.networks.optimiser import Optimiser


class DQNTrainer:
    """One attempt of DQN. See `Trainer`."""

    def __init__(self, options: DQNOptions, spec: TrainingSpec) -> None:
        self._options, self._warm = options, spec.warm
        self.agent = agent = QNetwork(options, spec.template)
        self.policy = agent.policy
        if spec.warm:
            agent.load(spec.template)
        self._target_network, self._updates = deepcopy(agent), 0
        self._optimiser = Optimiser(agent.parts, options.tuning, options.modules)
        self._actor = EpsilonGreedyActor(agent, options, stream(spec.seed, "exploration"))
        self._collector = spec.collector(options)
        self._buffer = SegmentBuffer(max(options.lanes, options.replay // options.segment))
        self._failure_reward = self._worst_reward = spec.simulator.env.failure_reward
        self._moments, self._rng = Moments(1), stream(spec.seed, "replay")
        self.seconds: dict[str, float] = defaultdict(float)
        self.terms: Array = np.empty(0)

    def state(self) -> dict[str, Array]:
        return {}

    def update(self, progress: float) -> Array:
        options, agent, returns = self._options, self.agent, self._collect()
        begun = time.perf_counter()
        drawn, before = self._buffer.sample(options.reuse * options.lanes, self._rng)
        state = agent.tensor(before)
        chosen = torch.tensor(drawn.notes["chosen"], device=agent.device)
        targets = self._targets(drawn, state)
        if self._updates % options.target_every == 0:  # before descending, so that it always lags
            self._target_network = deepcopy(agent)
        self._updates += 1
        self._moments.add(targets.reshape(-1, 1))
        agent.rescale(self._moments.mean.item(), self._moments.scale.item())
        wanted = agent.tensor(np.clip((targets - agent.mean) / agent.spread, -MAX_Z, MAX_Z))

        self._optimiser.schedule(progress)
        inputs, first = agent.normalised(drawn.observations), agent.tensor(drawn.first)
        count = min(options.minibatches, len(state))
        parts = [t.tensor_split(count, 1) for t in (inputs, state[None], first, chosen, wanted)]
        for x, memory, starts, taken, target in zip(*parts, strict=True):
            outputs = agent.outputs(agent.body(x, memory[0], starts))
            found = outputs.gather(-1, taken).sum(-1)
            self._optimiser.step(torch.nn.functional.mse_loss(found, target))
        self.seconds["learning"] += time.perf_counter() - begun
        return returns

    def _collect(self) -> Array:
        """Add a segment of every lane to the buffer. Gives the returns of the episodes that end."""
        options, agent = self._options, self.agent
        state = self._actor.features[:, : agent.architecture.memory].cpu().numpy()
        experience = self._collector.collect(self._actor, steps=options.lanes * options.segment)
        self._buffer.add(experience, state)
        self.terms = mean_terms(experience)
        self._worst_reward = min(self._worst_reward, float(np.quantile(experience.rewards, 0.01)))
        agent.normaliser.fit(experience.observations, follow=not self._warm)
        for key, seconds in experience.seconds.items():
            self.seconds[key] += seconds
        return experience.returns

    @torch.no_grad()
    def _targets(self, drawn: Experience, state: Tensor) -> Array:
        """The (steps, lanes) targets of Watkins's Q(lambda), in units of reward.

        Later rewards count only for as long as the steps were greedy. That means greedy when they
        were taken: at a high control rate the levels' Q-values lie so close that the present
        network's choices would cut nearly every trace.
        With `double`, the live network picks the next level and the target network values it.
        """
        options, target = self._options, self._target_network
        outputs = target.following(drawn, state)
        best = target.greedy(self.agent.following(drawn, state) if options.double else outputs)
        unit = np.nan_to_num(outputs.gather(-1, best).sum(-1).cpu().numpy())
        following = target.mean + target.spread * unit.astype(float)
        trace = options.trace * np.roll(drawn.notes["greedy"], -1, axis=0)
        # Wherever a trace carries on, a step's Q-value is the one that followed the step before.
        values, ends = np.roll(following, 1, axis=0), (self._failure_reward, self._worst_reward)
        return values + advantages(drawn, values, following, options.discount, trace, *ends)
