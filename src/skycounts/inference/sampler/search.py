"""Where to climb from, so that no peak of the posterior is missed."""

import numpy as np

from skycounts.core.arrays import Floats, Ints
from skycounts.inference.sampler.climbs import Peak, climb, triangular
from skycounts.inference.sampler.coordinates import Coordinates
from skycounts.inference.sampler.mixture import Mixture
from skycounts.inference.sampler.pool import Pool, from_logs

_CLIMBS, _ROUNDS = 3, 4  # at an effort of 1
_NEGLIGIBLE = 20  # a peak whose log mass is this far below the best one's is dropped
_CANDIDATES = 1000


def find_peaks(pool: Pool, effort: float, power: float) -> tuple[Mixture, Mixture]:
    """The peaks that the pool's draws from the prior hint at; and the same for L^`power`.

    The first climbs start from the best draw, and from those that lie farthest from a better one.
    Later ones start from the draws that are highest for their distance from all known peaks: those
    lie on the flank of another peak, if any does. Rounds go on until one finds nothing new.
    """
    coordinates, (places, _, _, log_likelihood) = pool.coordinates, pool.draws
    scale, count = places.std(axis=0), max(round(_CLIMBS * effort), 1)
    order = np.argsort(-log_likelihood, kind="stable")[: np.isfinite(log_likelihood).sum()]
    places, log_likelihood = places[order], log_likelihood[order]
    cube = _in_cube(coordinates, places)
    chosen, unused = _isolated(cube[:_CANDIDATES], count), np.ones(len(places), dtype=bool)
    peaks: list[Peak] = []
    for _ in range(max(round(_ROUNDS * effort), 2)):
        known, unused[chosen] = len(peaks), False
        peaks = climb(lambda at: pool.evaluate(at).log_density, places[chosen], scale, peaks)
        best = max(peaks, key=lambda peak: peak.log_mass)
        if not any(peak.log_mass > best.log_mass - _NEGLIGIBLE for peak in peaks[known:]):
            break
        surprise = np.min([_surprise(coordinates, peak, cube, log_likelihood) for peak in peaks], 0)
        chosen = np.argsort(np.where(unused, -surprise, np.inf))[: min(count, unused.sum())]
    peaks = [peak for peak in peaks if peak.log_mass > best.log_mass - _NEGLIGIBLE]
    shares = from_logs(np.array([peak.log_mass for peak in peaks]) * power)
    means, factors = np.array([p.place for p in peaks]), np.array([p.factor for p in peaks])
    flattened = np.array([_flattened(factor, scale, power) for factor in factors])
    shares /= shares.sum()
    return Mixture(shares, means, factors), Mixture(shares, means, flattened)


def _flattened(factor: Floats, scale: Floats, power: float) -> Floats:
    """A peak widens in the directions that the likelihood sets, but not in those of the prior."""
    axes, widths, _ = np.linalg.svd(factor / scale[:, None])
    return triangular(scale[:, None] * axes / np.sqrt(power / widths**2 + 1 - power), scale)


def _in_cube(coordinates: Coordinates, places: Floats) -> Floats:
    return coordinates.parameters.to_unit_cube(coordinates.to_points(places)[0])


def _isolated(ranked: Floats, count: int) -> Ints:
    """The first point, and those of the better half that lie farthest from all earlier ones."""
    points = ranked[: len(ranked) // 2 + 1]
    lengths = np.sum(points**2, axis=1)
    distances = lengths + lengths[:, None] - 2 * points @ points.T
    earlier = np.tri(len(points), k=-1, dtype=bool)
    return np.argsort(-distances.min(axis=1, where=earlier, initial=np.inf))[:count]


def _surprise(coordinates: Coordinates, peak: Peak, cube: Floats, log_likelihood: Floats) -> Floats:
    """The log of how much less each draw has fallen than a Gaussian peak would explain."""
    around = _in_cube(coordinates, np.vstack([peak.place, peak.place + 0.01 * peak.factor.T]))
    white = (cube - around[0]) @ np.linalg.pinv((around[1:] - around[0]) / 0.01)
    top = peak.height - coordinates.to_points(peak.place[None])[1][0]
    return np.asarray(
        np.log((np.sum(white**2, axis=1) + 10) / (2 * abs(top - log_likelihood) + 10))
    )
