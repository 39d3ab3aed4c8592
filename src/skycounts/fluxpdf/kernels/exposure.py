"""x_m at every pixel's own exposure, from a few evaluations.

Less exposure thins each source's photons binomially, so x_m at a high exposure gives x_m at any
lower one exactly. That is done for a few nodes, and pixels interpolate between nodes in ln
exposure. x_m changes no faster than exposure^(slope - 1), which bounds the error.
"""

import math
from dataclasses import dataclass

import numpy as np

from skycounts.core.arrays import Floats, Ints
from skycounts.core.kernels import kernel
from skycounts.core.simd import LANES, load, splat, store

_BAND = math.log(1.5)  # the widest range of exposures that is thinned from one evaluation
_SWING = 2.0  # the range of ln x_m that LANES nodes interpolate to better than 1e-6
_ERROR = 2e-7  # a narrower range takes as few nodes as keep to this
_FEW_VALUES = 64  # so few distinct exposures are all made nodes


@dataclass(frozen=True, eq=False)
class ExposureNodes:
    """Pixels in groups of like exposure. Each group has LANES nodes, of which `used` count."""

    tops: Floats  # the highest exposure of each band
    band: Ints  # of each group
    thinning: Floats  # (groups, LANES): each node's exposure over its band's top
    group: Ints  # of each pixel
    weights: Floats  # (pixels, used): Lagrange weights of the nodes of the pixel's group

    @classmethod
    def covering(cls, exposure: Floats, steepest: float) -> "ExposureNodes":
        """Nodes for slopes up to `steepest` away from 1."""
        logs = np.log(exposure)
        span = np.ptp(logs) + 1e-12
        n_bands = math.ceil(span / _BAND)
        per_band = math.ceil(span / n_bands * max(steepest, 4) / _SWING)
        cell = ((logs - logs.min()) / span * n_bands * per_band).astype(int)
        band = np.unique(cell // per_band, return_inverse=True)[1]
        values, rank = np.unique(logs, return_inverse=True)
        key = band * _FEW_VALUES + rank // LANES if len(values) <= _FEW_VALUES else cell
        _, first, group = np.unique(key, return_index=True, return_inverse=True)
        tops = np.array([exposure[band == index].max() for index in range(band.max() + 1)])

        thinning, weights = np.ones((len(first), LANES)), np.zeros((len(logs), LANES))
        used = 1
        for index in range(len(first)):
            inside = group == index
            nodes = np.unique(logs[inside])
            if len(nodes) > LANES:
                swing = np.ptp(nodes) * max(steepest, 4)
                enough = (
                    n for n in range(2, LANES) if 2 * (swing / 4) ** n < _ERROR * math.factorial(n)
                )
                chebyshev = np.polynomial.chebyshev.chebpts1(next(enough, LANES))
                nodes = nodes[0] + (nodes[-1] - nodes[0]) * (chebyshev + 1) / 2
            used = max(used, len(nodes))
            thinning[index, : len(nodes)] = np.minimum(np.exp(nodes) / tops[band[first[index]]], 1)
            for lane, node in enumerate(nodes):
                others = np.delete(nodes, lane)
                weights[inside, lane] = np.prod((logs[inside, None] - others) / (node - others), 1)
        return cls(tops, band[first], thinning, group, weights[:, :used])


@kernel
def thinning_reach(m: int, kept: float, rising: float) -> int:
    """How far above m the x_j lie that matter when the share `kept` of photons is kept.

    `rising` is the steepest power with which x_j may rise.
    """
    if kept > 1 - 1e-14:
        return 0
    mean = (m + 1 + rising) * (1 - kept) / kept
    return int(mean + 8 * math.sqrt(mean / kept) + 6 - 24 / math.log(1 - kept))


@kernel
def thin(
    log_x: Floats,
    total: Floats,
    band: Ints,
    thinning: Floats,
    highest: Ints,
    rising: float,
    table: Floats,
) -> None:
    """Fill table[row, group, m, node] with x_m up to highest[group], and at m = 0 with their sum.

    `log_x[row, band]` and `total[row, band]` are for the top exposure of each band.
    """
    x, inverse = np.empty_like(log_x[0]), np.empty(log_x.shape[2])
    for j in range(len(inverse)):
        inverse[j] = 1 / (j + 1)
    for row in range(len(log_x)):
        for index in range(len(x)):
            for j in range(x.shape[1]):
                x[index, j] = math.exp(log_x[row, index, j])
        for group in range(len(band)):
            source, target = x[band[group]], table[row, group]
            least = 1.0
            for lane in range(LANES):
                least = min(least, thinning[group, lane])
            kept, power = load(thinning, group), splat(1.0)
            lost = splat(1.0) + splat(-1.0) * kept
            for m in range(highest[group] + 1):
                # kept^m times the sum over i of C(m + i, i) lost^i x_(m+i), by Horner's rule
                reach = thinning_reach(m, least, rising)
                nested = splat(source[m + reach])
                for i in range(reach - 1, -1, -1):
                    step = (m + i + 1) * inverse[np.uint64(i)]
                    nested = splat(source[np.uint64(m + i)]) + nested * (lost * splat(step))
                if m == 0:
                    nested = splat(total[row, band[group]]) + splat(-1.0) * nested
                store(target, m, nested * power)
                power = power * kept
