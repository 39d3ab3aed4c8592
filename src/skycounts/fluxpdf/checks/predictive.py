"""Does a fitted model reproduce the flux PDF? Mock skies from its posterior tell."""

from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from skycounts.core.arrays import Floats
from skycounts.core.parallel.threads import pieces, thread_map
from skycounts.fluxpdf.fit import ModelFit
from skycounts.fluxpdf.likelihoods.histogram import count_histogram
from skycounts.fluxpdf.mocks.simulate import Simulator
from skycounts.inference.error_rates import p_value

SKIES = 200
_SKIES_PER_POINT = 8
_LEAST_PIXELS = 5  # expected in each cell of the test


@dataclass(frozen=True, eq=False)
class Predictive:
    """The observed histogram beside those of mock skies drawn from the posterior."""

    observed: Floats
    expected: Floats | None  # at the best fit or, where that is not computed, the mocks' mean
    mocks: Floats  # (skies, counts)

    @property
    def p_value(self) -> float:
        """The share of mocks whose histogram deviates more from their mean than the data's."""
        mean = self.mocks.mean(axis=0)
        cell = np.unique(np.cumsum(mean[::-1])[::-1] // _LEAST_PIXELS, return_index=True)[1]
        cells = np.add.reduceat(np.vstack([self.observed, self.mocks]), np.sort(cell), axis=1)
        expected = np.maximum(cells.mean(axis=0), 1e-300)
        deviance = np.sum(xlogy(cells, cells / expected) - cells, axis=1)
        return p_value(deviance[1:], deviance[0]).value


def posterior_predictive(fit: ModelFit, skies: int = SKIES, seed: int = 0) -> dict[str, Predictive]:
    """The flux PDFs that a fitted model predicts, for each energy bin's label.

    Each has the `observed` and the `expected` histogram, those of the `mocks`, and a `p_value`.
    """
    bins, batches, found = fit.likelihood.parts, pieces(skies, _SKIES_PER_POINT), {}
    simulator = Simulator(fit.model) if skies else None

    def draw(index: int) -> dict[str, Floats]:
        assert simulator
        size = batches[index].stop - batches[index].start
        maps = simulator.at(fit.draws[index % len(fit.draws)]).simulate(size, (seed, index))
        return {label: count_histogram(maps[label], bins[label].max_count) for label in bins}

    drawn = thread_map(draw, range(len(batches)))
    for label, model, best in fit.model.at(fit.best_point):
        observed = count_histogram(model.observation.counts, bins[label].max_count)
        mocks = np.array([row for batch in drawn for row in batch[label]])
        expected = bins[label].expected_histogram(best)
        mean = mocks.mean(axis=0) if expected is None and skies else expected
        found[label] = Predictive(observed, mean, mocks)
    return found
