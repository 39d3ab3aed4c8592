"""Normalised densities well inside a box, so that the evidence is one over its volume."""

import numpy as np
from scipy import stats

from skycounts.inference import Parameters, Uniform

TWO_MODES = [(6, 1.0), (11, 1.0), (3, 5.0), (6, 2.5), (11, 1.6)]  # dimensions, ratio of widths


def box(dimensions, half=10):
    return Parameters({f"x{i}": Uniform(-half, half) for i in range(dimensions)})


def banana(x):
    """Narrow and curved."""
    return stats.norm.logpdf(x[:, 0], 0, 1) + stats.norm.logpdf(x[:, 1], x[:, 0] ** 2 / 2 - 4, 0.1)


def two_modes(ratio, width=0.5):
    """70% around -4 on every axis, and 30% around 4, narrower by `ratio`."""

    def mode(x, center, sigma):
        return -np.sum(((x - center) / sigma) ** 2 + np.log(2 * np.pi * sigma**2), axis=1) / 2

    return lambda x: np.logaddexp(
        np.log(0.7) + mode(x, -4, width), np.log(0.3) + mode(x, 4, width / ratio)
    )
