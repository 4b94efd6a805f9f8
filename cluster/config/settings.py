"""The settings of a run that belong to no algorithm."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from annotated_types import Ge, Le

from rondel.algos.core.settings import Count, Positive, Weight, setting

KWARGS = ("env_kwargs", "eval_env_kwargs")
ARGUMENTS = (*KWARGS, "wrappers")  # which may hold secrets
LIMITS = ("steps", "seconds", "stop_return")
# These give a checkpoint's numbers their meaning, so they cannot change during a run.
FIXED = (
    "algorithm",
    "seed",
    "atari",
    "atari_side",
    "atari_last_action",
    "convolutions",
    "center_images",
    "hidden",
    "value_hidden",
    "state_dependent_std",
    "activation",
    "dueling",
    "memory",
    "memory_size",
    "masks",
    "normalize_observations",
    "normalize_rewards",
    "tuned",
)


@dataclass(frozen=True)
class RunSettings:
    env: str | Callable[..., Any] = setting(
        "CircularPong-v0", "A Gymnasium id, module:Id, or a factory as module:function()."
    )
    env_kwargs: dict[str, Any] = setting(
        {}, "Keyword arguments for the env, as {name: value} or @FILE."
    )
    wrappers: tuple[Any, ...] = setting(
        (),
        "Gymnasium wrappers, innermost first: each as module:Class, or with arguments as "
        "{module:Class: {name: value}}.",
    )
    index_kwarg: str | None = setting(
        None,
        "A keyword argument by which each copy of the env gets a small integer that no other open "
        "copy on its machine has, to pick a port or a licence seat by.",
    )
    masks: bool = setting(True, "Use the env's action mask if it gives one.")
    info_keys: tuple[str, ...] = setting(
        (), "Numbers in each episode's last info to record, beside is_success."
    )
    native: bool = setting(True, "Use the env's own vector form if it has one.")
    atari: bool | None = setting(
        None,
        "Apply the standard Atari preprocessing, and stack four frames. Unset: on for Atari ids.",
    )
    atari_side: Annotated[int, Ge(36), Le(160)] = setting(
        64, "The width and height of the pictures that this makes. Most papers use 84."
    )
    atari_last_action: bool | None = setting(
        None,
        "Show the player its last action, in a dict with the frames. Unset: on, unless you give a "
        "network or wrappers of your own.",
    )
    atari_lives: bool = setting(
        True, "Learn as if a lost life ended the game. Scores are still those of whole games."
    )
    tuned: bool = setting(True, "Start from the tuned settings for this env, if there are any.")
    seed: Annotated[int, Ge(0), Le(2**63 - 1)] | None = setting(
        None, "Seeds everything. Unset: one is drawn, and recorded."
    )

    init_from: str | None = setting(
        None, "A run folder whose best policy this run starts from, with its normalisation."
    )

    steps: Count | None = setting(None, "Stop at this total of env steps.")
    seconds: Positive | None = setting(None, "Stop this long after the first update.")
    stop_return: float | None = setting(None, "Stop when greedy play surely reaches this return.")

    workers: Annotated[int, Ge(1), Le(4096)] | None = setting(
        None,
        "Rollout workers. Unset: one for each core, or free CPU of a cluster, but at most 4 for "
        "each GPU in use; 2 with no Ray.",
    )
    device: str = setting("cpu", "Where the workers' networks run: cpu or cuda.")
    ray: bool = setting(
        True, "Run on Ray. With --no-ray, workers take turns in this process, repeatably."
    )
    worker_timeout: Positive = setting(
        30.0, "Replace a worker that is silent for this many seconds."
    )

    eval_episodes: Annotated[int, Ge(1), Le(100_000)] = setting(
        20, "Games in each greedy evaluation."
    )
    eval_env_kwargs: dict[str, Any] = setting(
        {}, "Keyword arguments that replace or add to env_kwargs in evaluations, such as test data."
    )
    eval_every: Count | None = setting(
        None,
        "Evaluate the weights as they were at each multiple of this many steps. Unset: as often "
        "as costs little.",
    )
    eval_max_steps: Count | None = setting(
        None, "Cut evaluation games at this length. Unset: only those of an env that seems endless."
    )
    clip_seconds: Weight = setting(20.0, "Least seconds between TensorBoard clips. 0: no clips.")
    checkpoint_seconds: Positive = setting(5.0, "Seconds between checkpoints.")
    keep_checkpoints: Annotated[int, Ge(2)] = setting(3, "How many checkpoints are kept.")
    audit: bool = setting(False, "Record each push and a digest of the state in audit.jsonl.")

    def share_done(self, env_steps: int, seconds: float) -> float:
        """Of the limit on steps or on seconds, whichever is nearer; 0 if there is neither."""
        return min(
            max(env_steps / (self.steps or math.inf), seconds / (self.seconds or math.inf)), 1
        )

    @property
    def env_arguments(self) -> list[Any]:
        """All that may hold a secret. A partial's repr shows its keywords."""
        bound = [getattr(one, "keywords", {}) for one in (self.env, *self.wrappers)]
        return [self.env_kwargs, self.eval_env_kwargs, self.wrappers, bound]
