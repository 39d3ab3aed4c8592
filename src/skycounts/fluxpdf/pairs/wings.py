"""The pixels into which bright sources shine from behind a mask, or from outside the region."""

from collections.abc import Sequence

import numpy as np

from skycounts.core.arrays import Bools, Floats, Ints
from skycounts.fluxpdf.pairs.channels import Channel
from skycounts.fluxpdf.pairs.counts import Counts
from skycounts.fluxpdf.pairs.filters import Filters
from skycounts.sky.maps.healpix import HealpixGrid

_SIGNIFICANT = 5.0  # sigma, of a peak that counts as a source
_HARMLESS = 0.25  # sigma, of its light in a pixel that is kept
_CONTAINMENT = 0.9999
_MOST_REACH = 5.0  # deg


def in_wings(
    grid: HealpixGrid,
    pixels: Ints,
    everywhere: Counts,
    channels: Sequence[Channel],
    means: Floats,
    filters: Filters,
) -> Bools:
    """Which of `pixels` get more than a little light from a peak of the counts outside them.

    The peaks are found in the counts themselves, so any mask will do and no catalogue is needed.
    `means` are the smooth counts, shape (channels, pixels).
    """
    from scipy.spatial import KDTree

    size, touched = grid.pixel_size, np.zeros(len(pixels), bool)
    importance, weights = filters.importance, filters.importance / filters.background
    noise = np.sqrt(weights**2 @ means)
    # Nothing with fewer counts than this can be a peak, which spares most of the search.
    bright = weights @ everywhere.values > np.min(weights @ means + _SIGNIFICANT * noise)
    bright &= ~np.isin(everywhere.pixels, pixels)
    outside, counts = everywhere.pixels[bright], everywhere.values[:, bright]
    if not len(outside):
        return touched
    radii = [channel.psf.containment_radius(_CONTAINMENT) for channel in channels]
    reach = min(float(importance @ radii), _MOST_REACH) + 2 * size
    centers, places = grid.vectors(pixels).T, grid.vectors(outside).T
    region = KDTree(centers, compact_nodes=False, balanced_tree=False)
    distance, nearest = region.query(places, distance_upper_bound=grid.chord(reach))
    near = np.isfinite(distance)
    outside, places, nearest = outside[near], places[near], nearest[near]
    excess = counts[:, near] - means[:, nearest]
    strong = np.flatnonzero(weights @ excess > _SIGNIFICANT * noise[nearest])
    if not len(strong):
        return touched

    around = grid.pixels_at(
        grid.displaced(places[strong].T[..., None], np.array(size), np.arange(12) / 12)
    )
    neighbours = weights @ everywhere.at(around.ravel())
    peaks = strong[
        weights @ counts[:, near][:, strong] >= neighbours.reshape(around.shape).max(axis=1)
    ]
    close = KDTree(places[peaks]).sparse_distance_matrix(
        region, grid.chord(reach), output_type="ndarray"
    )
    # A source may lie anywhere in its pixel, so it is taken to be off its centre, and nearer.
    angle = np.degrees(close["v"])
    inner, outer = np.maximum(angle - 0.7 * size, 0), angle + 0.3 * size
    harm, floored = np.zeros(len(pixels)), np.maximum(means, 0.01 * filters.background[:, None])
    for channel, weight, peak, mean in zip(
        channels, importance, excess[:, peaks], floored, strict=True
    ):
        photons = np.maximum(peak, 0) / (1 - channel.psf.outside(size / 2.2))
        share = (channel.psf.outside(inner) - channel.psf.outside(outer)) * size**2
        light = photons[close["i"]] * share / (np.pi * (outer**2 - inner**2))
        harm += weight * np.bincount(close["j"], light, len(pixels)) ** 2 / mean
    return harm > _HARMLESS**2
