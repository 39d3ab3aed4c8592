"""Slow and obvious versions of the flux-PDF arithmetic, in high precision."""

import mpmath as mp

mp.mp.dps = 60


def segments(amplitude, breaks, slopes):
    """(low, high, slope, c) with dN/dS = c S^-slope."""
    edges, factor = [mp.inf, *map(mp.mpf, breaks), mp.mpf(0)], None
    for index, slope in enumerate(map(mp.mpf, slopes)):
        if index == 0:
            factor = amplitude * edges[1] ** slope
        else:
            factor *= edges[index] ** (slope - mp.mpf(slopes[index - 1]))
        yield edges[index + 1], edges[index], slope, factor


def gamma_between(order, low, high):
    if order > 0 and high < order:  # lower integrals, which do not cancel here
        return mp.gammainc(order, 0, high) - mp.gammainc(order, 0, low)
    with mp.workdps(200):
        above_low = mp.gammainc(order, low) if low else mp.gamma(order)
        return above_low - (0 if high == mp.inf else mp.gammainc(order, high))


def x_m(m, amplitude, breaks, slopes, f=(1.0,), weight=(1.0,)):
    return mp.fsum(
        w * c * share ** (slope - 1) * gamma_between(m + 1 - slope, share * low, share * high)
        for share, w in zip(map(mp.mpf, f), weight, strict=True)
        for low, high, slope, c in segments(amplitude, breaks, slopes)
    ) / mp.factorial(m)


def sum_of_x_m(amplitude, breaks, slopes, f=(1.0,), weight=(1.0,)):
    """dN/dS (1 - e^-fS) by parts. The pole at a slope of 1 cancels, so the slope is nudged."""
    total = 0
    slopes = [mp.mpf(slope) + mp.mpf("1e-25") for slope in slopes]
    for share, w in zip(map(mp.mpf, f), weight, strict=True):
        for low, high, slope, c in segments(amplitude, breaks, slopes):
            a, b = share * low, share * high
            ends = [s ** (1 - slope) * -mp.expm1(-s) if 0 < s < mp.inf else 0 for s in (a, b)]
            inner = gamma_between(2 - slope, a, b)
            total += w * c * share ** (slope - 1) * (ends[1] - ends[0] - inner) / (1 - slope)
    return total


def log_p(mean, x, total):
    """ln p_k for k below len(x), where x[m] is x_m."""
    weighted = [m * (x[m] + (mean if m == 1 else 0)) for m in range(len(x))]
    p = [mp.mpf(1)]
    for k in range(1, len(x)):
        p.append(mp.fdot(weighted[1 : k + 1], p[::-1]) / k)
    return [float(mp.log(value) - mean - total) for value in p]
