"""The chance of a bright pixel's count, at a cost that is linear in the count.

p_k is the mean of Poisson(k; smooth + s), where s is the summed expected counts of the pixel's
sources. That factor is smooth over a range sqrt(k) of s, so s may be put on a lattice with about
that spacing. Each source is shared among six lattice nodes and the smooth mean, in a way that
keeps the first seven powers of its s. The one recurrence then gives the distribution of the sum
in about sqrt(k) steps, where counts would need k. The spacing is halved until ln p settles.
"""

import math

import numpy as np

from skycounts.core.arrays import Floats, Ints
from skycounts.core.kernels import kernel
from skycounts.core.simd import LANES
from skycounts.fluxpdf.kernels.gamma import SERIES_LIMIT, exponential_series, scaled_gamma
from skycounts.fluxpdf.kernels.recurrence import PADDING, TRUSTED, recur

TOLERANCE = 1e-5  # between two spacings; the error of the finer one is about 60 times less
_MOST_NODES, _LEVELS = 8192, 64
_SHARED = 6
# [cell, power, node]: the Lagrange polynomials of a cell's nodes. The first cells look forward.
_LAGRANGE = np.array(
    [np.linalg.inv(np.vander(np.arange(6.0) + 1 - cell, increasing=True)) for cell in range(4)]
)
_POINTS, _WEIGHTS = (np.array(np.polynomial.legendre.leggauss(5)) + np.array([[1], [0]])) / 2


@kernel
def lattice_probabilities(
    lines: Floats,
    kinks: Floats,
    slopes: Floats,
    densities: Floats,
    exposures: Floats,
    counts: Ints,
    means: Floats,
    scatter_shape: float,
    scatter: Floats,
) -> Floats:
    """ln p_k, p_(k-1) / p_k and p_(k-2) / p_k, shape (3, pixels); NaN where ln p did not settle.

    Parameters
    ----------
    lines, slopes
        Shapes (populations, fractions, segments) and (populations, segments). At an exposure of
        1, the sources that give the pixel s counts have ln(s dN/ds) = line + (1 - slope) ln s.
    kinks
        As `lines`: the s at which each segment ends on its faint side.
    densities
        Shape (populations, pixels).
    scatter_shape, scatter
        r and each pixel's b, of a negative binomial.
    """
    result = np.full((3, len(counts)), np.nan)
    # For each spacing and population: the number of sources at each node; see `_finish`.
    tables = np.empty((_LEVELS, len(lines), _MOST_NODES + 2 * _SHARED))
    filled = np.zeros(_LEVELS, dtype=np.int64)
    for pixel in range(len(counts)):
        k, mean, exposure = counts[pixel], means[pixel], exposures[pixel]
        spacing, reach = math.sqrt(k), max(k - mean, 0.0) + 8 * math.sqrt(k) + 25
        if mean > k + spacing:  # the Poisson factor falls from s = 0 on
            spacing = 1 / (1 - k / mean)
            reach = 32 * spacing
        level, before = math.floor(math.log2(spacing / exposure)), math.nan
        while abs(level) < _LEVELS // 2:
            step = 2.0**level * exposure
            size = int(reach / step) + 1
            if size > min(max(k, 512), _MOST_NODES):
                break
            if filled[level] < size + _SHARED:
                filled[level] = size + _SHARED
                for population in range(len(lines)):
                    _fill_power_laws(
                        tables[level, population, : size + 2 * _SHARED],
                        lines[population],
                        kinks[population],
                        slopes[population],
                        2.0**level,
                    )
            rates = np.zeros(size + 2 * _SHARED)
            if scatter_shape * scatter[pixel] > 0:
                _fill_gamma(rates, scatter_shape, step * (1 - scatter[pixel]) / scatter[pixel])
            for population in range(len(lines)):
                for node in range(size + 2):
                    rates[node] += densities[population, pixel] * tables[level, population, node]
            value, one_less, two_less, edge = _sum_over_nodes(rates[: size + 2], k, mean, step)
            if edge > 1e-9:
                reach *= 2
            elif abs(value - before) < TOLERANCE * max(1.0, (value / 500) ** 2):
                result[0, pixel], result[1, pixel], result[2, pixel] = value, one_less, two_less
                break
            else:
                level, before = level - 1, value
    return result


@kernel
def _sum_over_nodes(
    rates: Floats, k: int, mean: float, step: float
) -> tuple[float, float, float, float]:
    """ln p_k, its two ratios, and the last node's share of it."""
    size = len(rates) - 2
    weighted, q = np.zeros((size + PADDING, LANES)), np.empty((size + PADDING, LANES))
    log_scale = np.empty(LANES)
    for node in range(1, size + 1):
        weighted[node, 0] = node * rates[node + 1]
    recur(weighted, q, size, log_scale)
    mean += rates[1] * step
    peak = max(mean, float(k))
    total = one_less = two_less = term = 0.0
    for node in range(size + 1):
        expected = mean + node * step
        if expected > 0:
            term = q[node, 0] * math.exp(k * math.log(expected / peak) - (expected - peak))
            total += term
            one_less += term * k / expected
            two_less += term * k * (k - 1) / expected**2
    if not TRUSTED < total < math.inf:
        return math.nan, math.nan, math.nan, 0.0
    value = math.log(total) + log_scale[0] - rates[0] + k * math.log(peak) - peak
    return value - math.lgamma(k + 1), one_less / total, two_less / total, abs(term) / total


@kernel
def _share_out(rates: Floats, cell: int, moments: Floats) -> None:
    """Add the sources between nodes `cell` and `cell + 1`. `rates[i + 1]` belongs to node i.

    With u for s in steps, `moments[q]` is the sum of u^2 (u - cell)^q over those sources.
    """
    first, polynomials = max(cell - 2, 1), _LAGRANGE[min(cell, 3)]
    for node in range(_SHARED):
        share = 0.0
        for power in range(_SHARED):
            share += polynomials[power, node] * moments[power]
        rates[first + node + 1] += share / (first + node) ** 2


@kernel
def _finish(rates: Floats, flux: float, beyond: float) -> None:
    """Set rates[0] to the number of all sources, and rates[1] to the flux that no node took."""
    for node in range(1, len(rates) - 1):
        beyond += rates[node + 1]
        flux -= node * rates[node + 1]
    rates[0], rates[1] = beyond, flux


@kernel
def _fill_power_laws(
    rates: Floats, lines: Floats, kinks: Floats, slopes: Floats, step: float
) -> None:
    """One population on the lattice. Between two kinks, u dN/du is a sum of a few power laws."""
    cells = len(rates) - _SHARED
    edges = np.empty(kinks.size + 3)
    edges[: kinks.size] = kinks.ravel() / step
    edges[-3], edges[-2], edges[-1] = 1.0, cells, math.inf
    _sort(edges)
    rates[:] = 0
    heights, moments = np.empty(len(slopes)), np.empty(_SHARED)
    flux = beyond = 0.0
    for index in range(len(edges) - 1):
        low, high = edges[index], edges[index + 1]
        if low == high:
            continue
        anchor, steepest = low if low > 0 else high, 0.0
        heights[:] = 0  # of each power law, at the anchor
        for fraction in range(len(lines)):
            segment = 0
            while kinks[fraction, segment] / step > low:
                segment += 1
            line = lines[fraction, segment] + (1 - slopes[segment]) * math.log(anchor * step)
            heights[segment] += math.exp(line)
            steepest = max(steepest, abs(slopes[segment]))
        if low >= cells:
            beyond += _moment(heights, slopes, low, high, 0)
            continue
        flux += _moment(heights, slopes, low, high, 1)
        if high <= 1:
            for power in range(_SHARED):
                moments[power] = _moment(heights, slopes, low, high, power + 2)
            _share_out(rates, 0, moments)
            continue
        while low < high:
            cell = int(low)
            width = min(high, cell + 1.0, low * (1 + 1 / (steepest + 2))) - low
            moments[:] = 0
            for point in range(len(_POINTS)):
                u = low + width * _POINTS[point]
                log_u, term = math.log(u / anchor), 0.0
                for segment in range(len(slopes)):
                    if heights[segment] > 0:
                        term += heights[segment] * math.exp((1 - slopes[segment]) * log_u)
                term *= u * width * _WEIGHTS[point]
                for power in range(_SHARED):
                    moments[power] += term
                    term *= u - cell
            _share_out(rates, cell, moments)
            low += width
    _finish(rates, flux, beyond)


@kernel
def _sort(values: Floats) -> None:
    """By insertion, which compiles in a fraction of the time of numba's own sort."""
    for index in range(1, len(values)):
        while index > 0 and values[index - 1] > values[index]:
            values[index - 1], values[index] = values[index], values[index - 1]
            index -= 1


@kernel
def _moment(heights: Floats, slopes: Floats, low: float, high: float, order: int) -> float:
    """The sum of u^order over the sources between `low` and `high`."""
    total = 0.0
    for segment in range(len(slopes)):
        power = order + 1 - slopes[segment]
        if heights[segment] == 0:
            continue
        if low == 0:
            total += heights[segment] * high**order / power
        else:
            width = math.log(high / low)
            reach = math.expm1(power * width) / power if power else width
            total += heights[segment] * low**order * reach
    return total


@kernel
def _fill_gamma(rates: Floats, shape: float, decay: float) -> None:
    """A gamma-distributed mean, which is the sum of sources with u dN/du = shape e^(-decay u)."""
    cells, fall = len(rates) - _SHARED, math.exp(-decay)
    integrals, moments = np.empty(_SHARED + 1), np.empty(_SHARED)  # of t^q e^(-decay t), to t = 1
    if decay > _SHARED:
        integrals[0] = (1 - fall) / decay
        for power in range(1, _SHARED + 1):
            integrals[power] = (power * integrals[power - 1] - fall) / decay
    else:
        integrals[-1] = -fall * scaled_gamma(_SHARED + 1.0, decay)
        for power in range(_SHARED, 0, -1):
            integrals[power - 1] = (decay * integrals[power] + fall) / power
    height = shape
    for cell in range(int(min(cells, 600 / decay + 1))):
        for power in range(_SHARED):
            moments[power] = height * (cell * integrals[power] + integrals[power + 1])
        _share_out(rates, cell, moments)
        height *= fall
    end = decay * cells
    limit = max(end, SERIES_LIMIT)
    beyond = math.exp(-limit) * scaled_gamma(0.0, limit)
    if end < limit:
        beyond += exponential_series(0.0, end, 1.0, limit, 1.0, 0)
    _finish(rates, -shape * math.expm1(-end) / decay, shape * beyond)
