"""Incomplete gamma functions of any real order, scaled so that they never overflow.

The integrand t^(a-1) e^-t peaks near t = a. For x past the peak, G(a, x) is the upper integral
over x^a e^-x. Before the peak it is minus the lower integral over x^a e^-x. Either way G is of
order 1, and Gamma(a, x) = x^a e^-x G(a, x) + Gamma(a) if x is before the peak.
"""

import math

from skycounts.core.arrays import Floats
from skycounts.core.kernels import kernel

SERIES_LIMIT = 2.0  # power series serve below this x, and the continued fraction above


@kernel
def peak_order(x: float) -> float:
    """The least order for which x counts as before the peak. Keeps clear of Gamma's pole at 0."""
    return max(x, 0.25)


@kernel
def scaled_gamma(order: float, x: float) -> float:
    """G(order, x), for x >= SERIES_LIMIT."""
    if order < peak_order(x):
        return _upper_fraction(order, x)
    term = total = 1 / order
    while term > 1e-17 * total:
        order += 1
        term *= x / order
        total += term
    return -total


@kernel
def _upper_fraction(order: float, x: float) -> float:
    """Legendre's continued fraction, summed as the differences of its convergents."""
    denominator = x + 1 - order
    ratio = step = total = 1 / denominator
    index = 0
    while abs(step) > 1e-16 * total:
        index += 1
        numerator = index * (index - order)
        denominator += 2
        following = 1 / (denominator - numerator * ratio)
        step *= numerator * ratio * following
        total += step
        ratio = following
    return total


@kernel
def exponential_series(
    order: float, low: float, at_low: float, high: float, at_high: float, first: int
) -> float:
    """The integral of D(t) e^-t dt / t from `low` to `high` <= SERIES_LIMIT, term by term.

    D is the power law t^order that takes the values `at_low` and `at_high`. The series of e^-t
    starts at its term `first`, 0 or 1. Integer orders are no special case.
    """
    total = 0.0
    for index in range(40):
        power = order + index
        if index >= first:
            if abs(power) < 0.5 and low > 0:
                width = math.log(high / low)
                total += at_low * (math.expm1(power * width) / power if power else width)
            else:
                total += (at_high - at_low) / power
            if abs(at_high) + abs(at_low) < 1e-16 * abs(total):
                break
        step = -1 / (index + 1)
        at_low, at_high = at_low * low * step, at_high * high * step
    return total


@kernel
def fill_scaled_gamma(
    values: Floats, offset: float, x: float, top: int, far: int, memo: Floats
) -> None:
    """Set values[m] = G(m + offset, x) for m = 1 to `top`, by recurrences in the stable direction.

    Orders before the peak are reached downward from m = `far`, which must be far enough beyond
    the peak for the crude start to be forgotten. `memo` keeps one order and its G at SERIES_LIMIT.
    """
    split = math.ceil(min(peak_order(x) - offset, top + 1.0))  # the first m before the peak
    if split <= top:
        value = 0.0
        for m in range(far, max(split, 1) - 1, -1):
            inverse = 1 / (m + offset)
            value = value * (x * inverse) - inverse
            if m <= top:
                values[m] = value
    if split > 1:
        seed = int(min(max(0.5 - x - offset, 1.0), split - 1.0))  # order near -x
        order = seed + offset
        if x >= SERIES_LIMIT:
            value = _upper_fraction(order, x)
        else:
            if memo[0] != order:
                memo[0], memo[1] = order, _upper_fraction(order, SERIES_LIMIT)
            at_limit = (SERIES_LIMIT / x) ** order
            near = exponential_series(order, x, 1.0, SERIES_LIMIT, at_limit, 0)
            value = math.exp(x) * (near + at_limit * math.exp(-SERIES_LIMIT) * memo[1])
        values[seed] = value
        for m in range(seed - 1, 0, -1):
            inverse = 1 / (m + offset)
            values[m] = values[m + 1] * (x * inverse) - inverse
        inverse = 1 / x
        for m in range(seed, split - 1):
            values[m + 1] = values[m] * ((m + offset) * inverse) + inverse
