"""The recurrence over many pixels: sorted by count, and LANES at a time."""

import math

import numpy as np

from skycounts.core.arrays import Floats, Ints
from skycounts.core.kernels import kernel
from skycounts.core.simd import LANES, load, splat, store
from skycounts.fluxpdf.kernels.recurrence import PADDING, TRUSTED, recur


@kernel
def pixel_probabilities(
    norms: Floats,
    table: Floats,
    templates: Floats,
    weights: Floats,
    counts: Ints,
    group: Ints,
    ratio: Floats,
    offset: Floats,
    by_mean: Floats,
    by_table: Floats,
) -> None:
    """Find p = ratio exp(offset) for each pixel; the ratio is NaN where it cannot be trusted.

    Parameters
    ----------
    norms, templates
        Shapes (templates,) and (blocks, templates, LANES): the smooth emission.
    table, weights
        Shapes (populations, groups, m, LANES) and (blocks, populations, nodes, LANES): x_m at
        each node, with their sum at m = 0, and what each pixel takes of each node.
    counts, group
        Shapes (blocks, LANES), rising within a block, and (blocks,).
    by_mean, by_table
        Unless empty, these receive the derivatives of ln L by each pixel's smooth mean and by
        each entry of `table`.
    """
    populations, nodes = weights.shape[1:3]
    size = table.shape[2]
    weighted, q = np.zeros((size + PADDING, LANES)), np.empty((size + PADDING, LANES))
    log_scale, share = np.empty(LANES), np.zeros(LANES)
    for block in range(len(counts)):
        highest, own = counts[block, LANES - 1], np.uint64(group[block])
        mean = splat(0.0)
        for template in range(len(norms)):
            mean += splat(norms[template]) * load(templates, block * len(norms) + template)
        total = mean
        for first in range(0, highest + 1, 4):
            m = np.uint64(first)
            a = b = c = d = splat(0.0)
            for population in range(populations):
                for node in range(nodes):
                    weight = load(weights, (block * populations + population) * nodes + node)
                    a += weight * splat(table[population, own, m, node])
                    b += weight * splat(table[population, own, m + np.uint64(1), node])
                    c += weight * splat(table[population, own, m + np.uint64(2), node])
                    d += weight * splat(table[population, own, m + np.uint64(3), node])
            if first == 0:
                total += a
                b += mean
            store(weighted, first, a * splat(first))
            store(weighted, first + 1, b * splat(first + 1))
            store(weighted, first + 2, c * splat(first + 2))
            store(weighted, first + 3, d * splat(first + 3))
        recur(weighted, q, highest, log_scale)
        store(offset, block, load(log_scale, 0) + splat(-1.0) * total)
        for lane in range(LANES):
            value = q[np.uint64(counts[block, lane]), lane]
            trusted = TRUSTED < value < math.inf and log_scale[lane] < math.inf
            ratio[block, lane] = value if trusted else math.nan
        if not len(by_mean):
            continue
        # d ln p_k / d x_m = p_(k-m) / p_k - 1. The -1 belongs to the sum at m = 0.
        for lane in range(LANES):
            k, inverse = counts[block, lane], 1 / ratio[block, lane]
            if math.isnan(inverse):
                continue
            by_mean[block, lane] = (q[k - 1, lane] * inverse if k else 0.0) - 1
            for population in range(populations):
                for node in range(nodes):
                    share[node] = weights[block, population, node, lane]
                weight, target = load(share, 0), by_table[population, own]
                for j in range(k + 1):
                    change = q[k - j, lane] * inverse if j else -1.0
                    store(target, j, load(target, j) + weight * splat(change))
