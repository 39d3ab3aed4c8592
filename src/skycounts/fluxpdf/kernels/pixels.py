"""The recurrence over many pixels: sorted by count, and LANES at a time."""

import math

import numpy as np

from skycounts.core.arrays import Floats, Ints
from skycounts.core.kernels import kernel
from skycounts.core.simd import LANES, load, splat, store
from skycounts.fluxpdf.kernels.recurrence import PADDING, TRUSTED, recur


@kernel
def pixel_probabilities(
    means: Floats,
    scatter_shape: float,
    scatter: Floats,
    table: Floats,
    weights: Floats,
    counts: Ints,
    group: Ints,
    ratio: Floats,
    offset: Floats,
    earlier: Floats,
    by_table: Floats,
) -> None:
    """Find p = ratio exp(offset) for each pixel; the ratio is NaN where it cannot be trusted.

    Parameters
    ----------
    means
        Of the smooth emission, shape (blocks, LANES).
    scatter_shape, scatter
        Unless r = `scatter_shape` is 0, a negative binomial with b = `scatter` adds r b^m to
        m x_m. The caller adds r ln(1 - b) to the offset.
    table, weights
        Shapes (populations, groups, m, LANES) and (blocks, populations, nodes, LANES): x_m at
        each node, with their sum at m = 0, and what each pixel takes of each node.
    counts, group
        Shapes (blocks, LANES), rising within a block, and (blocks,).
    earlier
        Unless empty, receives p_(k-1) / p_k and p_(k-2) / p_k, shape (2, blocks, LANES).
    by_table
        Unless empty, receives the derivatives of ln L by each entry of `table`.
    """
    populations, nodes = weights.shape[1:3]
    size = table.shape[2]
    weighted, q = np.zeros((size + PADDING, LANES)), np.empty((size + PADDING, LANES))
    log_scale, share = np.empty(LANES), np.zeros(LANES)
    for block in range(len(counts)):
        highest, row = counts[block, LANES - 1], np.uint64(group[block])
        total = mean = load(means, block)
        for first in range(0, highest + 1, 4):
            m = np.uint64(first)
            a = b = c = d = splat(0.0)
            for population in range(populations):
                for node in range(nodes):
                    weight = load(weights, (block * populations + population) * nodes + node)
                    a += weight * splat(table[population, row, m, node])
                    b += weight * splat(table[population, row, m + np.uint64(1), node])
                    c += weight * splat(table[population, row, m + np.uint64(2), node])
                    d += weight * splat(table[population, row, m + np.uint64(3), node])
            if first == 0:
                total += a
                b += mean
            store(weighted, first, a * splat(first))
            store(weighted, first + 1, b * splat(first + 1))
            store(weighted, first + 2, c * splat(first + 2))
            store(weighted, first + 3, d * splat(first + 3))
        if scatter_shape:
            term, base = splat(scatter_shape), load(scatter, block)
            for j in range(1, highest + 1):
                term = term * base
                store(weighted, j, load(weighted, j) + term)
        recur(weighted, q, highest, log_scale)
        store(offset, block, load(log_scale, 0) + splat(-1.0) * total)
        for lane in range(LANES):
            value = q[np.uint64(counts[block, lane]), lane]
            trusted = TRUSTED < value < math.inf and log_scale[lane] < math.inf
            ratio[block, lane] = value if trusted else math.nan
        for lane in range(LANES if len(earlier) else 0):
            k, inverse = counts[block, lane], 1 / ratio[block, lane]
            earlier[0, block, lane] = q[np.uint64(k - 1), lane] * inverse if k > 0 else 0.0
            earlier[1, block, lane] = q[np.uint64(k - 2), lane] * inverse if k > 1 else 0.0
        if not len(by_table):
            continue
        # d ln p_k / d x_m = p_(k-m) / p_k - 1. The -1 belongs to the sum at m = 0.
        for lane in range(LANES):
            k, inverse = counts[block, lane], 1 / ratio[block, lane]
            if math.isnan(inverse):
                continue
            for population in range(populations):
                for node in range(nodes):
                    share[node] = weights[block, population, node, lane]
                weight, target = load(share, 0), by_table[population, row]
                for j in range(k + 1):
                    change = q[k - j, lane] * inverse if j else -1.0
                    store(target, j, load(target, j) + weight * splat(change))
