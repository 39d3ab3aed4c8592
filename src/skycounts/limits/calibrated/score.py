"""The default test of a signal strength: a score, calibrated on mock counts.

Each dwarf's bins are summed with the weights that suit its spectrum and the covariance of its
background. Scaled to look Poisson, that sum gives a likelihood, which is averaged over the
J-factor's uncertainty. The statistic is the slope of the stacked log-likelihood in ln(strength).
None of this has to be exact, because its distribution comes from mocks.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import nnls

from skycounts.core.arrays import Floats, Ints
from skycounts.core.kernels import kernel

STEP = 0.25  # between the tested strengths, in their logarithm
_FINE = 4  # steps of the integral over J in one of those
_LEVELS = 160


@dataclass(frozen=True, eq=False)
class Summary:
    """One dwarf's weighted counts, in units in which their variance equals their mean."""

    weights: Floats
    signal: Floats  # photons in each bin for a strength of 1
    background: float
    log_errors: tuple[float, float]  # of the J-factor: down and up

    @classmethod
    def of(
        cls, mean: Floats, covariance: Floats, signal: Floats, log_errors: tuple[float, float]
    ) -> Self:
        # A signal near the dwarf's own limit adds to the variance, which keeps an empty bin from
        # getting all the weight. No weight is negative, so more photons always mean more signal.
        shape, floor = signal / signal.sum(), np.diag(covariance) + 1e-4
        photons = 1 + 1 / math.sqrt(np.sum(shape**2 / floor))
        factor = np.linalg.cholesky(covariance + np.diag(photons * shape + 1e-4))
        weights = nnls(factor.T, np.linalg.solve(factor, shape))[0]
        level = weights @ (mean + 0.01 * shape)
        weights *= level / (weights @ covariance @ weights + 0.01 * shape @ weights**2)
        return cls(weights, signal, float(weights @ (mean + 0.01 * shape)), log_errors)

    @property
    def gain(self) -> float:
        """The weighted counts for a strength of 1."""
        return float(self.weights @ self.signal)

    def score_table(self, strengths: Floats, highest: float) -> Floats:
        """The score at each strength, for sums that are even in their root up to `highest`."""
        step = STEP / _FINE
        down, up = (max(error, 1e-9) for error in self.log_errors)
        below, above = math.ceil(5 * down / step) + 1, math.ceil(5 * up / step) + 1
        places = np.arange(-below, _FINE * (len(strengths) - 1) + above + 1)
        means = self.gain * strengths[0] * np.exp(step * places)
        sums = np.linspace(0, math.sqrt(highest), _LEVELS)[:, None] ** 2
        logs = sums * np.log1p(means / self.background) - means
        likelihood = np.exp(logs - logs.max(axis=1, keepdims=True))
        nodes = _FINE * np.arange(len(strengths)) + np.array([[-1], [1]])  # a central difference
        offsets = step * (places[:, None] - nodes[:, None])
        lower, upper = likelihood @ np.exp(-0.5 * (offsets / np.where(offsets < 0, down, up)) ** 2)
        # Where no J-factor comes near explaining a sum, the central one gives the slope.
        table, usable = (
            np.diff(logs[:, below + nodes], axis=1)[:, 0],
            np.minimum(lower, upper) > 1e-280,
        )
        table[usable] = np.log(upper[usable] / lower[usable])
        return np.ascontiguousarray(np.maximum.accumulate(table).T / (2 * step))


@kernel
def _look_up(table: Floats, node: int, share: float) -> float:
    place = math.sqrt(min(share, 1.0)) * (_LEVELS - 1)
    level = min(int(place), _LEVELS - 2)
    return float(
        table[node, level] + (place - level) * (table[node, level + 1] - table[node, level])
    )


@kernel
def add_scores(scores: Floats, table: Floats, shares: Floats) -> None:
    """Add one dwarf to scores[node, sky]. `shares` are its sums over the table's highest."""
    for node in range(len(scores)):
        for sky in range(scores.shape[1]):
            scores[node, sky] += _look_up(table, node, shares[sky])


@kernel
def add_scores_with_signal(
    scores: Floats,
    table: Floats,
    shares: Floats,
    photons: Floats,
    brightness: Floats,
    arrivals: Floats,
    jumps: Floats,
    starts: Ints,
) -> None:
    """The same, after adding a signal of photons[node] times brightness[sky] expected photons.

    Each sky reads its photons from `starts[sky]` on in one long Poisson process, which has the
    running sums of its times in `arrivals`, and of the photons' shares in `jumps`.
    """
    for sky in range(scores.shape[1]):
        start = last = starts[sky]
        for node in range(len(scores)):
            until = arrivals[start] + photons[node] * brightness[sky]
            enough = jumps[start] + 1 - shares[sky]
            stride = 1
            while stride:  # gallop to the last photon before `until`, or to the table's top
                ahead = last + stride
                if ahead < len(arrivals) and arrivals[ahead] <= until and jumps[last] < enough:
                    last, stride = ahead, 2 * stride
                else:
                    stride //= 4 if stride > 2 else 2
            scores[node, sky] += _look_up(table, node, shares[sky] + jumps[last] - jumps[start])
