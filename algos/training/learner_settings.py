"""The learner's settings: Adam, normalisation, and how workers' gradients are combined."""

from dataclasses import dataclass
from typing import Literal

from rondel.algos.core.settings import Count, Decay, Fraction, Positive, Whole, setting


@dataclass(frozen=True)
class LearnerSettings:
    lr: Positive = setting(2e-3, "Adam's learning rate at the start.")
    lr_decay_updates: Whole = setting(
        2000,
        "The rate falls as lr / (1 + updates / this); 0 keeps it constant. An update with k times "
        "the usual batch counts as k.",
    )
    lr_floor: Fraction = setting(0.02, "The rate never falls below this share of lr.")
    beta1: Decay = setting(
        0.5, "Adam's momentum. It is low because stale gradients act as extra momentum."
    )
    beta2: Decay = setting(0.999, "Adam's decay of the second moment.")
    adam_epsilon: Positive = setting(1e-5, "Adam's epsilon.")
    max_grad_norm: Positive = setting(0.5, "Longer gradients are scaled down to this norm.")
    average_share: Fraction = setting(
        0.1,
        "The saved and evaluated policy averages the weights over about this last share of all "
        "updates. 0 uses the newest weights.",
    )

    normalize_observations: Literal["whiten", "standardize", "none"] = setting(
        "whiten",
        "standardize gives each input mean 0 and variance 1. whiten also decorrelates the inputs, "
        "unless there are over 64 or the network is your own.",
    )
    center_images: bool = setting(
        True,
        "Subtract each pixel's mean, and scale an image by its pixels' typical spread. If not, and "
        "for your own network, images run from 0 to 1.",
    )
    normalize_rewards: bool = setting(
        True, "Shift and scale rewards so that values have a mean near 0 and a size near 1."
    )

    sync: bool = setting(False, "Lock step: each update averages one gradient from every worker.")
    aggregate: Count | None = setting(
        None,
        "Gradients averaged in each update, unless sync is on. Unset: as many as keep the batch at "
        "its size with two workers. With envs set, one for every two workers.",
    )
    max_staleness: Whole = setting(
        32, "Drop a gradient computed from weights that are more than this many updates old."
    )
