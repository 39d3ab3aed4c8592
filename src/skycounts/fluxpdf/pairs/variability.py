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
_WIDEST_PATCH = 2.0  # deg. A patch is 8 x 8 cells if that fits, and otherwise 4 x 4
_WEIGHT_STEPS = 2**20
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
    from skycounts.fluxpdf.pairs.shuffles import shuffle_within, sum_close_pairs

    patch, cell = np.divmod(cells, 64 if 8 * cell_size < _WIDEST_PATCH else 16)
    order, span = np.lexsort((times, patch)), np.ptp(times)
    lags = _LAGS[: max(np.searchsorted(_LAGS, span / 4), 1)]
    starts = np.flatnonzero(np.diff(patch[order], prepend=-1))
    cuts = starts[np.unique(starts // _PIECE, return_index=True)[1]]
    weights = np.ceil(weights * (_WEIGHT_STEPS / weights.max()))

    def sums(job: tuple[int, Ints]) -> Floats:
        """Of some whole patches: for the photons' own times, then for each shuffle."""
        piece, at = job
        rng, found = np.random.default_rng([seed, piece]), np.empty((1 + SHUFFLES, len(lags)))
        patches, shuffled, weight = patch[at], cell[at].astype(np.uint8), weights[at]
        patch_starts = np.searchsorted(patches, patches)
        # The patches follow one another on one clock, too far apart to pair up.
        clock = times[at] + np.unique(patches, return_inverse=True)[1] * (span + 2 * lags[-1])
        firsts = [np.searchsorted(clock, clock - lag) for lag in lags]
        for row in found:
            row[:] = [sum_close_pairs(shuffled, weight, first, np.zeros(64)) for first in firsts]
            shuffle_within(shuffled, weight, patch_starts, rng.random(len(at)))
        return found

    found = np.sum(thread_map(sums, enumerate(np.split(order, cuts[1:]))), axis=0)
    found, lags = found[:, usable := found.std(axis=0) > 0], lags[usable]
    largest = np.max((found - found.mean(axis=0)) / found.std(axis=0), axis=1, initial=-np.inf)
    mean = np.where(found[1:].any(axis=0), found[1:].mean(axis=0), np.nan)
    ratios, errors = found[0] / mean, found[1:].std(axis=0, ddof=1) / mean
    p_value = float(np.mean(largest >= largest[0]))
    return Variability(frozen(lags), frozen(ratios), frozen(errors), p_value, cell_size)
