"""Does a fitted model reproduce the counts? Mock skies from its posterior tell."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.special import chdtrc, stdtr, xlogy

from skycounts.core.arrays import Floats, Ints
from skycounts.core.parallel.threads import pieces, thread_map
from skycounts.fluxpdf.likelihoods.histogram import count_histogram
from skycounts.fluxpdf.mocks.simulate import Simulator
from skycounts.fluxpdf.observation import Observation
from skycounts.inference.error_rates import p_value

if TYPE_CHECKING:
    from skycounts.fluxpdf.fit import ModelFit

SKIES = 100
_SKIES_PER_POINT = 8
_LEAST_SKIES = 4  # for a test
_LEAST_PIXELS = 5  # expected in each cell of the flux PDF's test
_MOST_CELLS, _CELL_PHOTONS, _CELL_PIXELS = 64, 25, 4  # of the spatial test
_CLIP = 3.0  # sigmas, so that one bright source cannot decide a cell


class SpatialFit(NamedTuple):
    """How far the counts in large cells of the region are from the model."""

    chi_square: float
    n_cells: int
    p_value: float


@dataclass(frozen=True, eq=False)
class Predictive:
    """The counts of one energy bin beside those of mock skies drawn from the posterior."""

    observed: Floats  # the histogram
    expected: Floats | None  # at the best fit or, where that is not computed, the mocks' mean
    mocks: Floats  # (skies, counts)
    spatial: SpatialFit | None  # None with too few mocks for a test

    @property
    def p_value(self) -> float:
        """The share of mocks whose histogram deviates more from their mean than the data's.

        Where no mock does, it is extrapolated: the cube root of a deviance is about Gaussian.
        """
        mean = self.mocks.mean(axis=0)
        cell = np.unique(np.cumsum(mean[::-1])[::-1] // _LEAST_PIXELS, return_index=True)[1]
        cells = np.add.reduceat(np.vstack([self.observed, self.mocks]), np.sort(cell), axis=1)
        expected = np.maximum(cells.mean(axis=0), 1e-300)
        deviance = np.sum(xlogy(cells, cells / expected) - cells + expected, axis=1)
        observed, mocks = np.cbrt(deviance[0]), np.cbrt(deviance[1:])
        share, size = p_value(mocks, observed).value, len(mocks)
        if size < _LEAST_SKIES or mocks.max() >= observed or not mocks.std():
            return share
        pull = (observed - mocks.mean()) / mocks.std(ddof=1) / np.sqrt(1 + 1 / size)
        return min(share, float(stdtr(size - 1, -pull)))


class _Cells:
    """Compact cells of equal size, and in each the sum of its pixels' clipped residuals."""

    def __init__(self, observation: Observation, mean: Floats) -> None:
        from scipy.spatial import KDTree

        most = min(_MOST_CELLS, len(mean) / _CELL_PIXELS, mean.sum() / _CELL_PHOTONS)
        count, order = 2 ** int(np.log2(max(most, 1))), np.arange(len(mean))
        if observation.grid:
            order = KDTree(observation.grid.vectors(observation.pixels).T, leafsize=1).indices
        self._order, self._starts = order, np.arange(count) * len(mean) // count
        self.mean, self._error = mean, np.sqrt(np.maximum(mean, 1e-300))
        self._used = self._sums(mean) >= min(_CELL_PHOTONS / 5, mean.sum())

    def _sums(self, values: Floats) -> Floats:
        return np.add.reduceat(values[..., self._order], self._starts, axis=-1)

    def residuals(self, excess: Floats | Ints, clip: float = _CLIP) -> Floats:
        return self._sums(np.clip(excess / self._error, -clip, clip))[..., self._used]

    def test(self, counts: Ints, mocks: Floats, shifts: Floats) -> SpatialFit:
        """`mocks` are residuals about their own means, and `shifts` those means' offsets."""
        size, modes = len(mocks), self.residuals(shifts, np.inf)
        variance = mocks.var(axis=0, ddof=1) * (size + 1) / size * (size - 1) / (size - 3)
        covariance = np.diag(np.maximum(variance, 1e-6)) + modes.T @ modes / len(modes)
        offset = self.residuals(counts - self.mean) - mocks.mean(axis=0)
        chi_square = float(offset @ np.linalg.solve(covariance, offset))
        # Variances from few mocks widen the chi-square's own scatter.
        spread = (size - 2) / max(size - 5, 0.5)
        tail = chdtrc(len(offset) / spread, chi_square / spread)
        return SpatialFit(chi_square, len(offset), float(tail))


def posterior_predictive(
    fit: "ModelFit", skies: int = SKIES, seed: int = 0
) -> dict[str, Predictive]:
    """Test a fitted model against `skies` mock skies that are drawn from its posterior.

    Returns
    -------
    dict
        For each energy bin's label: the `observed` and the `expected` histogram, those of the
        `mocks` and their `p_value`; and `spatial`, the chi-square of the counts in up to 64 cells.
    """
    bins, batches = fit.likelihood.parts, pieces(skies, _SKIES_PER_POINT)
    best, points = fit.best_sky.mean_maps(fit.model), fit.skies if skies else []
    cells = {label: _Cells(sky.observation, best[label]) for label, sky in fit.model.bins.items()}
    means = [point.mean_maps(fit.model) for point in points]
    simulator = Simulator(fit.model) if skies else None

    def draw(index: int) -> dict[str, tuple[Floats, Floats]]:
        assert simulator
        size, row = batches[index].stop - batches[index].start, index % len(points)
        return {
            label: (
                count_histogram(counts, bins[label].max_count),
                cells[label].residuals(counts - means[row][label]),
            )
            for label, counts in simulator.at(*points[row]).simulate(size, (seed, index)).items()
        }

    drawn, found = thread_map(draw, range(len(batches))), {}
    for label, model, point in fit.model.at(fit.best_point):
        counts, spatial = model.observation.counts, None
        mocks, residuals = (np.array([r for b in drawn for r in b[label][i]]) for i in (0, 1))
        if skies >= _LEAST_SKIES:
            shifts = np.array([mean[label] - best[label] for mean in means])
            spatial = cells[label].test(counts, residuals, shifts)
        expected = None if fit.bends else bins[label].expected_histogram(point)
        mean = mocks.mean(axis=0) if expected is None and skies else expected
        observed = count_histogram(counts, bins[label].max_count)
        found[label] = Predictive(observed, mean, mocks, spatial)
    return found


def goodness(bins: Mapping[str, Predictive]) -> dict[str, Any]:
    """The tests of the worst energy bin, with p-values that allow for the number of bins."""
    found: dict[str, Any] = {}
    if p_values := [test.p_value for test in bins.values() if len(test.mocks)]:
        found["predictive_p_value"] = min(min(p_values) * len(bins), 1)
    if spatial := [test.spatial for test in bins.values() if test.spatial]:
        worst = max(spatial, key=lambda test: (-test.p_value, test.chi_square))
        found["spatial_fit"] = worst._asdict() | {"p_value": min(worst.p_value * len(bins), 1)}
    return found
