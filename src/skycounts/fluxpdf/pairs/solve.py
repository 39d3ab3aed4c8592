"""From the sums over pairs to each population's sum of S^2, with its error and p-value."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaincc, ndtr

from skycounts.core.arrays import Floats
from skycounts.fluxpdf.pairs.sums import PairSums, Sums
from skycounts.fluxpdf.pairs.tiles import block_sums

# How far diffuse structure may stray from the assumed spectrum, in parts of its amplitude:
_STEEP_ERROR = 0.7  # towards the steep one,
_BAND_ERROR = 0.15  # and from band to band.
_RIVAL = 0.05  # the share of a block's sources from which other populations count in full
_BETWEEN_BLOCKS = 1.2  # the variance of a sum of blocks, over the sum of their variances


class Solution(NamedTuple):
    """Arrays have one value for each population."""

    values: Floats
    covariance: Floats
    null_errors: Floats  # what the error would be without that population's own sources
    p_values: Floats
    p_value_of_any: float  # of all populations together
    clouds: Floats  # the amplitude of diffuse structure in its window
    cloud_errors: Floats
    cloud_leaks: Floats  # what that structure would have added to the value
    deviations: Floats  # (populations, blocks), whose squares sum to the variance
    by_label: Floats  # (labels, populations): from the pairs with a photon of that label
    deviations_by_label: Floats


def _stray(shallow: Floats, steep: Floats) -> Floats:
    """The covariance between bands of what clouds of amplitude 1 may add to `shallow`."""
    change = _STEEP_ERROR * (steep * shallow[1] / steep[1] - shallow)
    return np.asarray(np.outer(change, change) + np.diag(_BAND_ERROR * shallow) ** 2)


def _least_squares(columns: Floats, covariance: Floats) -> Floats:
    """The combinations of the bands that give each column's amplitude."""
    scale = np.sqrt(covariance.diagonal())
    weighted = np.linalg.solve(covariance / scale / scale[:, None], (columns / scale).T).T / scale
    return np.asarray(np.linalg.solve(weighted @ columns.T, weighted))


def solve(design: PairSums, sums: Sums, allow_clouds: bool, unresolved: Floats) -> Solution:
    """In each window, combine the bands so that clouds cancel. Then unmix the populations.

    `unresolved` is a doubt about each value that comes and goes with the clouds.
    """
    levels, n = sums.levels, len(design.windows)
    poisson = np.tensordot(levels**2, design.covariance, 1)
    own = np.maximum(np.tensordot(levels, design.own, 1), 1e-300)
    shape_by_tile, points = design.clouds[:, :, 0], design.points.sum(axis=0)
    shapes, steep = shape_by_tile.sum(axis=0), design.clouds[:, :, 1].sum(axis=(0, 2))
    totals = sums.blocks.sum(axis=(3, 4))  # (windows, labels, bands)

    n_labels, n_bands = totals.shape[1:]
    combined = np.zeros((1 + n_labels, 2, n, n_bands))  # for all labels, then for each
    (clouds, cloud_errors, certain), strays = np.zeros((3, n)), np.zeros((n, n_bands, n_bands))
    for w in range(n):
        columns = np.stack([points[w, w], shapes[w]], axis=1)[:, : 1 + allow_clouds]
        shape, covariance = shapes[w].sum(axis=0), poisson[w, :, w]
        stray = _stray(shape, steep[w])
        for _ in range(4 if allow_clouds else 0):
            gauge = _least_squares(columns.sum(axis=0), covariance)[1]
            clouds[w] = gauge @ totals[w].sum(axis=0)
            cloud_errors[w] = np.sqrt(gauge @ covariance @ gauge)
            # Only the part of the clouds that stands clear of its own error adds to the errors.
            certain[w] = max(clouds[w] - cloud_errors[w], 0)
            gain, strays[w] = 1 + certain[w] * shape / own[w], certain[w] ** 2 * stray
            covariance = poisson[w, :, w] * np.outer(gain, gain) + strays[w]
        for row, chosen in enumerate([columns.sum(axis=0), *columns]):
            if chosen[0].any():
                combined[row, : len(chosen), w] = _least_squares(chosen, covariance)
    bands = combined[0, 0]
    unmix = np.linalg.inv(np.einsum("wb,wplb->wp", bands, points))
    values = unmix @ np.einsum("wb,wlb->w", bands, totals)

    def gaussian(sources: Floats) -> Floats:
        """The covariance, if these sources and the clouds were Gaussian fields."""
        power = np.einsum("twplb,p->twb", design.points, np.maximum(sources, 0))
        power += shape_by_tile.sum(axis=2) * certain[:, None]
        weights = bands * (levels[:, None, None] + power / np.maximum(design.own, 1e-300))
        between = np.einsum("twa,twavb,tvb->wv", weights, design.covariance, weights)
        errors = np.sqrt(np.einsum("wa,wab,wb->w", bands, strays, bands))
        # Windows share their clouds as far as they share their noise.
        errors /= np.sqrt(between.diagonal())
        scatter = unmix @ (between * (1 + np.outer(errors, errors))) @ unmix.T
        return np.asarray(scatter + allow_clouds * np.outer(unresolved, unresolved))

    # Bright sources scatter more than a Gaussian field. The blocks show by how much.
    source_shares = _shares(design.windows[:, None] ** 2 * design.sources)
    cloud_shares = _shares((design.windows * design.noise) ** 2)

    def in_blocks(row: int, labels: slice) -> tuple[Floats, Floats]:
        """One combination's values, and how far each block lies from what they make it expect."""
        chosen, observed = combined[row, 0], sums.blocks[:, labels].sum(axis=1)
        response = np.einsum("wb,twplb->wpt", chosen, design.points[:, :, :, labels])
        inverse = np.linalg.pinv(response.sum(axis=2))
        blocks = np.einsum("wb,wbtk->wtk", chosen, observed)
        found = inverse @ blocks.sum(axis=(1, 2))
        blocks -= np.einsum("p,wpt,wptk->wtk", found, response, source_shares)
        blocks -= np.einsum(
            "w,wb,twlb,wtk->wtk", clouds, chosen, shape_by_tile[:, :, labels], cloud_shares
        )
        return found, np.sqrt(_BETWEEN_BLOCKS) * inverse @ blocks.reshape(n, -1)

    deviations = in_blocks(0, slice(None))[1]
    covariance = gaussian(values)
    stretch = np.sqrt(np.maximum(np.sum(deviations**2, axis=1) / covariance.diagonal(), 1))
    # One bright source may belong to any population that reaches its place. So the scatter that it
    # adds stays in each one's null hypothesis, except where that population is alone.
    local = block_sums(design.sources).reshape(n, -1)
    rivals = (local.sum(axis=0) - local) / np.maximum(local.sum(axis=0), 1e-300)
    squares = deviations**2 + 1e-300
    others = np.average(np.minimum(rivals / _RIVAL, 1), axis=1, weights=squares)
    null = np.array([gaussian(values * (np.arange(n) != p))[p, p] for p in range(n)])
    null += others * (stretch**2 - 1) * covariance.diagonal()

    lattice = design.lattices[np.bincount(design.tiles.shape_of).argmax()]
    noise = design.noise * levels[:, None, None]
    third = [lattice.third_cumulant(bands[w], design.windows[w], noise) for w in range(n)]
    variance = np.einsum("wa,wawb,wb->w", bands, poisson, bands)
    skewness = np.array(third) / np.maximum(variance, 1e-300) ** 1.5
    mix = np.linalg.inv(unmix)
    alone = mix @ values / np.sqrt(np.diagonal(mix @ gaussian(0 * values) @ mix.T))
    blind = np.array(
        [_least_squares(points[w, w].sum(axis=0)[None], poisson[w, :, w])[0] for w in range(n)]
    )
    by_label = [in_blocks(1 + label, slice(label, label + 1)) for label in range(n_labels)]
    return Solution(
        values,
        covariance * np.outer(stretch, stretch),
        np.sqrt(null),
        upper_tail(values / np.sqrt(null), skewness),
        min(n * float(upper_tail(alone, skewness).min()), 1),
        clouds,
        cloud_errors,
        clouds * np.einsum("wb,wlb->w", blind, shapes),
        deviations,
        *(np.array(parts) for parts in zip(*by_label, strict=True)),
    )


def _shares(weights: Floats) -> Floats:
    """Of each block in its tile."""
    blocks = block_sums(weights)
    return np.asarray(blocks / np.maximum(blocks.sum(axis=-1, keepdims=True), 1e-300))


def upper_tail(sigmas: Floats, skewness: Floats) -> Floats:
    """The chance of at least `sigmas`, for a gamma distribution of this skewness."""
    shape = 4 / np.maximum(skewness, 1e-3) ** 2
    tail = gammaincc(shape, np.maximum(shape + sigmas * np.sqrt(shape), 0))
    return np.asarray(np.where(skewness > 1e-3, tail, ndtr(-sigmas)))
