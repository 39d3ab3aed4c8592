"""One dwarf's score, from the counts in its aperture.

The bins are summed with the weights that suit the spectrum and the covariance of the background.
Scaled to look Poisson, that sum gives a likelihood, which is averaged over the J-factor's
uncertainty. The score is its slope in ln(strength). None of this has to be exact, because the
score's distribution is worked out from the true one of the sum.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft

from skycounts.core.arrays import Floats
from skycounts.limits.calibrated.construction import (
    PER_OCTAVE,
    STEP,
    Scores,
    low_j_shifts,
    node_of,
)

_FINE = 3  # steps of the integral over J, in one between nodes
_KNOTS = 48  # sums at which the score is worked out
_MOST_LEVELS = 2**17
_DAMPING = 1e-9  # of what would wrap around in the Fourier transform


class Counting:
    """The weighted sum lies on a lattice of levels. The top one stands for all that are higher."""

    def __init__(
        self,
        rows: NDArray[np.float32],
        n_observed: int,
        mean: Floats,
        covariance: Floats,
        log_errors: tuple[float, float],
        signal: Floats,
    ) -> None:
        """`rows` are the counts of the observed skies, and then of the mocks."""
        self.log_errors, self._photons = log_errors, signal.sum()
        self._shape = shape = signal / self._photons
        weights = _best_weights(mean, covariance, shape)
        self._background = background = float(weights @ (mean + 0.01 * shape))
        self._gain = float(weights @ signal)
        self.reach = math.sqrt(background + 1) / self._gain
        observed = rows[:n_observed] @ weights
        spread = math.sqrt(weights @ covariance @ weights)
        self.pull = float(observed[0] - weights @ mean) / max(spread, 1e-9)

        top = 1.2 * observed.max() + 5 * math.sqrt(observed.max())
        top = max(top, background + 10 * math.sqrt(background) + 12)
        photon = math.sqrt(shape @ weights**2)  # the typical weight of a signal's photon
        spacing = max(min(photon / 2, top / 384), top / _MOST_LEVELS)
        if spacing < weights.max():  # so that the counts of a single bin fall on levels
            spacing = weights.max() / math.ceil(weights.max() / spacing)
        jumps = weights / spacing
        self._jumps = np.rint(jumps) if spacing < photon / 8 else jumps
        self._spacing, self._levels = spacing, math.ceil(top / spacing)
        sums = rows @ self._jumps.astype(np.float32)
        self.outcomes = np.minimum(sums + 0.5, self._levels - 1).astype(np.intp)
        mocks = self.outcomes[n_observed:]
        self._null = np.bincount(mocks, minlength=self._levels) / len(mocks)

    def scores(self, nodes: range) -> Scores:
        table = self._table(nodes)
        faintest = min(node_of(1e-3 * self.reach), nodes[-1])  # any less is as good as no signal
        reached = np.maximum(
            np.subtract.outer(nodes, low_j_shifts(self.log_errors[0], 128)), faintest
        )
        first, count = int(reached.min()), nodes[-1] + 1 - int(reached.min())
        below, rows = (reached - first).astype(int), (count + 1) * np.arange(len(nodes))[:, None]
        above = (reached - first - below).ravel()
        slots, size = (rows + below).ravel(), (count + 1) * len(nodes)
        mixing = np.bincount(slots, 1 - above, size) + np.bincount(slots + 1, above, size)
        mixing = mixing.reshape(len(nodes), -1)[:, :-1] / reached.shape[1]
        return Scores(table, table, mixing @ self._with_signal(first, count))

    def _with_signal(self, first: int, count: int) -> Floats:
        """The chance of each level, for the strengths of `count` nodes from `first` on."""
        levels = self._levels
        size = fft.next_fast_len(3 * levels // 2, real=True)
        damping = _DAMPING ** (np.arange(levels) / size)
        below = self._jumps.astype(int)
        above = (self._jumps - below) * self._shape
        jumps = np.bincount(below, self._shape - above, levels + 1)[:levels]
        jumps += np.bincount(below + 1, above, levels + 1)[:levels]
        photons = self._photons * np.exp(STEP * (first + np.arange(PER_OCTAVE)))
        octaves = np.empty((-(-count // PER_OCTAVE), PER_OCTAVE, size // 2 + 1), complex)
        octaves[0] = np.exp(np.outer(photons, fft.rfft(jumps * damping, size) - 1))
        for octave in range(1, len(octaves)):  # twice the photons square the transform
            np.square(octaves[octave - 1], out=octaves[octave])
        transforms = octaves.reshape(-1, size // 2 + 1)[:count] * fft.rfft(
            self._null * damping, size
        )
        chances = np.maximum(fft.irfft(transforms, size)[:, :levels] / damping, 0)
        chances[:, -1] = np.maximum(1 - chances[:, :-1].sum(axis=1), 0)
        return np.asarray(chances)

    def _table(self, nodes: range) -> Floats:
        """The score at each node and level."""
        step, (down, up) = STEP / _FINE, (max(error, 1e-9) for error in self.log_errors)
        below, above = math.ceil(4 * down / step) + 1, math.ceil(4 * up / step) + 1
        span = _FINE * (len(nodes) - 1)
        means = self._gain * np.exp(STEP * nodes[0] + step * np.arange(-below, span + above + 1))
        knots = np.linspace(0, math.sqrt(self._spacing * self._levels), _KNOTS) ** 2
        logs = np.outer(knots, np.log1p(means / self._background)) - means
        likelihood = np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -300))
        offsets = step * np.arange(-below - span - 1, span + above + 2)
        prior = np.exp(-np.minimum(0.5 * (offsets / np.where(offsets < 0, down, up)) ** 2, 300))
        windows = sliding_window_view(prior, len(means))[::-1]
        lower, upper = (windows[side::_FINE][: len(nodes)].copy() @ likelihood.T for side in (0, 2))
        # Where no J-factor comes near explaining a sum, the central one gives the slope.
        centers = below + _FINE * np.arange(len(nodes))
        central = (logs[:, centers + 1] - logs[:, centers - 1]).T
        table = np.where(np.minimum(lower, upper) > 1e-120, np.log(upper / lower), central)
        table = np.maximum.accumulate(table, axis=1) / (2 * step)
        place = np.interp(self._spacing * np.arange(self._levels), knots, np.arange(_KNOTS))
        knot = np.minimum(place.astype(int), _KNOTS - 2)
        rises = np.diff(table).take(knot, axis=1)
        return np.asarray(table.take(knot, axis=1) + (place - knot) * rises)


def _best_weights(mean: Floats, covariance: Floats, shape: Floats) -> Floats:
    """In units in which the variance of the weighted sum equals its mean."""
    from scipy.optimize import nnls

    # A signal near the dwarf's own limit adds to the variance, which keeps an empty bin from
    # getting all the weight. No weight is negative, so more photons always mean more signal.
    photons = 1 + 1 / math.sqrt(np.sum(shape**2 / (np.diag(covariance) + 1e-4)))
    factor = np.linalg.cholesky(covariance + np.diag(photons * shape + 1e-4))
    weights = nnls(factor.T, np.linalg.solve(factor, shape))[0]
    level = weights @ (mean + 0.01 * shape)
    return np.asarray(
        weights * level / (weights @ covariance @ weights + 0.01 * shape @ weights**2)
    )
