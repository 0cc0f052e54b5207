"""PPO's update: collect a segment in every lane, estimate advantages, descend."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from math import sqrt

import numpy as np
from numpy.typing import NDArray

from sim2real.base.seeds import stream
from sim2real.domain.space import Array
from sim2real.learners.asynchronous import Delivery
from sim2real.learners.collector import Experience, Mask
from sim2real.learners.neural.advantages import advantages
from sim2real.learners.neural.moments import MAX_Z, Moments, Normaliser
from sim2real.learners.neural.runaways import doomed, mean_terms, without_runaways
from sim2real.learners.neural.trainer import TrainingSpec
from sim2real.learners.ppo.agent import Batch, Floats, log_prob
from sim2real.learners.ppo.options import PPOOptions
from sim2real.learners.ppo.sampling import Sample, new_agent, sampling

ACTOR_MODULES = ("encoder", "memory", "actor", "noise")
MAX_WEIGHT = 2.0
"""The largest importance weight of a step that an older policy collected."""
CRITIC_FIRST = 0.1
"""The share of a warm start in which the actor is frozen, since a new critic would mislead it."""
CONTINUED = 0.9
"""A training that continues another has the rates from this far into a fresh one, throughout."""
FITTED = 2048
"""The random steps of each batch that the normalisers take in."""
RATE_FACTORS, MAX_RATE_CHANGE = (0.01, 10.0), 1.5
"""What `target_kl` may multiply the actor's rates by: in all, and in one update."""


class PPOTrainer:
    """One attempt of PPO. See `Trainer`."""

    def __init__(self, options: PPOOptions, spec: TrainingSpec) -> None:
        self._options, self._warm, env = options, spec.warm, spec.simulator.env
        self._parameters = len(spec.distribution.space) if options.privileged else 0
        true = len(env.privileged)
        sigma = options.warm_sigma if spec.warm else options.sigma
        self.agent = agent = new_agent(options, spec, self._parameters + true, sigma)
        self.policy = agent.policy
        if spec.warm:
            agent.load(spec.template)
        self._privileged, self._targets = Normaliser(np.zeros(true), np.ones(true)), Moments(1)
        self._failure_reward = self._worst_reward = env.failure_reward
        self._rate_factor, self._rng = 1.0, stream(spec.seed, "minibatches")
        self._continued = self._restore(spec.state or {})
        self._sample = sampling(options, agent, spec)
        self._critic_states: dict[int, Floats] = {}
        self.seconds: dict[str, float] = defaultdict(float)
        self.terms: Array = np.empty(0)
        if not spec.warm:
            experience = self._collect().batch.experience
            agent.normaliser.fit(experience.observations[self._some(experience)])

    def update(self, progress: float) -> Array:
        options, agent, delivery = self._options, self.agent, self._collect()
        begun, experience = time.perf_counter(), delivery.batch.experience
        some, unbounded = self._some(experience), not agent.normaliser.seen.count
        self._privileged.fit(experience.privileged[some], follow=not self._continued)
        if self._warm:  # which changes only what counts as an outlier
            agent.normaliser.fit(experience.observations[some], follow=False)
        batch, valid = self._prepare(delivery, unbounded)

        waits = self._warm and not self._continued and progress < CRITIC_FIRST
        progress = CONTINUED if self._continued else progress
        factors = dict.fromkeys(ACTOR_MODULES, 0.0 if waits else self._rate_factor)
        agent.optimiser.schedule(progress, factors)
        divergence = 0.0
        for part, columns in self._minibatches(batch, valid):
            divergence = agent.differentiate(part, columns)
            if not divergence <= options.max_kl:
                break
            agent.optimiser.descend()
        if options.target_kl and divergence > 0 and not waits:
            # The divergence grows with the square of the rate.
            change = sqrt(options.target_kl * (1 - options.anneal * progress) / divergence)
            self._rate_factor *= np.clip(change, 1 / MAX_RATE_CHANGE, MAX_RATE_CHANGE)
            self._rate_factor = float(np.clip(self._rate_factor, *RATE_FACTORS))

        if not self._warm:
            agent.normaliser.fit(experience.observations[some])
        self.terms = mean_terms(experience)
        self.seconds["learning"] += time.perf_counter() - begun
        return experience.returns

    def state(self) -> dict[str, Array]:
        numbers = [self.agent.optimiser.count, self._worst_reward, self._rate_factor]
        state = {"weights": self.agent.moments(), "numbers": np.array(numbers, float)}
        for name, each in self._normalisers.items():
            state[name] = np.vstack([each.offset, each.scale, each.seen.state])
        return state | {"targets": self._targets.state}

    def _restore(self, state: Mapping[str, Array]) -> bool:
        """Go on from an earlier `state`, if it is one of networks like these."""
        if any(np.shape(state.get(key, ())) != own.shape for key, own in self.state().items()):
            return False
        self.agent.restore(state["weights"])
        count, self._worst_reward, self._rate_factor = state["numbers"].tolist()
        self.agent.optimiser.count = int(count)
        for name, each in self._normalisers.items():
            each.set(*state[name][:2])
            each.seen.restore(state[name][2:])
        self._targets.restore(state["targets"])
        return True

    @property
    def _normalisers(self) -> dict[str, Normaliser]:
        return {"observations": self.agent.normaliser, "privileged": self._privileged}

    def _collect(self) -> Delivery[Sample]:
        delivery = self._sample()
        for key, seconds in delivery.batch.experience.seconds.items():
            self.seconds[key] += seconds
        return delivery

    def _some(self, experience: Experience) -> tuple[NDArray[np.intp], ...]:
        """The indices of up to `FITTED` random steps, from episodes that do not diverge."""
        sound = np.flatnonzero(~doomed(experience))
        if len(sound) > FITTED:
            sound = sound[self._rng.integers(len(sound), size=FITTED)]
        return np.unravel_index(sound, experience.first.shape)

    def _prepare(self, delivery: Delivery[Sample], unbounded: bool) -> tuple[Batch, Mask]:
        """A batch with its advantages and the critic's targets, and the steps to learn from.

        It is `unbounded` if it was collected before the normaliser could tell an outlier.
        """
        agent, options = self.agent, self._options
        (experience, state, log_sigma), source, lag = delivery
        if experience.diverged.any():
            outliers = agent.normaliser.outliers(experience.observations)
            outliers |= self._privileged.outliers(experience.privileged)
            experience = without_runaways(experience, outliers)
        first, valid, samples = experience.first, experience.valid, experience.notes["sample"]
        own = experience.notes["inputs"]
        if lag or unbounded:
            own = agent.normaliser(experience.observations)
        inputs = self._with_extras(own, experience.parameters, experience.privileged)
        critic_state = state if options.shared else self._critic_states.get(source, 0 * state)
        values, states = self._values(inputs, first, critic_state)
        self._critic_states[source] = states[-1]

        # The value after a step is that of the next one, except where the batch or episode is cut.
        following, cut = np.roll(values, -1, axis=0), experience.timed_out.copy()
        cut[-1] = True
        extras = experience.parameters[cut], experience.privileged_following[cut]
        last = self._with_extras(agent.normaliser(experience.following[cut]), *extras)
        following[cut] = self._values(last[None], ~cut[cut][None], states[cut])[0][0]
        self._worst_reward = min(self._worst_reward, _quantile(experience.rewards, 0.01))
        rates = options.discount, options.gae_lambda
        ends = self._failure_reward, self._worst_reward
        gains = advantages(experience, values, following, *rates, *ends)
        targets = self._rescale(values + gains, valid)
        if valid.any():
            middle, reach = _quantile(gains[valid], 0.5), MAX_Z * self._targets.scale.item()
            gains = gains.clip(middle - reach, middle + reach)
            gains = (gains - gains[valid].mean()) / (gains[valid].std() + 1e-12)

        log_probs = self._log_probs(experience.notes["mean"], samples, log_sigma)
        if lag:  # the clip then centres on the present policy, and weights correct for the old one
            now = self._log_probs(self._outputs(own, first, state), samples, agent.log_sigma)
            gains, log_probs = gains * np.exp((now - log_probs).clip(max=np.log(MAX_WEIGHT))), now
        learnt = gains.astype(np.float32), targets.astype(np.float32)
        batch = Batch(inputs, first, samples, log_probs, *learnt, state[None], critic_state[None])
        return batch, valid

    def _with_extras(self, inputs: Floats, parameters: Array, privileged: Array) -> Floats:
        """The critic's inputs: the actor's, any parameters from -2 to 2, and the true state."""
        extras = 4 * parameters[..., : self._parameters] - 2, self._privileged(privileged)
        return np.concatenate([inputs, *extras], axis=-1, dtype=np.float32)

    def _values(self, inputs: Floats, first: Mask, state: Floats) -> tuple[Array, Floats]:
        """The critic's values in units of reward, and its state after each step."""
        values, states = self.agent.evaluate(inputs, first, state)
        return self._targets.mean + self._targets.scale * np.nan_to_num(values), states

    def _outputs(self, inputs: Floats, first: Mask, state: Floats) -> Floats:
        """The present actor's (steps, lanes, outputs)."""
        rows = []
        for x, starts in zip(inputs, first, strict=True):
            outputs, state = self.agent.act(x, starts, state)
            rows.append(outputs)
        return np.stack(rows)

    def _log_probs(self, outputs: Floats, samples: Floats, log_sigma: Floats) -> Floats:
        interface = self.agent.template.interface
        return log_prob(interface, outputs, samples, log_sigma, np.exp(log_sigma))

    def _rescale(self, targets: Array, valid: Mask) -> Array:
        """The targets normalised. The last layer follows, so that no value changes (Pop-Art)."""
        moments = self._targets
        mean, scale = moments.mean.item(), moments.scale.item()
        if valid.any():
            moments.add(targets[valid][:, None])
        new_mean, new_scale = moments.mean.item(), moments.scale.item()
        self.agent.rescale(scale / new_scale, (mean - new_mean) / new_scale)
        return np.clip((targets - new_mean) / new_scale, -MAX_Z, MAX_Z)

    def _minibatches(self, batch: Batch, valid: Mask) -> Iterator[tuple[Batch, NDArray[np.intp]]]:
        """The batch, with random columns: whole lanes for a GRU, and otherwise single steps."""
        options = self._options
        if not self.agent.template.architecture.memory:
            steps = (each.reshape(1, valid.size, *each.shape[2:]) for each in batch[:-2])
            none = np.empty((1, valid.size, 0), np.float32)
            batch, valid = Batch._make([*steps, none, none]), valid.reshape(1, -1)
        columns = np.flatnonzero(valid.all(axis=0))
        # On the policy that collected it, the clipped loss has the gradient of A2C's.
        once = options.algorithm == "a2c"
        epochs, count = (1, 1) if once else (options.epochs, options.minibatches)
        for _ in range(epochs if len(columns) else 0):
            for part in np.array_split(self._rng.permutation(columns), min(count, len(columns))):
                yield batch, part


def _quantile(values: Array, share: float) -> float:
    """The value that this share of them lies under, in a fraction of `np.quantile`'s time."""
    rank = int(share * values.size)
    return float(np.partition(values, rank, axis=None)[rank])
