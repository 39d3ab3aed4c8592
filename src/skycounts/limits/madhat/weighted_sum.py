"""MADHAT's statistic: a weighted sum T of counts that are all taken to be independent.

The weights are rounded to a lattice of many steps up to the observed T. On it the distribution
of T is exact, whether it is smooth or made of a few atoms.
"""

import numpy as np
from scipy.optimize import brentq

from skycounts.core.arrays import Floats, Ints
from skycounts.core.kernels import kernel

LEAST_P = 1e-14  # below it, rounding decides
_LEAST_SHARE = 1e-4  # bins with less of the brightest bin's photons are left out
_DAMPING = 1e-10  # of what would wrap around in the Fourier transform


class WeightedSum:
    """Cells are (dwarf, bin) pairs. `signal` is their counts for a signal strength of 1."""

    def __init__(
        self,
        observed: Ints,
        pmf: Floats,
        signal: Floats,
        shares: Floats,
        equal_weights: bool,
        steps: int,
    ) -> None:
        mean = pmf @ np.arange(pmf.shape[1])
        used = (shares >= _LEAST_SHARE * shares.max()) & (signal > 0)
        # A bin in which no sample saw a photon gets the least mean that another bin has.
        weights = used * (
            1.0 if equal_weights else signal / np.maximum(mean, mean[mean > 0].min(initial=1))
        )
        weights /= max(weights @ observed, weights.max())
        self.weights = (
            np.rint(weights * steps).astype(np.int64)
            if not equal_weights
            else used.astype(np.int64)
        )
        self.observed = int(self.weights @ observed)
        order = np.argsort(self.weights * (mean + 1))
        self._background = _convolve(pmf[order], self.weights[order], self.observed)
        self._size = 2 ** int(np.ceil(np.log2(2 * self.observed + 2)))
        self._damping = _DAMPING ** (np.arange(self.observed + 1) / self._size)
        below = np.cumsum(self._background)[::-1] / self._damping
        self._transform = np.fft.rfft(below, self._size).conj() / self._size
        self._transform[1 : (self._size + 1) // 2] *= 2

    @property
    def p_value(self) -> float:
        """The chance of so high a T without a signal."""
        return 1 - float(self._background[:-1].sum())

    def limit(self, signal: Floats, confidence: float) -> float | None:
        """The strength at which T exceeds the observed one with the chance `confidence`.

        None if the background alone does that.
        """
        if self._background.sum() <= 1 - confidence:
            return None
        small, total = (
            (self.weights > 0) & (self.weights <= self.observed),
            signal[self.weights > 0].sum(),
        )
        jumps = np.bincount(self.weights[small], signal[small], self.observed + 1)
        exponent = np.fft.rfft(jumps * self._damping, self._size) / total - 1

        def excess(photons: float) -> float:
            felt = photons * exponent.real > -35  # the other frequencies have died away
            terms = self._transform[felt] * np.exp(photons * exponent[felt])
            return float(terms.real.sum()) - (1 - confidence)

        high = 1.0
        while excess(high) > 0:
            high *= 8
        return float(brentq(excess, 0 if high == 1 else high / 8, high, rtol=1e-6) / total)


@kernel
def _convolve(pmf: Floats, weights: Ints, highest: int) -> Floats:
    """The distribution of the weighted sum, up to `highest`."""
    now, following, length = np.zeros(highest + 1), np.zeros(highest + 1), 1
    now[0] = 1
    for cell in range(len(weights)):
        if weights[cell] == 0:
            continue
        reach = length
        following[:length] = 0
        for count in range(min(pmf.shape[1] - 1, highest // weights[cell]) + 1):
            chance, shift = pmf[cell, count], count * weights[cell]
            if chance > 0:
                target = following[shift : shift + length]
                reach = shift + len(target)
                for index in range(len(target)):
                    target[index] += chance * now[index]
        now, following, length = following, now, reach
    return now
