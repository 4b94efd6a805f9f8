"""Finds out whether two copies of an env can live in one process."""

import random
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np

from .make import Environment, explained
from .vector import Batch

MOST_STEPS, MOST_SECONDS = 10, 1.0  # in each trial
CONFIRMING_TRIALS = 7  # of each kind, so that an env that is merely random passes


class Conflict(NamedTuple):
    certain: bool
    cause: str


def conflict_between_copies(environment: Environment) -> Conflict | None:
    """One copy plays the same seeded actions alone, and then while a second plays others.

    They share a world if it always does the same alone, and always something else in company.
    """
    with ExitStack() as stack:
        stack.enter_context(global_generators_restored())
        with explained(f"{environment.env} again, after closing it (its close must free it)"):
            first = stack.enter_context(closing(environment.batch(1)))
        alone = _trial(first, None, MOST_STEPS, time.monotonic() + MOST_SECONDS)
        try:
            second = stack.enter_context(closing(environment.batch(1)))
            if isinstance(alone[0], list):  # some envs take their resource only as they reset
                second.reset(np.random.SeedSequence(1))
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            return Conflict(
                True, f"a second copy of the env cannot be made in one process ({cause})"
            )

        def repeats(other: Batch | None) -> bool:
            return _trial(first, other, len(alone) - 1) == alone

        trials = range(CONFIRMING_TRIALS)
        if not isinstance(alone[-1], list):
            return None  # it fails by itself, which a worker will report
        if repeats(second) or not all(repeats(None) for _ in trials):
            return None
        if any(repeats(second) for _ in trials):
            return None
    return Conflict(False, "copies of the env in one process change what happens in each other")


def _trial(batch: Batch, other: Batch | None, steps: int, deadline: float = np.inf) -> list[Any]:
    """What `batch` showed and paid after its reset and each step. An error ends it with None."""
    seen: list[Any] = []
    rngs = [np.random.default_rng(number) for number in range(2)]
    with suppress(Exception):
        for t in range(steps + 1):
            for number, one in enumerate([batch, other] if other else [batch]):
                seed_global_generators(2 * t + number)  # sharing those does no harm
                if t:
                    rewards = one.step(one.spaces.random_actions(one.rows, rngs[number])).rewards
                else:
                    one.reset(np.random.SeedSequence(number))
                if one is batch:
                    seen.append([one.rows.tobytes(), t and rewards.tolist()])
            if t and time.monotonic() > deadline:
                break
        return seen
    return [*seen, None]


def seed_global_generators(seed: int) -> None:
    """Some envs draw from them. A process that has not needed torch is not made to import it."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)


@contextmanager
def global_generators_restored() -> Iterator[None]:
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_rng_state, torch.get_rng_state())
        yield
