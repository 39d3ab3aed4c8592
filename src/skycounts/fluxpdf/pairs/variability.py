"""Pairs of photons that are close on the sky and in time, against shuffled times.

The LAT sweeps the sky, so neighbouring photons arrive together whatever their origin. Times are
therefore shuffled only within small patches, whose photons share one history of exposure.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skycounts.core.arrays import Floats, Ints, frozen
from skycounts.core.parallel.threads import thread_map

SHUFFLES = 99

_LAGS = np.array([100, 3 * 3600, 86400, 10 * 86400, 100 * 86400], float)  # s
_PATCH = 64  # cells
_PIECE = 2**16  # photons that share a stream of random numbers


@dataclass(frozen=True, eq=False)
class Variability:
    """Whether the photons of sources bunch in time. Get one from `PairEstimator.variability`.

    Attributes
    ----------
    lags
        In s. Each of the next two has one value for the pairs that are closer than each lag.
    ratios, errors
        The weighted number of pairs over its mean with shuffled times, and the shuffles' scatter.
    p_value
        The share of the shuffles with so large an excess at any lag. The least is 0.01.
    cell_size
        In deg: two photons pair up if they lie in one HEALPix cell of this size.
    """

    lags: Floats
    ratios: Floats
    errors: Floats
    p_value: float
    cell_size: float

    def to_dict(self) -> dict[str, Any]:
        """As in `result.json`."""
        rows = zip(self.lags, self.ratios, self.errors, strict=True)
        return {
            "p_value": self.p_value,
            "cell_size_deg": self.cell_size,
            "lags": [{"lag_s": lag, "ratio": ratio, "error": error} for lag, ratio, error in rows],
        }


def close_in_time(
    cells: Ints, times: Floats, weights: Floats, cell_size: float, seed: int
) -> Variability:
    """`cells` are the photons' NESTED pixels."""
    from skycounts.fluxpdf.pairs.shuffles import shuffled_sums

    patch, cell = np.divmod(cells, _PATCH)
    order = np.lexsort((times, patch))
    starts = np.r_[np.flatnonzero(np.diff(patch[order], prepend=-1)), len(order)]
    lags = _LAGS[: max(np.searchsorted(_LAGS, np.ptp(times) / 4), 1)]
    photons = cell[order].astype(np.uint8), times[order], weights[order]
    firsts = np.unique(starts[:-1] // _PIECE, return_index=True)[1]

    def sums(piece: int) -> Floats:
        edges = starts[firsts[piece] : np.r_[firsts, len(starts)][piece + 1] + 1]
        return shuffled_sums(*photons, edges, lags, SHUFFLES, np.random.default_rng([seed, piece]))

    found = np.sum(thread_map(sums, range(len(firsts))), axis=0)  # the photons' own times first
    found, lags = found[:, usable := found.std(axis=0) > 0], lags[usable]
    largest = np.max((found - found.mean(axis=0)) / found.std(axis=0), axis=1, initial=-np.inf)
    mean = np.where(found[1:].any(axis=0), found[1:].mean(axis=0), np.nan)
    ratios, errors = found[0] / mean, found[1:].std(axis=0, ddof=1) / mean
    p_value = float(np.mean(largest >= largest[0]))
    return Variability(frozen(lags), frozen(ratios), frozen(errors), p_value, cell_size)
