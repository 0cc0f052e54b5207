"""The options of PPO. `docs/learners.md` describes each."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from sim2real.learners.neural.settings import Average, Positive, Rate, Share, Tuning
from sim2real.options import Count, Options
from sim2real.policies.layers import Activation

Widths = Annotated[list[Annotated[int, Field(ge=1, le=2048)]], Field(max_length=16)]
Steps = Annotated[int, Field(ge=1, le=10**11)]


class Settings(Options):
    connection: ClassVar[tuple[str, ...]] = ("wait",)

    hidden: Widths = Field(default_factory=lambda: [32, 32])
    activation: Activation = "relu"
    history: int = Field(default=1, ge=1, le=256)
    memory: int = Field(default=0, ge=0, le=1024)
    critic_hidden: Widths | None = None
    shared: bool = False
    privileged: bool = False

    sigma: float = Field(default=0.7, gt=0, le=10)
    noise_time: float = Field(default=0.015, ge=0)
    state_dependent: bool = False
    entropy: Share = 0.02

    steps: Steps = 1_000_000
    lanes: int = Field(default=256, ge=1, le=65_536)
    segment: int = Field(default=32, ge=1, le=65_536)
    horizon: Positive | None = None
    algorithm: Literal["ppo", "a2c"] = "ppo"
    epochs: int = Field(default=4, ge=1, le=100)
    minibatches: int = Field(default=8, ge=1, le=4096)
    clip: Positive = 0.2
    max_kl: Positive = 0.03
    discount: float = Field(default=0.99, ge=0, lt=1)
    gae_lambda: Share = 0.95
    value_weight: Positive = 0.5

    asynchronous: bool = False
    staleness: int = Field(default=4, ge=0, le=1000)
    wait: float = Field(default=600, gt=0, le=10**6)

    learning_rate: Rate = 5e-3
    anneal: Share = 0.9
    weight_decay: Share = 0.0
    gradient_clip: Positive = 1.0
    modules: dict[str, Tuning] = Field(default_factory=dict)
    device: str = "cpu"

    averages: dict[str, Average] = Field(default_factory=lambda: {"average": Average()})
    deploy: str | None = None

    warm_steps: Steps | None = None
    warm_sigma: float = Field(default=0.2, gt=0, le=10)
    checkpoints: int = Field(default=10, ge=1, le=10_000)
    stop_at: float | None = None
    threshold: float | None = None
    attempts: int = Field(default=1, ge=1, le=100)
    validation_episodes: Count = 32
