"""Running statistics of observations and returns, and the scaling that follows from them."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

CLIP = 10.0
LEAST_PIXEL_UNIT = 0.05  # of the largest pixel value
MOST_WHITENED = 64  # it costs the square of the input count per step
EIGENVALUE_FLOOR = 1e-6  # limits how far whitening stretches a direction
# An input whose variance is below this share of its mean square has never really varied, and
# neither has a direction of standardised inputs whose variance is below the second.
CONSTANT_INPUT, CONSTANT_DIRECTION = 1e-13, 1e-9


class Moments(NamedTuple):
    """The size, mean [D] and scatter of a sample. Scatter is [D, D], or [D] for its diagonal."""

    size: float
    mean: np.ndarray
    scatter: np.ndarray

    @staticmethod
    def of(sample: np.ndarray, full: bool = False) -> Moments:
        columns = np.array(sample.T, np.float64, order="C")
        with np.errstate(over="ignore", invalid="ignore"):  # the learner reports an overflow
            mean = columns.sum(1) / max(len(sample), 1)
            columns -= mean[:, None]
            scatter = columns @ columns.T if full else np.vecdot(columns, columns)
        return Moments(len(sample), mean, scatter)

    def merge(self, other: Moments) -> Moments:
        """The moments of both samples together (Chan, Golub and LeVeque's update)."""
        size = self.size + other.size
        share = other.size / max(size, 1)
        shift = other.mean - self.mean
        between = np.outer(shift, shift) if self.scatter.ndim == 2 else shift**2
        scatter = self.scatter + other.scatter + between * (self.size * share)
        return Moments(size, self.mean + shift * share, scatter)


class Statistics(NamedTuple):
    """What is known of the data, and all that its `Scaling` follows from."""

    observations: Moments
    rewards: Moments  # of the reward, the discount, and the discounted return so far
    peaks: np.ndarray  # each image's largest pixel value
    pixels: Moments = Moments(0, np.empty(0), np.empty(0))  # of all images; empty if not centred

    def merge(self, other: Statistics) -> Statistics:
        return Statistics(
            self.observations.merge(other.observations),
            self.rewards.merge(other.rewards),
            np.maximum(self.peaks, other.peaks),
            self.pixels.merge(other.pixels) if self.pixels.mean.size else self.pixels,
        )


class Scaling(NamedTuple):
    """How raw observations and rewards become what the network works with."""

    center: Any  # [D]
    matrix: Any  # [D, D], or [D] for its diagonal
    value_zero: float
    value_unit: float
    peaks: Any = ()  # for each image, the pixel value that becomes 1
    pixel_center: Any = np.empty(0, np.float32)  # the mean of each pixel of all images, or empty

    def rewards(self, raw: np.ndarray, discounts: np.ndarray) -> np.ndarray:
        """Rewards whose values are (raw value - zero) / unit. No policy changes its rank."""
        return (raw - self.value_zero * (1 - discounts)) / self.value_unit

    def raw_values(self, values: Any) -> Any:
        return self.value_zero + self.value_unit * values

    def apply(self, vectors: Any) -> Any:
        """Normalise `vectors` [N, D]; all arrays or all tensors."""
        centered = vectors - self.center
        scaled = centered @ self.matrix if self.matrix.ndim == 2 else centered * self.matrix
        return scaled.clip(-CLIP, CLIP)

    def scale_images(self, images: list[Any]) -> list[Any]:
        """Normalise a float tensor of pixel values for each image, in place, as they are large."""
        start, reach = 0, 2 / LEAST_PIXEL_UNIT if len(self.pixel_center) else CLIP
        for image, peak in zip(images, self.peaks, strict=True):
            if len(self.pixel_center):
                center = self.pixel_center[start : start + math.prod(image.shape[1:])]
                image -= center.view(image.shape[1:])
                start += len(center)
            image *= 1 / float(peak)
            if float(peak) * reach < 255:
                image.clamp_(-reach, reach)
        return images


def pixel_scaling(
    pixels: Moments, peaks: np.ndarray, sizes: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Each image's unit, and each pixel's centre.

    What never moves becomes 0, so what does stands out. The unit is one for a whole image, as a
    convolution needs: the typical spread of its pixels.
    """
    variances = np.split(pixels.scatter / max(pixels.size, 1), np.cumsum(sizes)[:-1])
    spreads = np.sqrt([part.mean() for part in variances])
    units = np.where(spreads > 0, np.maximum(spreads, LEAST_PIXEL_UNIT * peaks), peaks)
    return units, pixels.mean.astype(np.float32)


def observation_scaling(moments: Moments, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The centre and matrix for `width` inputs, of which `moments` describes the first few.

    A full scatter gives the symmetric whitening of the standardised features. It brings out
    small differences between features that nearly repeat each other, such as successive frames.

    What has never varied is scaled by 0. The network has learned nothing about it, and dividing by
    its spread would turn the least later change into a huge input.
    """
    known, full = len(moments.mean), moments.scatter.ndim == 2
    center = np.zeros(width, np.float32)
    matrix: np.ndarray = np.eye(width, dtype=np.float32) if full else np.ones(width, np.float32)
    if not (moments.size and known):
        return center, matrix
    center[:known] = moments.mean
    covariance = moments.scatter / moments.size
    variance = covariance.diagonal() if full else covariance
    scale = has_varied(moments) / np.sqrt(variance + (1e-6 * moments.mean) ** 2 + 1e-20)
    if full:
        values, vectors = np.linalg.eigh(covariance * np.outer(scale, scale))
        gains = (values > CONSTANT_DIRECTION) / np.sqrt(values.clip(0) + EIGENVALUE_FLOOR)
        whitening = vectors * gains @ vectors.T
        matrix[:known, :known] = scale[:, None] * whitening
    else:
        matrix[:known] = scale
    return center, matrix


def has_varied(moments: Moments) -> np.ndarray:
    scatter = moments.scatter.diagonal() if moments.scatter.ndim == 2 else moments.scatter
    return scatter > CONSTANT_INPUT * moments.size * moments.mean**2


def value_scaling(rewards: Moments) -> tuple[float, float]:
    """The zero and the unit of values, from columns of reward, discount and discounted return.

    The zero is the best constant value. Left to learn that itself, a ReLU network overshoots on
    unusual states, and where all rewards are negative the agent then shuns all that is new.
    The unit is the return's root mean square, which unlike its spread is 0 only if it always is.
    """
    reward, discount, mean = rewards.mean
    square = rewards.scatter[2] / max(rewards.size, 1) + mean**2
    return float(reward / max(1 - discount, 1e-3)), float(np.sqrt(square)) or 1.0
