"""From x_m to the probability of k photons: k p_k = sum over m of m x_m p_(k-m).

This is the one recurrence that both likelihoods use. Smooth emission is part of x_1.
"""

import math

import numpy as np
from scipy.special import logsumexp

from skycounts.core.arrays import Floats, Ints
from skycounts.core.kernels import kernel
from skycounts.core.simd import LANES, any_above, load, splat, store
from skycounts.fluxpdf.kernels.rates import Rates

PADDING = 4  # rows that `recur` reads and writes past its highest count
_RESCALE = 1e100
# Underflow loses terms below 1e-308, while no value is much above _RESCALE.
TRUSTED = 1e-170


@kernel
def recur(weighted: Floats, q: Floats, highest: int, log_scale: Floats) -> None:
    """Fill q[k] with p_k / p_0 / exp(log_scale), for LANES pixels at once.

    `weighted[m]` is m x_m; both arrays have shape (highest + PADDING or more, LANES). Only a
    finite q above TRUSTED may be used: `log_probabilities` finds the others.
    """
    store(q, 0, splat(1.0))
    store(log_scale, 0, splat(0.0))
    w1, w2, w3 = load(weighted, 1), load(weighted, 2), load(weighted, 3)
    for k in range(1, highest + 1, 4):
        # Four counts at a time, so that each loaded value is used four times.
        a = b = c = d = splat(0.0)
        middle, far, farthest = load(weighted, k + 1), load(weighted, k + 2), load(weighted, k + 3)
        for j in range(k):  # oldest first, so that this need not wait for the last four
            earlier, near = load(q, j), load(weighted, k - j)
            a += near * earlier
            b += middle * earlier
            c += far * earlier
            d += farthest * earlier
            middle, far, farthest = near, middle, far
        a = a * splat(1 / k)
        b = (b + w1 * a) * splat(1 / (k + 1))
        c = (c + w2 * a + w1 * b) * splat(1 / (k + 2))
        d = (d + w3 * a + w2 * b + w1 * c) * splat(1 / (k + 3))
        store(q, k, a)
        store(q, k + 1, b)
        store(q, k + 2, c)
        store(q, k + 3, d)
        if any_above(a + b + c + d, splat(_RESCALE)):
            for lane in range(LANES):
                size = q[k, lane] + q[k + 1, lane] + q[k + 2, lane] + q[k + 3, lane]
                if size > _RESCALE:
                    log_scale[lane] += math.log(size)
                    for j in range(k + 4):
                        q[j, lane] /= size


@kernel
def _log_ratios(log_x: Floats) -> Floats:
    """ln(p_k / p_0) for each row, with NaN where floating point cannot hold it."""
    rows, size = log_x.shape
    result = np.empty((rows, size))
    weighted, q = np.zeros((size + PADDING, LANES)), np.empty((size + PADDING, LANES))
    log_scale = np.empty(LANES)
    for first in range(0, rows, LANES):
        lanes = min(LANES, rows - first)
        for lane in range(lanes):
            for m in range(1, size):
                weighted[m, lane] = m * math.exp(log_x[first + lane, m])
        recur(weighted, q, size - 1, log_scale)
        for lane in range(lanes):
            result[first + lane, 0] = 0
            for k in range(1, size):
                trusted = TRUSTED < q[k, lane] < math.inf and log_scale[lane] < math.inf
                result[first + lane, k] = (
                    math.log(q[k, lane]) + log_scale[lane] if trusted else math.nan
                )
    return result


def log_probabilities(rates: Rates, only: Ints | None = None) -> Floats:
    """ln p_k for every k along the last axis of `rates`, or `only` some: shape (rows, few)."""
    log_x = np.ascontiguousarray(rates.log_x).reshape(-1, rates.log_x.shape[-1])
    ratios = _log_ratios(log_x)
    if only is not None:
        ratios[(np.arange(log_x.shape[1]) != only[..., None]).all(axis=1)] = 0
    for row in np.flatnonzero(np.isnan(ratios).any(axis=1)):
        _mend(ratios[row], log_x[row])
    log_p = ratios.reshape(rates.log_x.shape) - rates.total[..., None]
    return np.ascontiguousarray(log_p if only is None else np.take_along_axis(log_p, only, 1))


def _mend(ratios: Floats, log_x: Floats) -> None:
    """Fill the NaN in `ratios`, which lie far out in a tail.

    Multiplying x_m by t^m multiplies p_k / p_0 by t^k. With t chosen to make k the mean, k is no
    longer in a tail.
    """
    while (missing := np.flatnonzero(np.isnan(ratios))).size:
        k = missing[-1]
        m = np.arange(k + 1)
        if np.isneginf(log_x[m]).all():
            ratios[missing] = -np.inf
            return
        terms = log_x[1 : k + 1] + np.log(m[1:] / k)
        log_t = np.min(-terms / m[1:])  # to the right of the root, where Newton's steps are safe
        while (excess := logsumexp(terms + m[1:] * log_t)) > 0.1 / math.sqrt(k):
            log_t -= excess / np.sum(m[1:] * np.exp(terms + m[1:] * log_t - excess))
        tilted = _log_ratios((log_x[m] + m * log_t)[None])[0] - m * log_t
        if np.isnan(tilted[k]):
            raise FloatingPointError(f"the probability of {k} photons could not be computed")
        ratios[missing] = tilted[missing]
