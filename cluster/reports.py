"""What an engine tells the run about the training that it drives."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from rondel.algos.policy.evaluation import Score
from rondel.algos.training.learner import State
from rondel.algos.training.metrics import Metrics


@dataclass
class Report:
    counters: dict[str, Any]  # the learner's
    state: State | None  # a large one comes only with some reports, and with the last
    metrics: Metrics  # since the report before
    seconds: float  # of training, in this invocation
    finished: bool  # a limit on steps or seconds has been reached
    workers: int
    busy: float = 0.0  # the server's share of one core
    repeats: int = 1  # gradients for each push
    milestones: Sequence[State] = ()  # policies to evaluate, kept since the report before


class Evaluation(NamedTuple):
    policy: State
    score: Score
    reached: bool
    retest: Score | None = None  # on further games, for a policy that may become the best


class Reached(NamedTuple):
    """A policy has reached the goal, so training can stop. Its evaluation follows."""


class Clip(NamedTuple):
    env_steps: int
    gif: bytes


class Rewind(NamedTuple):
    """Training went back to an earlier state."""

    env_steps: int


Event = Report | Evaluation | Reached | Clip | Rewind


class Engine(Protocol):
    def poll(self) -> Iterator[Event]:
        """Let training go on for a moment."""

    def stop(self) -> Iterator[Event]:
        """End training within about a second, with a last report if one can be had."""

    def last_evaluation(self) -> Iterator[Event | None]:
        """Finish the evaluations that are owed, and that of the last weights.

        Yields None while it waits.
        """
