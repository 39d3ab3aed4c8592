"""The flux PDF: the chance that a pixel, picked at random, holds k photons.

Its generating function is the product of G(t), for smooth emission, and P(t), for sources.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from skycounts.core.arrays import Floats, Ints
from skycounts.core.errors import InputError
from skycounts.core.kernels import kernel
from skycounts.emission.galaxy.source_counts import SourceCounts
from skycounts.fluxpdf.kernels.fractions import FluxFractions
from skycounts.fluxpdf.kernels.rates import source_rates
from skycounts.fluxpdf.kernels.recurrence import log_probabilities

MAX_COUNT = 100_000


def log_flux_pdf(
    max_count: int,
    *,
    diffuse: ArrayLike = 0.0,
    sources: SourceCounts | None = None,
    fractions: FluxFractions | None = None,
    n_pixels: int | None = None,
) -> Floats:
    """ln p_k for k = 0 to `max_count`.

    Parameters
    ----------
    diffuse
        The mean counts of smooth emission: one number if it is uniform, or one for each pixel.
    sources
        A population spread evenly over `n_pixels` (default: as many as `diffuse` has).
    fractions
        rho(f). Default: no PSF.
    """
    means = np.array(diffuse, dtype=float).ravel()
    if not (len(means) and np.isfinite(means).all() and means.min() >= 0):
        raise InputError("the diffuse means must be finite and at least 0.")
    if not 0 <= max_count <= MAX_COUNT:
        raise InputError(f"max_count must lie between 0 and {MAX_COUNT:,}.")
    smooth = log_poisson_sums(means[None], np.array([0, len(means)]), max_count)
    smooth -= math.log(len(means))
    if sources is None:
        return np.asarray(smooth[0, 0])
    in_pixel = sources.scaled(1 / (n_pixels or len(means)))
    rates = source_rates(in_pixel, fractions or FluxFractions.without_psf(), max_count)
    return np.asarray(log_convolve(smooth, log_probabilities(rates)[None, None])[0])


@kernel
def log_poisson_sums(means: Floats, bounds: Ints, max_count: int) -> Floats:
    """ln of the sum of Poisson(k; mean) over each group of pixels, shape (rows, groups, k).

    Group g is `means[row, bounds[g]:bounds[g + 1]]`.
    """
    result = np.full((len(means), len(bounds) - 1, max_count + 1), -np.inf)
    terms = np.empty(means.shape[1])
    for row in range(len(means)):
        for group in range(len(bounds) - 1):
            mean = means[row, bounds[group] : bounds[group + 1]]
            largest = 0.0
            for pixel in range(len(mean)):
                largest = max(largest, mean[pixel])
            total = unit = 0.0
            for k in range(max_count + 1 if largest > 0 else 1):
                if k > 0:
                    total, step = 0.0, 1 / largest
                    unit += math.log(largest / k)
                    for pixel in range(len(mean)):
                        term = terms[pixel] * (mean[pixel] * step)
                        terms[pixel] = term if term > 1e-300 else 0.0
                        total += term
                if not total > 1e-200:  # terms that were dropped may matter by now: start afresh
                    for pixel in range(len(mean)):
                        terms[pixel] = (k * math.log(mean[pixel]) if k else 0.0) - mean[pixel]
                    unit, total = _exponentiate(terms[: len(mean)], terms)
                    unit -= math.lgamma(k + 1)
                result[row, group, k] = unit + math.log(total)
    return result


@kernel
def _exponentiate(logs: Floats, values: Floats) -> tuple[float, float]:
    """Set values = exp(logs - unit), the largest being 1. Returns the unit and their sum."""
    unit, total = -1e300, 0.0
    for index in range(len(logs)):
        unit = max(unit, logs[index])
    for index in range(len(logs)):
        values[index] = math.exp(logs[index] - unit)
        total += values[index]
    return unit, total


@kernel
def log_convolve(smooth: Floats, sources: Floats) -> Floats:
    """ln of the sum over groups of the convolution of two distributions, given as logs.

    Both have shape (rows, groups, k); `smooth` may have a single row that serves all.
    """
    rows, groups, size = sources.shape
    result = np.empty((rows, size))
    left, right, sums = np.empty(groups * size), np.empty(groups * size), np.empty(size)
    logs = np.empty(groups * size)
    left_unit = 0.0
    for row in range(rows):
        first, second = smooth[min(row, len(smooth) - 1)], sources[row]
        if row < len(smooth):
            left_unit = _exponentiate(first.reshape(-1), left)[0]
        unit = left_unit + _exponentiate(second.reshape(-1), right)[0]
        sums[:] = 0
        for group in range(groups):
            shifted = right[group * size : (group + 1) * size]
            for j in range(size):
                factor, target = left[group * size + j], sums[j:]
                for k in range(len(target)):
                    target[k] += factor * shifted[k]
        for k in range(size):
            if sums[k] > 1e-280:
                result[row, k] = unit + math.log(sums[k])
                continue
            for group in range(groups):  # far in a tail: sum this one in its own unit
                for j in range(k + 1):
                    logs[group * (k + 1) + j] = first[group, j] + second[group, k - j]
            own_unit, total = _exponentiate(logs[: groups * (k + 1)], logs)
            result[row, k] = own_unit + math.log(total)
    return result
