"""A trained network as a user calls it: raw observations in, the env's own actions out."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from rondel.algos.algorithm import Algorithm
from rondel.algos.core.errors import RondelError
from rondel.algos.env_io.info import checked_masks
from rondel.algos.env_io.spaces import Spaces
from rondel.algos.training.messages import Snapshot

from .estimates import estimates_of

if TYPE_CHECKING:
    from .module import PolicyModule


class Policy:
    """Each method takes one raw observation, or a batch, and answers in kind.

    A batch is as a vector env gives it, or a list of single observations. `mask` is for an env
    that gives its action mask beside the observation, and `state` for a policy with memory.
    """

    snapshot: Snapshot

    def __init__(self, algorithm: Algorithm, spaces: Spaces, seed: int) -> None:
        self.algorithm, self.spaces, self.seed = algorithm, spaces, seed
        self.model = algorithm.model(spaces, seed)
        self.rng = np.random.default_rng()  # for sampled actions

    def load(self, snapshot: Snapshot) -> None:
        self.model.load(snapshot.weights, snapshot.scaling)
        self.snapshot = snapshot

    def __call__(self, observations: Any, mask: Any = None, *, sample: bool = False) -> Any:
        """Greedy actions, or with `sample`, ones that are drawn from the policy."""
        if self.model.state_width:
            raise RondelError("a policy with memory needs its state; call `act` in its place")
        return self.act(observations, mask=mask, sample=sample)[0]

    def act(
        self, observations: Any, state: Any = None, mask: Any = None, *, sample: bool = False
    ) -> tuple[Any, np.ndarray]:
        """Actions, and the recurrent state to pass next. It is None or 0 as an episode starts."""
        outputs, state, single = self._run(observations, state, mask)
        space, scores = self.spaces.actions, self.algorithm.read(outputs)[1]
        if sample:
            self._need_distribution()
        rows = (
            space.sample(scores, space.noise(len(scores), self.rng))
            if sample
            else space.mode(scores)
        )
        actions = self.spaces.for_env(rows)
        return (self.spaces.each_action(actions)[0], state[0]) if single else (actions, state)

    def estimates(self, observations: Any, state: Any = None, mask: Any = None) -> dict[str, Any]:
        """By name: `value`, and then `q_values`, or `probabilities` and `std`, as apply."""
        outputs, _, single = self._run(observations, state, mask)
        found = estimates_of(outputs, self.algorithm, self.spaces, self.model.scaling)
        return {name: array[0] if single else array for name, array in found.items()}

    def values(self, observations: Any, state: Any = None, mask: Any = None) -> Any:
        """The discounted return that the network expects, in the env's own units."""
        return self.estimates(observations, state, mask)["value"]

    def probabilities(self, observations: Any, state: Any = None, mask: Any = None) -> np.ndarray:
        """Of each choice. Those of several discrete entries follow each other."""
        self._need_distribution()
        if not self.spaces.actions.choices:
            raise RondelError("Box actions have no probabilities; `estimates` gives their std")
        return self.estimates(observations, state, mask)["probabilities"]

    def to_torch(self) -> PolicyModule:
        from .module import PolicyModule

        return PolicyModule(self.algorithm, self.spaces, self.seed, self.snapshot)

    def choose(
        self, rows: np.ndarray, state: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Greedy rows of actions for packed observations, and the recurrent state after them."""
        state = self.model.initial_state(len(rows)) if state is None else state
        outputs, state = self.model.step(rows, state)
        return self.spaces.actions.mode(self.algorithm.read(outputs)[1]), state

    def _run(self, observations: Any, state: Any, mask: Any) -> tuple[np.ndarray, np.ndarray, bool]:
        """The network's outputs, the next state, and whether there was a single observation."""
        layout = self.spaces.observations
        if single := layout.is_single(observations):
            observations, mask = [observations], mask if mask is None else [mask]
        if layout.separate_mask and mask is None:
            raise RondelError("this policy was trained with action masks; pass the env's as `mask`")
        if mask is not None and not layout.separate_mask:
            where = "reads its mask from the observation" if self.spaces.mask else "has no masks"
            raise RondelError(f"this policy {where}, so it takes no `mask`")
        masks = None if mask is None else checked_masks(mask, self.spaces)
        pack = layout.pack_each if isinstance(observations, list) else layout.pack
        rows = pack(observations, masks)
        if self.spaces.mask and self.spaces.stuck(rows).any():
            raise RondelError("an action mask allows no action")
        start = self.model.initial_state(len(rows))
        if state is not None:
            if np.size(state) != start.size:
                raise RondelError(
                    f"the state must have the shape {start.shape}, not {np.shape(state)}"
                )
            start[:] = np.reshape(state, start.shape)
        return *self.model.step(rows, start), single

    def _need_distribution(self) -> None:
        if self.algorithm.scores_are_q_values:
            raise RondelError(
                "a Q-learner's policy is greedy, and has no probabilities to sample; "
                "`estimates` gives its q_values"
            )


class Player:
    """A policy in the course of one episode."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._state: np.ndarray | None = None

    def __call__(self, observation: Any, mask: Any) -> Any:
        action, self._state = self._policy.act(observation, self._state, mask)
        return action

    def estimates(self, observation: Any, mask: Any) -> dict[str, Any]:
        """For the observation that it is to act on next. Of Box actions it gives the action."""
        found = self._policy.estimates(observation, self._state, mask)
        if not self._policy.spaces.actions.choices:
            action = self._policy.act(observation, self._state)[0]
            parts = [np.ravel(leaf.pick(action)) for leaf in self._policy.spaces.action_leaves]
            return {"value": found["value"], "action": np.hstack(parts)}
        return found
