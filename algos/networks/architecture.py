"""The shape of a network, as an algorithm asks for it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

Activation = Literal["relu", "tanh"]
Convolutions = Literal["small", "large"]


class Tower(NamedTuple):
    """Hidden layers and a linear last layer. It shares no weights with another tower."""

    outputs: int
    hidden: tuple[int, ...]
    activation: Activation = "relu"


@dataclass(frozen=True)
class Architecture:
    """The network's outputs [N, K] are those of each tower in turn, and then the `free` ones."""

    towers: tuple[Tower, ...]
    free: tuple[float, ...] = ()  # first values of learned outputs that ignore the observation
    trunk: str | Callable[..., Any] | None = None  # a user's module, in place of hidden layers
    memory: int = 0  # the width of a GRU after each tower's hidden layers; 0 for none
    convolutions: Convolutions = "small"  # for images that are not tiny

    @property
    def outputs(self) -> int:
        return sum(tower.outputs for tower in self.towers) + len(self.free)


def split_first(outputs: Any) -> tuple[Any, Any]:
    """The first column [N] of an array or a tensor [N, K], and the others [N, K - 1].

    The fast path stores outputs by column. Slicing this way keeps their gradient in that order.
    """
    columns = outputs.T
    return columns[0], columns[1:].T
