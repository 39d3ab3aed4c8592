"""Distributions of the counts in an aperture: probabilities of whole numbers, one for each bin."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Protocol, Self

import numpy as np
from scipy.special import betaln, gammaln, log_ndtr, logsumexp, ndtri_exp, xlogy

from skycounts.core.arrays import Bools, Floats, Ints, frozen

_POISSON_SHAPE = 1e12  # a gamma factor this narrow is 1, to one part in a million
_POINTS, _FEW_POINTS = 2048, 256  # of the integral over a count's cell: a mixture's, a Gaussian's


class CountDistribution(Protocol):
    """What a model expects in one aperture: a distribution of the counts in all bins together."""

    def log_probability(self, counts: Ints) -> Floats:
        """The natural logarithm for `counts`, shape (..., bins), as an array of shape (...)."""

    def draw(self, size: int, rng: np.random.Generator) -> Ints:
        """Random counts, shape (size, bins)."""


@dataclass(frozen=True, eq=False)
class Histograms:
    """Independent bins. `chances[bin, count]` is raised to `floor`, as is any higher count."""

    chances: Floats
    floor: float = 0.0

    def log_probability(self, counts: Ints) -> Floats:
        padded = np.pad(self.chances, ((0, 0), (0, 1)))
        chances = padded[np.arange(len(padded)), np.minimum(counts, padded.shape[1] - 1)]
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(np.maximum(chances, self.floor)).sum(axis=-1))

    def draw(self, size: int, rng: np.random.Generator) -> Ints:
        return np.transpose([rng.choice(len(row), size, p=row) for row in self.chances])


def gamma_poisson_terms(total: Floats, expected: Floats, shape: Floats) -> Floats:
    """What a shared gamma factor of mean 1 puts in the place of Poisson's -`expected`, in ln P."""
    # ln of Gamma(shape + total) / Gamma(shape), which stays exact for a huge shape.
    some = np.maximum(total, 1)
    rising = np.where(total > 0, gammaln(some) - betaln(shape, some), 0)
    return np.asarray(rising - total * np.log(shape) - (shape + total) * np.log1p(expected / shape))


@dataclass(frozen=True, eq=False)
class PoissonMixture:
    """Poisson counts about intensities that are random.

    A component is chosen by `weights`. Its row of `means` is then multiplied by one gamma factor
    for all bins, with mean 1 and variance 1 / its entry of `shapes`.

    Parameters
    ----------
    weights, shapes
        Shape (components,). The weights sum to 1.
    means
        In counts, shape (components, bins).
    unlisted
        Whether each component holds a source that no catalogue lists. By default none does.

    Examples
    --------
    >>> background = PoissonMixture.single(np.array([10.0, 2.0]), scatter=0.2)
    >>> background.covariance.round(2).tolist()
    [[14.0, 0.8], [0.8, 2.16]]
    """

    weights: Floats
    means: Floats
    shapes: Floats
    unlisted: Bools | None = None

    @classmethod
    def single(cls, mean: Floats, scatter: float = 0.0) -> Self:
        """Poisson bins about `mean`, times a factor with the standard deviation `scatter`."""
        shape = 1 / max(scatter**2, 1 / _POISSON_SHAPE)
        return cls(np.ones(1), np.array(mean, dtype=float, ndmin=2), np.full(1, shape))

    def without_sources(self) -> Self:
        """The mixture of those components that hold no unlisted source."""
        if self.unlisted is None:
            return self
        weights, means, shapes = (
            x[~self.unlisted] for x in (self.weights, self.means, self.shapes)
        )
        weights = weights / weights.sum()
        return replace(self, weights=weights, means=means, shapes=shapes, unlisted=None)

    @property
    def mean(self) -> Floats:
        """Of the counts in each bin."""
        return np.asarray(self.weights @ self.means)

    @property
    def covariance(self) -> Floats:
        """Of the counts, between the bins."""
        second = (self.weights * (1 + 1 / self.shapes) * self.means.T) @ self.means
        return np.asarray(second - np.outer(self.mean, self.mean) + np.diag(self.mean))

    def log_probability(self, counts: Ints) -> Floats:
        observed = np.asarray(counts, dtype=float)[..., None, :]
        terms = (xlogy(observed, self.means) - gammaln(observed + 1)).sum(axis=-1)
        terms += gamma_poisson_terms(observed.sum(axis=-1), self.means.sum(axis=1), self.shapes)
        return np.asarray(logsumexp(terms, b=self.weights, axis=-1))

    def intensities(self, size: int, rng: np.random.Generator) -> Floats:
        """Random Poisson means, shape (size, bins)."""
        chosen = rng.choice(len(self.weights), size, p=self.weights)
        shapes = self.shapes[chosen]
        return np.asarray(self.means[chosen] * (rng.standard_gamma(shapes) / shapes)[:, None])

    def draw(self, size: int, rng: np.random.Generator) -> Ints:
        return np.asarray(rng.poisson(self.intensities(size, rng)))


@cache
def _even_points(dimensions: int, mixture: bool) -> Floats:
    """In the unit cube, shape (dimensions, points)."""
    if not mixture:  # a Latin hypercube gives ln P to 0.003, and spares the default a slow import
        steps = np.tile((np.arange(_FEW_POINTS) + 0.5) / _FEW_POINTS, (dimensions, 1))
        return frozen(np.random.default_rng(0).permuted(steps, axis=1))
    from scipy.stats import qmc

    return frozen(qmc.Sobol(dimensions, rng=0).random(_POINTS).T.clip(1e-9, 1 - 1e-9))


@dataclass(frozen=True, eq=False)
class RoundedGaussians:
    """An even mixture of Gaussians with one covariance, rounded to the nearest count from 0 up.

    A probability is the integral over the cell of a count, taken bin after bin by Genz's method.
    `centers` has the shape (components, bins), and `covariance` (bins, bins).
    """

    centers: Floats
    covariance: Floats

    @cached_property
    def _root(self) -> Floats:
        # The tiny diagonal gives a bin that never varies a width, far below one count.
        return np.asarray(np.linalg.cholesky(self.covariance + 1e-4 * np.eye(len(self.covariance))))

    def log_probability(self, counts: Ints) -> Floats:
        return np.asarray(np.apply_along_axis(self._integral, -1, counts))

    def _integral(self, counts: Ints) -> float:
        points = _even_points(len(counts), len(self.centers) > 1)
        size = points.shape[1]
        centers = self.centers[np.arange(size) * len(self.centers) // size].T
        normals, logs = np.zeros_like(centers), np.zeros(size)
        for index, count in enumerate(counts):
            row = self._root[index]
            middle = centers[index] + row[:index] @ normals[:index]
            low = (count - 0.5 if count else -np.inf) - middle
            high = count + 0.5 - middle
            side = np.where(low + high > 0, -1.0, 1.0)  # mirrored, so that tails keep their digits
            below, upto = log_ndtr(np.sort([side * low, side * high], axis=0) / row[index])
            ratio = np.exp(below - upto)
            logs += upto + np.log1p(-ratio)
            share = ratio + points[index] * (1 - ratio)
            normals[index] = side * ndtri_exp(upto + np.log(share))
        return float(logsumexp(logs) - np.log(size))

    def draw(self, size: int, rng: np.random.Generator) -> Ints:
        values = self.centers[rng.integers(len(self.centers), size=size)]
        values = values + rng.standard_normal(values.shape) @ self._root.T
        return np.asarray(np.maximum(np.rint(values), 0).astype(np.int64))
