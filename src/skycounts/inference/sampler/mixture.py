"""Mixtures of Student t distributions, fitted to weighted points: proposals for sampling."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import gammaln

from skycounts.core.arrays import Floats
from skycounts.core.parallel.threads import pieces, thread_map

_FREEDOM = 8  # tails heavier than a Gaussian's keep the importance weights bounded
_EM_STEPS = 12
_ANCHORING = 3  # an earlier shape counts as this many points for each dimension


def log_sum_exp(logs: Floats, axis: int = 0) -> Floats:
    """As scipy's `logsumexp`, at a third of the cost."""
    unit = np.maximum(logs.max(axis=axis, keepdims=True), -1e300)
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(np.exp(logs - unit).sum(axis=axis)) + unit.squeeze(axis))


@dataclass(frozen=True, eq=False)
class Mixture:
    shares: Floats  # (components,)
    means: Floats  # (components, dimensions)
    factors: Floats  # Cholesky factors of the scale matrices

    @classmethod
    def standard(cls, dimensions: int) -> Self:
        """One component a little wider than the standard normal."""
        return cls(np.ones(1), np.zeros((1, dimensions)), np.eye(dimensions)[None])

    @classmethod
    def blend(cls, parts: "list[Mixture]", shares: Floats) -> Self:
        weights = [part.shares * share for part, share in zip(parts, shares, strict=True)]
        return cls(
            np.concatenate(weights) / np.sum(shares),
            np.concatenate([part.means for part in parts]),
            np.concatenate([part.factors for part in parts]),
        )

    def widened(self, factor: float) -> Self:
        return replace(self, factors=factor * self.factors)

    def evened(self, amount: float) -> Self:
        """With `amount` of the draws shared equally, so that a minor mode is not starved."""
        return replace(self, shares=(1 - amount) * self.shares + amount / len(self.shares))

    def draw(self, size: int, rng: np.random.Generator) -> Floats:
        sizes = rng.multinomial(size, self.shares)
        steps = rng.standard_normal((size, self.means.shape[1]))
        steps *= np.sqrt(_FREEDOM / rng.chisquare(_FREEDOM, size))[:, None]
        groups = np.split(steps, np.cumsum(sizes)[:-1])
        parts = zip(groups, self.means, self.factors, strict=True)
        return np.concatenate([mean + group @ factor.T for group, mean, factor in parts])

    @cached_property
    def _whitening(self) -> tuple[Floats, Floats, Floats]:
        inverse = np.asarray(np.linalg.inv(self.factors), dtype=float)
        log_volume = np.log(np.diagonal(self.factors, axis1=1, axis2=2)).sum(axis=1)
        return inverse, inverse @ self.means[..., None], np.log(self.shares) - log_volume

    def _distances(self, points: Floats) -> Floats:
        """Squared Mahalanobis distances, shape (components, points)."""
        inverse, centers, _ = self._whitening
        white = (inverse.reshape(-1, points.shape[1]) @ points.T).reshape(*self.means.shape, -1)
        white -= centers
        return np.asarray(np.einsum("cdn,cdn->cn", white, white))

    def log_density(self, points: Floats) -> Floats:
        dimensions = points.shape[1]
        power = (_FREEDOM + dimensions) / 2
        norm = gammaln(power) - gammaln(_FREEDOM / 2) - dimensions / 2 * np.log(_FREEDOM * np.pi)
        heights = self._whitening[2][:, None] + norm

        def evaluate(part: slice) -> Floats:
            return log_sum_exp(
                heights - power * np.log(1 + self._distances(points[part]) / _FREEDOM)
            )

        size = max(256, 2**18 // self.means.size)
        return np.concatenate([[], *thread_map(evaluate, pieces(len(points), size))])

    @classmethod
    def fit(
        cls, points: Floats, weights: Floats, components: int, rng: np.random.Generator
    ) -> Self:
        """Expectation-maximisation of a Gaussian mixture, from centres that lie far apart."""
        weights = weights / weights.sum()
        whole = cls._from_memberships(points, weights[None])
        white = (points - whole.means[0]) @ whole._whitening[0][0].T
        distances = np.empty((components, len(points)))
        chances = weights
        for index in range(components):
            center = white[rng.choice(len(points), p=chances / chances.sum())]
            distances[index] = np.sum((white - center) ** 2, axis=1)
            chances = np.sqrt(weights) * (distances[: index + 1].min(axis=0) + 1e-12)
        memberships = (distances == distances.min(axis=0)) * 1.0
        return cls._from_memberships(points, memberships * weights)._improved(points, weights)

    def refitted(self, points: Floats, weights: Floats, most: int) -> Self:
        """As `fit`, but from this mixture. It keeps the `most` heaviest components."""
        mixture = self._improved(points, weights / weights.sum(), anchored=True)
        kept = np.argsort(-mixture.shares)[:most]
        shares = mixture.shares[kept]
        return type(self)(shares / shares.sum(), mixture.means[kept], mixture.factors[kept])

    def moved_to(self, point: Floats) -> Self:
        """One component at `point`, with the shape of the one to which that is nearest."""
        nearest = self._distances(point[None]).argmin()
        return type(self)(np.ones(1), point[None], self.factors[[nearest]])

    def _memberships(self, points: Floats) -> Floats:
        """The chance that each point belongs to each component, were they Gaussian."""
        logs = self._whitening[2][:, None] - self._distances(points) / 2
        memberships = np.exp(logs - logs.max(axis=0))
        return np.asarray(memberships / memberships.sum(axis=0))

    def _improved(self, points: Floats, weights: Floats, anchored: bool = False) -> Self:
        mixture = self
        for _ in range(_EM_STEPS // 2 if anchored else _EM_STEPS):
            memberships = mixture._memberships(points) * weights
            mixture = self._from_memberships(points, memberships, self if anchored else None)
        return mixture

    @classmethod
    def _from_memberships(
        cls, points: Floats, weights: Floats, anchor: "Mixture | None" = None
    ) -> Self:
        """A component that rests on few points borrows from `anchor`, or else from the others."""
        weights = weights + 1e-100 if anchor else weights[weights.sum(axis=1) > 1e-9]
        shares = weights.sum(axis=1)
        total, dimensions = np.sum(weights, axis=0), points.shape[1]
        support = shares * (shares / (weights @ total))  # in effective points
        weights = weights / shares[:, None]
        means = weights @ points
        offsets = points.T - means[..., None]
        scatter = (offsets * weights[:, None]) @ offsets.transpose(0, 2, 1)
        if anchor:
            trust = support / (support + _ANCHORING * (dimensions + 2))
            typical = anchor.factors @ anchor.factors.transpose(0, 2, 1)
            means = anchor.means + (support / (support + 3))[:, None] * (means - anchor.means)
        else:
            trust = np.maximum(support, 1) / (np.maximum(support, 1) + dimensions)
            typical = np.tensordot(shares / shares.sum(), scatter, 1) + 1e-14 * np.eye(dimensions)
        scales = typical + trust[:, None, None] * (scatter - typical)
        scales *= 1 + 1e-13 * np.eye(dimensions)  # rounding must not make a thin ridge singular
        return cls(shares / shares.sum(), means, np.linalg.cholesky(scales))
