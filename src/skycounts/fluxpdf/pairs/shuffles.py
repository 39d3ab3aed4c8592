"""The kernel of pairs in time. It stands alone, so that maps never wait for numba."""

from typing import Any

import numpy as np

from skycounts.core.arrays import Floats, Ints
from skycounts.core.kernels import kernel


@kernel
def shuffled_sums(
    cells: Any, times: Floats, weights: Floats, edges: Ints, lags: Floats, shuffles: int, rng: Any
) -> Floats:
    """Of the weights' products, over pairs in one cell and within each lag: (1 + shuffles, lags).

    The photons between two `edges` are one patch, in order of time. A window slides along them, and
    keeps the weight that each cell has in it.
    """
    sums, held = np.zeros((1 + shuffles, len(lags))), np.zeros(256)
    for patch in range(len(edges) - 1):
        span = slice(edges[patch], edges[patch + 1])
        cell, time, weight = cells[span].copy(), times[span], weights[span].copy()
        before = np.empty((len(lags), len(time)), np.int64)  # where each photon's window starts
        for lag in range(len(lags)):
            before[lag] = np.searchsorted(time, time - lags[lag])
        for shuffle in range(1 + shuffles):
            for i in range(len(cell) if shuffle else 0):
                j = int(rng.random() * (i + 1))
                cell[i], cell[j], weight[i], weight[j] = cell[j], cell[i], weight[j], weight[i]
            for lag in range(len(lags)):
                held[:64], first, total = 0.0, 0, 0.0
                for i in range(len(cell)):
                    if before[lag, i] == i and first < i:  # the window is empty
                        for gone in range(first, i):
                            held[cell[gone]] = 0.0
                        first = i
                    while first < before[lag, i]:
                        held[cell[first]] -= weight[first]
                        first += 1
                    total += weight[i] * held[cell[i]]
                    held[cell[i]] += weight[i]
                sums[shuffle, lag] += total
    return sums
