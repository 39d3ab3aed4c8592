"""One mass: a Neyman construction for the sum of the dwarfs' scores.

Dwarfs are independent, so the sum's distribution under a signal is the convolution of theirs. In
it, a J-factor falls below its central value as its lower error says, and never rises above it.
Rises would tighten a stacked limit, by banking on some dwarf being far brighter than measured.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, Protocol

import numpy as np
from scipy import fft
from scipy.special import ndtri

from skycounts.core.arrays import Complexes, Floats, Ints
from skycounts.core.errors import InputError
from skycounts.core.kernels import kernel
from skycounts.inference.posterior import QUANTILES

# The strength that is tested at a node is exp(STEP * node).
PER_OCTAVE = 3
STEP = math.log(2) / PER_OCTAVE
# Scores are rounded to a lattice about their mean, in steps of the sum's standard deviation.
_PER_SIGMA = 64
_SIZE, _BELOW, _CLIP = 32 * _PER_SIGMA, 12 * _PER_SIGMA, 10 * _PER_SIGMA


def node_of(strength: float) -> int:
    return round(math.log(strength) / STEP)


@cache
def _normal_quantiles(count: int) -> Floats:
    return np.asarray(ndtri((np.arange(count) + 0.5) / count))


def low_j_shifts(error: float, count: int) -> Floats:
    """By how many nodes a J-factor with this lower error in ln J falls, in `count` even cases."""
    return np.asarray(np.maximum(_normal_quantiles(count), 0) * error / STEP)


class Scores(NamedTuple):
    """One dwarf's slope of ln L in ln(strength). The first axis runs over the nodes."""

    table: Floats  # for each outcome
    values: Floats  # that it can take with the node's signal
    chances: Floats  # of those


class Experiment(Protocol):
    """One dwarf's test of one spectrum."""

    reach: float  # about the strength of a signal of one standard deviation
    pull: float  # of the first observed sky, in standard deviations
    log_errors: tuple[float, float]  # of the J-factor: down and up
    outcomes: Ints  # of the observed skies, and then of the pool of skies without a signal

    def scores(self, nodes: range) -> Scores: ...


class Construction:
    """The limits of several skies: the observed ones, and then mocks without a signal.

    `skies[dwarf]` gives each mock's rank among the sorted outcomes of that dwarf's pool.
    """

    def __init__(
        self,
        experiments: Sequence[Experiment],
        skies: Sequence[Ints],
        n_observed: int,
        confidence: float,
    ) -> None:
        self.experiments, self._skies = experiments, skies
        self._n_observed, self._confidence = n_observed, confidence
        self._outcomes = [
            np.concatenate([e.outcomes[:n_observed], np.sort(e.outcomes[n_observed:])[ranks]])
            for e, ranks in zip(experiments, skies, strict=True)
        ]
        reaches = np.array([experiment.reach for experiment in experiments])
        low = node_of(reaches.min() * np.sum((reaches.min() / reaches) ** 2) ** -0.5) - 7
        # Up to about the limit of the dwarf that is the most sensitive if its J-factor is low.
        high = min(node_of(e.reach * math.exp(1.5 * e.log_errors[0])) for e in experiments) + 11
        for _ in range(12):
            self._scan(range(low, high))
            too_high = not self.floor > 0
            too_low = np.isinf([*self.raw[:n_observed], self.bands["high_95"]]).any()
            if not (too_high or too_low):
                return
            low, high = low - 6 * too_high, high + 12 * int(too_low)
        raise InputError("the counts are so far from the background that no limit was found.")

    def _scan(self, nodes: range) -> None:
        self.strengths = np.exp(STEP * np.array(nodes))
        self.scores = [experiment.scores(nodes) for experiment in self.experiments]
        moments = np.stack([_moments(s.values, s.chances) for s in self.scores], axis=1)
        self._means, self._variances = moments
        self._steps = np.sqrt(self._variances.sum(axis=0) + 1e-200) / _PER_SIGMA
        self._sums = np.zeros((len(nodes), len(self._outcomes[0])), np.int32)
        total = np.ones((len(nodes), _SIZE // 2 + 1), complex)
        for index in range(len(self.scores)):
            self._add(self._sums, index, 1)
            total *= self._transform(index)
        self.raw = self._limits(total, self._sums)  # 0 where even no signal is excluded
        quantiles = self._quantiles(self.raw)
        self.floor = quantiles["low_68"]  # the power constraint
        self.bands = {key: max(value, self.floor) for key, value in quantiles.items()}
        self.limits = np.maximum(self.raw[: self._n_observed], self.floor)

    def _add(self, sums: Ints, index: int, sign: int) -> None:
        table, outcomes = self.scores[index].table, self._outcomes[index]
        _add_places(sums, table, self._means[index], sign * self._steps, outcomes)

    def _transform(self, index: int) -> Complexes:
        _, values, chances = self.scores[index]
        return np.asarray(fft.rfft(_histogram(values, chances, self._means[index], self._steps)))

    def _quantiles(self, limits: Floats) -> dict[str, float]:
        values = np.quantile(limits[self._n_observed :], [*QUANTILES.values()], method="higher")
        return dict(zip(QUANTILES, values.tolist(), strict=True))

    def _limits(self, transform: Complexes, sums: Ints) -> Floats:
        """Where the chance of so low a sum falls below 1 - confidence for good, for each sky."""
        below = np.cumsum(np.roll(fft.irfft(transform, _SIZE), _BELOW, axis=1), axis=1)
        least = np.argmax(below > 1 - self._confidence, axis=1) - _BELOW
        allowed, roots = sums >= least[:, None], np.sqrt(self.strengths)
        last = np.minimum(len(roots) - 1 - np.argmax(allowed[::-1], axis=0), len(roots) - 2)
        nodes = last + np.array([[0], [1]])
        places = sums[nodes, np.arange(len(last))]
        chances = below[nodes, np.clip(places + _BELOW, 0, _SIZE - 1)]
        # In standard deviations, which are linear in the root of the strength.
        pulls = ndtri(np.clip(chances, 1e-7, 1 - 1e-7))
        pulls = np.where(
            abs(pulls) < 5, pulls, np.copysign(np.maximum(abs(places) / _PER_SIGMA, 5), pulls)
        )
        here, there = pulls - ndtri(1 - self._confidence)
        share = np.clip(here / np.maximum(here - there, 1e-12), 0, 1)
        limits = (roots[last] + share * np.diff(roots)[last]) ** 2
        return np.where(allowed.any(axis=0), np.where(allowed[-1], np.inf, limits), 0)

    def _of(self, rows: Sequence[int]) -> float:
        chosen = [self.experiments[row] for row in rows], [self._skies[row] for row in rows]
        return float(Construction(*chosen, self._n_observed, self._confidence).limits[0])

    def alone(self) -> list[float]:
        """The first sky's limit from each dwarf."""
        return [self._of([index]) for index in range(len(self.scores))]

    def without(self) -> list[float | None]:
        """The first sky's limit from all dwarfs but each."""
        if (count := len(self.scores)) == 1:
            return [None]
        transforms = np.array([self._transform(index) for index in range(count)])
        later, earlier = np.cumprod(transforms[:0:-1], axis=0)[::-1], np.ones_like(transforms[0])
        limits: list[float | None] = []
        for index in range(count):
            self._add(sums := self._sums.copy(), index, -1)
            raw = self._limits(earlier * later[index] if index < count - 1 else earlier, sums)
            limit = max(raw[0], self._quantiles(raw)["low_68"])
            earlier *= transforms[index]
            share = self._variances[index] / (_PER_SIGMA * self._steps) ** 2
            if (
                share.max() > 0.9 or not 0 < limit < np.inf
            ):  # the others need a lattice of their own
                limit = self._of([row for row in range(count) if row != index])
            limits.append(float(limit))
        return limits


@kernel
def _moments(values: Floats, chances: Floats) -> Floats:
    """The mean and the variance at each node."""
    moments = np.empty((2, len(values)))
    for node in range(len(values)):
        mean, variance = 0.0, 0.0
        for index in range(values.shape[1]):
            mean += chances[node, index] * values[node, index]
        for index in range(values.shape[1]):
            variance += chances[node, index] * (values[node, index] - mean) ** 2
        moments[0, node], moments[1, node] = mean, variance
    return moments


@kernel
def _place(value: float, mean: float, step: float, most: float) -> int:
    return int(np.rint(min(max((value - mean) / step, -most), most)))


@kernel
def _histogram(values: Floats, chances: Floats, means: Floats, steps: Floats) -> Floats:
    """The chance of each place on the lattice. Those below the mean come last."""
    histogram = np.zeros((len(values), _SIZE))
    for node in range(len(values)):
        for index in range(values.shape[1]):
            place = _place(values[node, index], means[node], steps[node], _CLIP)
            histogram[node, place & (_SIZE - 1)] += chances[node, index]
    return histogram


@kernel
def _add_places(sums: Ints, table: Floats, means: Floats, steps: Floats, outcomes: Ints) -> None:
    places = np.empty(table.shape[1], np.int32)
    for node in range(len(table)):
        for index in range(len(places)):
            places[index] = _place(table[node, index], means[node], steps[node], 1e6)
        for sky in range(len(outcomes)):
            sums[node, sky] += places[np.uint64(outcomes[sky])]
