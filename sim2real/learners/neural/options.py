"""The options of every learner that trains a network by gradients."""

from typing import Annotated, Literal

from pydantic import Field

from sim2real.base.options import Count, Formerly, Options
from sim2real.networks.activations import Activation
from sim2real.networks.settings import Positive, Rate, Share, Tuning

Widths = Annotated[list[Annotated[int, Field(ge=1, le=2048)]], Field(max_length=16)]
Steps = Annotated[int, Field(ge=1, le=10**11)]


class Average(Options):
    """How an averaged copy of the actor follows the live one, after each update."""

    kind: Literal["mean", "exponential", "mean-then-exponential"] = "mean-then-exponential"
    """A plain mean, an exponential one, or a plain mean until it has 1 / (1 - `decay`) updates in
    it and an exponential one from then on."""
    decay: float = Field(default=0.7, ge=0, lt=1)
    """The share of itself that an exponential mean keeps at each update."""
    start: float = Field(default=0.0, ge=0, lt=1)
    """The share of an attempt for which the copy just equals the live actor."""


class GradientOptions(Options):
    """The options that PPO and DQN share."""

    hidden: Widths = Field(default_factory=lambda: [32, 32])
    """The widths of the encoder's dense layers: at most 16, of up to 2,048 units each. A warm start
    keeps the shape of the policy that it starts from, whatever the options say."""
    activation: Activation = "relu"
    """The function after each dense layer."""
    history: int = Field(default=1, ge=1, le=256)
    """How many of the latest observations the policy reads."""
    memory: int = Field(default=0, ge=0, le=1024)
    """The units of a GRU after the encoder, or 0 for none. It learns over at most `segment` steps
    back."""

    steps: Steps = 1_000_000
    """Control steps of a fresh attempt, rounded up to whole updates. PPO collects one more batch
    first, for the normaliser."""
    lanes: int = Field(default=256, ge=1, le=65_536)
    """Episodes that run side by side, each in a newly drawn domain."""
    segment: int = Field(default=32, ge=1, le=65_536)
    """Control steps that each lane takes between updates."""
    horizon: Positive | None = None
    """Seconds of each training episode. By default it is the whole episode."""
    discount: float = Field(default=0.99, ge=0, lt=1)
    """The discount per control step. At a time limit the future keeps its value; after a failure,
    the env's `failure_reward` follows for ever."""

    learning_rate: Rate = 5e-3
    """AdamW's step size."""
    anneal: Share = 0.9
    """The share of the learning rate that is lost, linearly, by the end of an attempt."""
    weight_decay: Share = 0.0
    """AdamW's weight decay, which is decoupled from the gradient."""
    gradient_clip: Positive = 1.0
    """The largest norm of each module's gradient."""
    modules: dict[str, Tuning] = Field(default_factory=dict)
    """`learning_rate`, `anneal`, `weight_decay` and `gradient_clip` for single modules, as in
    `modules.encoder = { learning_rate = 0.001 }`. A rate of 0 freezes a module. Both learners have
    `encoder` and, with a GRU, `memory`. PPO adds the heads `actor` and `critic`, `noise` (the
    deviations) and, unless `shared` is set, `critic_encoder` and `critic_memory`. DQN adds
    `advantage` and, when dueling, `value`."""
    device: str = "cpu"
    """A torch device such as "cuda". A missing one is refused before the study starts. Simulation
    stays on the CPU, and results differ between devices."""

    averages: dict[str, Average] = Field(default_factory=lambda: {"average": Average()})
    """Any number of averaged copies of the actor by name, as in `averages.late = { kind = "mean",
    start = 0.7 }`. By default there is one, `average`. Training always uses the live actor."""
    deploy: str | None = None
    """The actor that is judged and returned: "live", or a key of `averages`. By default it is the
    first copy."""

    warm_steps: Steps | None = None
    """Control steps of a warm start, by default `steps` / 3. A warm start keeps the policy's
    weights and normaliser, and the starting policy competes with the checkpoints."""
    checkpoints: int = Field(default=10, ge=1, le=10_000)
    """How often an attempt is judged, without exploration noise. Its best checkpoint is its
    result. One that continues an earlier training is judged at most as often per step."""
    stop_at: float | None = None
    """End an attempt at the first checkpoint that has this mean return."""
    after_solved: Annotated[int | None, Formerly(None)] = Field(default=None, ge=0, le=10_000)
    """End an attempt so many checkpoints after the first that reaches the `threshold`. By default
    it takes all its steps."""
    threshold: float | None = None
    """The mean return that ends the retries, by default the env's `solved`. With neither, all
    attempts run."""
    attempts: int = Field(default=1, ge=1, le=100)
    """The most attempts per training. Only the first is a warm start."""
    validation_episodes: Count = 32
    """Simulated episodes that judge a checkpoint."""

    @property
    def tuning(self) -> Tuning:
        """The optimiser's settings for a module that has none of its own."""
        return Tuning(**self.model_dump(include=set(Tuning.model_fields)))

    @property
    def deployed(self) -> str:
        """The name of the actor that is judged and returned."""
        return next(iter(self.averages), "live") if self.deploy is None else self.deploy
