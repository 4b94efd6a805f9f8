"""What an algorithm provides, and the settings that all of them have."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from .core.settings import Decay, Fraction, Size, Whole, setting
from .env_io.spaces import Spaces
from .networks.architecture import Activation, Architecture, Convolutions, Tower, split_first
from .networks.build import build_model
from .networks.masking import Masked, Masking
from .networks.model import Gradient, Model
from .rollout.agent import Agent


@dataclass(frozen=True)
class Algorithm(ABC):
    """An algorithm is its settings, its network, and a worker's loop.

    Only `gradients` must be written. The network gives a value and action scores unless
    `architecture` and `read` say otherwise.
    """

    scores_are_q_values: ClassVar[bool] = False  # else they define a distribution over actions

    total_envs: Size = setting(
        32,
        "Envs in the whole run, shared out among the workers. Each worker gets at least one and at "
        "most half, so a single worker runs only half.",
    )
    envs: Size | None = setting(
        None, "Envs in each worker, however many workers there are. It overrides total_envs."
    )
    rollout: Size = setting(16, "Steps that a worker plays in each env before it learns from them.")
    stretch_rollout: bool = setting(
        True,
        "If envs leaves the run with fewer than total_envs, lengthen each rollout to make up for "
        "it. DQN also does so to save small gradients, and PPO shortens it where there are more "
        "workers than total_envs. It is off if you give rollout.",
    )
    stagger: Whole = setting(
        0,
        "Random steps before training, in which each env restarts once, so that the envs are at "
        "different points of their episodes. A native vector env must honour reset_mask.",
    )
    clip_rewards: bool = setting(
        False, "Learn from rewards clipped to ±1; reports keep the env's own. On for Atari."
    )
    gamma: Fraction = setting(
        0.99, "Discount per step. For A3C and PPO the default is lower under a short time limit."
    )
    gamma_start: Decay = setting(0.95, "With anneal_updates, the discount at the start.")
    anneal_updates: Whole = setting(
        0,
        "Number of updates over which gamma, lambda and the greedy share move from their start "
        "values to their final ones. 0 uses the final ones throughout.",
    )

    hidden: tuple[Size, ...] = setting((64, 64), "Widths of the hidden layers.")
    activation: Activation = setting("relu", "What follows each hidden layer: relu or tanh.")
    convolutions: Convolutions = setting(
        "small",
        "For images. large is the network of Mnih et al. (2015). small, at half the cost, is that "
        "of 2013, padded so that no edge goes unseen, with LayerNorm in the hidden layers.",
    )
    network: str | Callable[..., Any] | None = setting(
        None, "Your own torch module, as module:Class, in place of the hidden layers."
    )
    fast_path: bool = setting(True, "Run a small MLP on the CPU in compiled code, not autograd.")
    bfloat16: bool = setting(
        True, "Train the built-in network for images in bfloat16, on a CPU that has it."
    )

    @abstractmethod
    def gradients(self, agent: Agent) -> Iterator[Gradient]:
        """One worker's endless loop. After each yield, `agent` has the learner's newest weights."""

    def architecture(self, spaces: Spaces) -> Architecture:
        tower = Tower(1 + spaces.actions.width, self.hidden, self.activation)
        return Architecture((tower,), trunk=self.network, convolutions=self.convolutions)

    def read(self, outputs: Any) -> tuple[Any, Any]:
        """Split outputs [N, K], an array or a tensor, into values [N] and action scores [N, A].

        The greedy action is the mode of the scores.
        """
        return split_first(outputs)

    @classmethod
    def defaults(cls, spaces: Spaces) -> dict[str, Any]:
        """Values for any settings, the learner's too, that a new run leaves unset."""
        return {}

    @classmethod
    def most_gamma(cls, time_limit: int) -> float:
        """A cap on the default `gamma`, for an env that declares a time limit."""
        return 1.0

    def check(self, spaces: Spaces, workers: int) -> None:  # noqa: B027
        """Raise `RondelError` unless `workers` on this machine can learn in these spaces."""

    @property
    def target_period(self) -> int:
        """Updates between refreshes of `agent.target`; 0 if there is no target network."""
        return 0

    def envs_per_worker(self, workers: int) -> int:
        return self.envs or math.ceil(self.total_envs / max(workers, 2))

    def for_workers(self, workers: int) -> Self:
        """These settings as one of `workers` uses them."""
        if not (self.envs and self.stretch_rollout):
            return self
        return self.stretched(math.ceil(self.total_envs / max(workers, 2) / self.envs))

    def stretched(self, factor: int) -> Self:
        """For a worker that has `factor` times fewer envs than its share."""
        return replace(self, rollout=self.rollout * factor)

    def batch_share(self, envs: int) -> float:
        """How much of a usual update's batch is in one gradient, from a worker with `envs` envs.

        The usual batch is one gradient of a run with two workers.
        """
        return envs / self.envs_per_worker(2)

    def most_repeats(self, envs: int) -> int | None:
        """How many successive gradients use different data, and so are worth averaging."""
        return None

    def model(
        self, spaces: Spaces, seed: int, device: str = "cpu", training: bool = False
    ) -> Model:
        architecture, rough = self.architecture(spaces), training and self.bfloat16
        model = build_model(architecture, spaces.observations, seed, device, self.fast_path, rough)
        return Masked(model, self.masking(spaces)) if spaces.mask else model

    def masking(self, spaces: Spaces) -> Masking:
        """Finds the outputs that score the actions. Q-values are taken to come last."""
        columns = np.arange(count := self.architecture(spaces).outputs)
        scores = columns if self.scores_are_q_values else self.read(columns[None])[1][0]
        return Masking(spaces, scores[-spaces.actions.width :], count)

    def annealed(self, updates: int) -> float:
        """How far the annealing has come, from 0 to 1."""
        return min(updates / self.anneal_updates, 1) if self.anneal_updates else 1

    def discount(self, updates: int) -> float:
        return self.annealed_decay(self.gamma_start, self.gamma, updates)

    def annealed_decay(self, start: float, end: float, updates: int) -> float:
        """A decay per step, such as gamma, whose horizon 1 / (1 - decay) grows geometrically.

        A short horizon is quick to learn, and a long one aims at the true return.
        """
        if (share := self.annealed(updates)) == 1 or start >= end:
            return end
        return 1 - (1 - start) ** (1 - share) * max(1 - end, 1e-4) ** share
