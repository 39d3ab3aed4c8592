"""Simulated dwarfs, whose background is Poisson with one shared gamma factor."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from skycounts.limits import Dwarf
from skycounts.limits.apertures import ApertureCounts
from skycounts.limits.calibrated.stack import Calibrated
from skycounts.limits.madhat.joint_background import MatchedBackground
from skycounts.limits.response import ideal_response
from skycounts.limits.signal import Signals
from skycounts.limits.spectra import BinnedSpectra

EDGES = np.geomspace(1e3, 1e5, 17)
COUNTS = np.arange(1500)
SOFT, HARD = 0.6 ** np.arange(16), 0.97 ** np.arange(16)
SPECTRA = BinnedSpectra(np.array([20.0, 1000.0]), np.array([SOFT, 3 * HARD]))


@dataclass
class GammaPoisson:
    mean: np.ndarray
    scatter: float

    def draw(self, size, rng):
        factor = (
            rng.gamma(self.scatter**-2, self.scatter**2, (size, 1))
            if self.scatter
            else np.ones((size, 1))
        )
        return rng.poisson(factor * self.mean)

    def pmf(self, mean):
        if not self.scatter:
            return stats.poisson.pmf(COUNTS, mean)
        return stats.nbinom.pmf(COUNTS, self.scatter**-2, 1 / (1 + mean * self.scatter**2))


def mock_dwarfs(count=6, scatter=0.15, error=0.0, level=1.0):
    """The dwarfs, which know only single distributions as MADHAT's files do; and the true skies."""
    rng, dwarfs, truths = np.random.default_rng(0), [], []
    for index in range(count):
        truths.append(
            truth := GammaPoisson(level * rng.uniform(30, 120) * 0.63 ** np.arange(16), scatter)
        )
        pmf = truth.pmf(truth.mean[:, None])
        dwarf = Dwarf(f"dwarf {index}", rng.uniform(18.3, 19.3), error, error)
        background = MatchedBackground(pmf, truth.pmf(truth.mean.sum()))
        dwarfs.append(
            ApertureCounts(
                dwarf, EDGES, ideal_response(EDGES, 5e11), truth.draw(1, rng)[0], pmf, background
            )
        )
    return dwarfs, truths


def draw_skies(truths, size, rng):
    return np.stack([truth.draw(size, rng) for truth in truths], axis=1)


def signals_of(dwarfs, spectra=SPECTRA):
    """Shape (masses, dwarfs, bins)."""
    return np.stack(Signals(dwarfs, spectra).by_dwarf, axis=1)


def construct(dwarfs, signal, skies, **options):
    """The default method on many skies at once, shape (skies, dwarfs, bins)."""
    many = [replace(data, observed=skies[:, row]) for row, data in enumerate(dwarfs)]
    return Calibrated(**options).stack(many).construction(signal, range(len(dwarfs)))


def p_values(found, n_skies):
    """Of the observed skies of a construction, among mocks from each dwarf's pool."""
    node, rng = (
        np.searchsorted(found.strengths, found.bands["median"] / 2),
        np.random.default_rng(0),
    )
    by_dwarf = [
        s.table[node][e.outcomes] for s, e in zip(found.scores, found.experiments, strict=True)
    ]
    null = np.sort(sum(rng.choice(scores[n_skies:], 20_000) for scores in by_dwarf))
    return 1 - np.searchsorted(null, sum(scores[:n_skies] for scores in by_dwarf)) / len(null)
