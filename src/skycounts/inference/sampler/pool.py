"""All points drawn so far, and the proposals that are learnt from them."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skycounts.core.arrays import Floats
from skycounts.inference.sampler.coordinates import Coordinates
from skycounts.inference.sampler.mixture import Mixture, log_sum_exp

LogLikelihood = Callable[[Floats], Floats]
"""From points of shape (n, parameters) to n values of ln L."""

_SCOUTS, _MOST_COMPONENTS = 3, 30
_NEWEST, _PREVIOUS, _EARLIER = 0.6, 0.25, 0.15  # the shares of the fits in a proposal
_EVENING = 0.3


def from_logs(logs: Floats) -> Floats:
    """Weights whose largest is 1, or all 0."""
    return np.asarray(np.exp(logs - max(logs.max(), -1e300)))


class Draws(NamedTuple):
    places: Floats  # in the sampler's coordinates
    points: Floats
    log_prior: Floats
    log_likelihood: Floats

    @property
    def log_density(self) -> Floats:
        return self.log_prior + self.log_likelihood


class Batch(NamedTuple):
    start: int  # in the pool
    size: int
    shares: Floats  # of the fits, in its proposal


class Pool:
    """Each point is weighted as a draw from the blend of the prior and all proposals so far."""

    def __init__(
        self, function: LogLikelihood, coordinates: Coordinates, rng: np.random.Generator
    ) -> None:
        self.function, self.coordinates, self.rng, self.calls = function, coordinates, rng, 0
        nowhere = np.empty((0, len(coordinates.parameters)))
        self.draws = Draws(nowhere, nowhere, np.empty(0), np.empty(0))
        self.batches: list[Batch] = []
        self._fits: list[Mixture] = []
        self._at_fits = np.empty((0, 0))  # the log density of each fit at each point
        self._log_drawn, self._from_prior = np.empty(0), 0

    def evaluate(self, places: Floats) -> Draws:
        points, log_prior = self.coordinates.to_points(places)
        log_likelihood = np.asarray(self.function(points), dtype=float)
        if not (log_likelihood < np.inf).all():
            raise FloatingPointError("the likelihood returned NaN or infinity")
        self.calls += len(places)
        return Draws(places, points, log_prior, log_likelihood)

    def _add(self, places: Floats) -> None:
        self.draws = Draws(
            *map(np.concatenate, zip(self.draws, self.evaluate(places), strict=True))
        )

    def draw_from_prior(self, size: int) -> None:
        """Only before any fit is adopted."""
        parameters = self.coordinates.parameters
        cube = self.rng.random((size, len(parameters)))
        self._add(self.coordinates.of(parameters.from_unit_cube(cube)))
        self._from_prior += size
        self._at_fits = np.empty((0, self._from_prior))

    def adopt(self, fit: Mixture) -> None:
        """Make `fit` the main part of the next proposals."""
        self._fits.append(fit)
        self._at_fits = np.vstack(
            [self._at_fits, fit.evened(_EVENING).log_density(self.draws.places)]
        )

    def proposal(self, shares: Floats) -> Mixture:
        return Mixture.blend([fit.evened(_EVENING) for fit in self._fits[: len(shares)]], shares)

    def draw(self, size: int) -> None:
        """Add a batch. Earlier, wider fits guard against a corner that the newest has missed."""
        earlier = len(self._fits) - 1
        shares = np.r_[np.full(earlier, _EARLIER / max(earlier, 1)), _NEWEST]
        shares[max(earlier - 1, 0)] += _PREVIOUS
        self.batches.append(Batch(len(self.draws.places), size, shares / shares.sum()))
        places = self.proposal(shares).draw(size, self.rng)
        self._add(places)
        at_fits = [fit.evened(_EVENING).log_density(places) for fit in self._fits]
        self._at_fits = np.hstack([self._at_fits, at_fits])
        sizes = np.zeros(len(self._fits))
        for batch in self.batches:
            sizes[: len(batch.shares)] += batch.size * batch.shares
        self._log_drawn = log_sum_exp(np.log(sizes)[:, None] + self._at_fits)
        if self._from_prior:
            from_prior = math.log(self._from_prior) + self.draws.log_prior
            self._log_drawn = np.logaddexp(self._log_drawn, from_prior)

    def log_ratios(self, batch: Batch) -> Floats:
        """ln of the posterior over the batch's proposal, at its points and at all later ones."""
        terms = np.log(batch.shares)[:, None] + self._at_fits[: len(batch.shares), batch.start :]
        return self.draws.log_density[batch.start :] - log_sum_exp(terms)

    def log_weights(self, power: float) -> Floats:
        """For the prior times the likelihood raised to `power`."""
        return self.draws.log_prior + power * self.draws.log_likelihood - self._log_drawn

    def refit(self, power: float, size: int) -> Mixture:
        """The newest fit, improved on about 4 `size` points, and with scouts.

        A scout is a new component on a point of high weight. That is where proposals have been too
        thin, so scouts carry the mixture along ridges and into corners.
        """
        logs, places = self.log_weights(power), self.draws.places
        possible = np.sort(logs[np.isfinite(logs)])
        if len(possible) <= places.shape[1]:
            return self._fits[-1]
        cap = possible[-min(max(size // 20, 3 * places.shape[1]), len(possible))]
        weights = np.exp(np.minimum(logs - cap, 0))  # so that no single point rules
        floor = weights.sum() / (4 * size)  # lighter ones are thinned out
        kept = self.rng.random(len(weights)) * floor < weights
        fitted = self._fits[-1].refitted(
            places[kept], np.maximum(weights[kept], floor), _MOST_COMPONENTS
        )
        heaviest, scouts = np.argsort(-logs)[:size], []
        log_drawn = self._log_drawn[heaviest]
        heights = logs[heaviest] + log_drawn
        for _ in range(_SCOUTS):
            scouts.append(fitted.moved_to(places[heaviest[np.argmax(heights - log_drawn)]]))
            expected = math.log(size / 10) + scouts[-1].log_density(places[heaviest])
            log_drawn = np.logaddexp(log_drawn, expected)
        return Mixture.blend([fitted, *scouts], np.r_[1, np.full(_SCOUTS, 0.07)])
