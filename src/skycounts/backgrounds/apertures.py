"""Count the photons in many apertures at once, exactly, anywhere on the sphere.

The aperture centres are halved again and again. For each group of centres, a photon is inside
all of the apertures, inside none, or undecided, and only the undecided ones are handed on to the
halves. The few that remain for a small group are tested against its centres in SIMD lanes.
"""

import numpy as np
from numpy.typing import NDArray

from skycounts.core.arrays import Floats, Ints
from skycounts.core.kernels import kernel
from skycounts.core.parallel.threads import pieces, thread_map
from skycounts.core.units import QuantityLike, scalar_in
from skycounts.sky.sphere import PositionLike, directions_of

Counts = NDArray[np.int32]

_PIECE = 2**17  # centres for one thread's turn: they stay in its cache
_LEAF = 192
_MAX_DEPTH = 48
_SLACK = 1e-12  # far above the rounding of a chord, so that near cases get the exact test


def as_centers(centers: PositionLike) -> Floats:
    """One position or many, as ICRS unit vectors of shape (3, n)."""
    return directions_of(centers).reshape(3, -1)


def count_in_apertures(
    directions: PositionLike, bins: Ints, n_bins: int, centers: PositionLike, radius: QuantityLike
) -> Counts:
    """Count the photons of each energy bin in circular apertures, exactly.

    Parameters
    ----------
    directions, centers
        Of the photons and of the apertures: a `SkyCoord`, or ICRS unit vectors of shape (3, n).
    bins
        The bin of each photon, from 0 to `n_bins` - 1.
    n_bins
        The number of bins.
    radius
        Of the apertures. A plain number is in deg.

    Returns
    -------
    numpy.ndarray
        Shape (centres, bins).

    Examples
    --------
    >>> from astropy.coordinates import SkyCoord
    >>> photons = SkyCoord([10.0, 10.2, 12.0], [0, 0, 0], unit="deg")
    >>> count_in_apertures(photons, np.array([0, 1, 1]), 2, photons[0], "30 arcmin").tolist()
    [[1, 1]]
    """
    order = np.argsort(bins.astype(np.min_scalar_type(n_bins)), kind="stable")  # a radix sort
    photons, centers = np.ascontiguousarray(as_centers(directions)[:, order].T), as_centers(centers)
    labels = bins[order].astype(np.int32)
    chord = 2 * np.sin(np.radians(scalar_in("deg", radius)) / 2)
    counts = np.empty((centers.shape[1], n_bins), dtype=np.int32)

    def count(rows: slice) -> None:
        points = np.empty((2, 4, rows.stop - rows.start))
        points[0, :3] = centers[:, rows]
        points[0, 3] = np.arange(points.shape[2])
        _count(photons, labels, points, chord, counts[rows])

    thread_map(count, pieces(len(counts), _PIECE))
    return counts


@kernel
def _count(photons: Floats, labels: Counts, points: Floats, chord: float, counts: Counts) -> None:
    """Walk the tree of groups depth first. `points[depth % 2]` holds x, y, z and row number."""
    n_photons, n_bins = len(photons), counts.shape[1]
    # For each depth: the photons still undecided, and the counts of those surely inside.
    undecided = np.empty((_MAX_DEPTH + 2, n_photons), np.int32)
    n_undecided = np.empty(_MAX_DEPTH + 2, np.int64)
    certain = np.zeros((_MAX_DEPTH + 2, n_bins), np.int32)
    for photon in range(n_photons):
        undecided[0, photon] = photon
    n_undecided[0] = n_photons
    tally = np.empty((n_bins, _LEAF), np.int64)
    low, high = np.empty(3), np.empty(3)
    groups = [(0, points.shape[2], 0)]
    while groups:
        start, stop, depth = groups.pop()
        group = points[depth % 2]
        for axis in range(3):
            low[axis], high[axis] = _extremes(group[axis, start:stop])
        x, y, z = (low[0] + high[0]) / 2, (low[1] + high[1]) / 2, (low[2] + high[2]) / 2
        spread = _farthest(group, start, stop, x, y, z) + _SLACK
        inner, outer = max(chord - spread, 0.0) ** 2, (chord + spread) ** 2
        kept, sure = undecided[depth + 1], certain[depth + 1]
        for label in range(n_bins):
            sure[label] = certain[depth, label]
        n_kept = 0
        for photon in undecided[depth, : n_undecided[depth]]:
            distance = _squared(photons[photon, 0] - x, photons[photon, 1] - y,
                                photons[photon, 2] - z)  # fmt: skip
            if distance < inner:
                sure[labels[photon]] += 1
            kept[n_kept] = photon
            n_kept += (distance >= inner) & (distance <= outer)
        n_undecided[depth + 1] = n_kept

        if stop - start > _LEAF and n_kept > 8 and depth < _MAX_DEPTH:
            axis = 0
            for other in range(1, 3):
                if high[other] - low[other] > high[axis] - low[axis]:
                    axis = other
            halves = points[(depth + 1) % 2]
            middle = _split(group, halves, start, stop, axis, (low[axis] + high[axis]) / 2)
            if start < middle < stop:
                groups.append((middle, stop, depth + 1))
                groups.append((start, middle, depth + 1))
                continue
        for first in range(start, stop, _LEAF):
            last = min(first + _LEAF, stop)
            _tally(photons, labels, kept[:n_kept], group, first, last, chord**2, tally)
            for point in range(first, last):
                row = counts[int(group[3, point])]
                for label in range(n_bins):
                    row[label] = sure[label] + tally[label, point - first]


@kernel
def _squared(x: float, y: float, z: float) -> float:
    return x * x + y * y + z * z


@kernel
def _extremes(values: Floats) -> tuple[float, float]:
    # In fixed point, because integer minima vectorise. The box only has to be roughly right.
    low, high = 2**62, -(2**62)
    for index in range(len(values)):
        fixed = int(values[index] * 2.0**60)
        low, high = min(low, fixed), max(high, fixed)
    return low / 2.0**60, high / 2.0**60


@kernel
def _farthest(group: Floats, start: int, stop: int, x: float, y: float, z: float) -> float:
    """An upper bound on the distance from (x, y, z) to the points of a group."""
    xs, ys, zs = group[0, start:stop], group[1, start:stop], group[2, start:stop]
    largest = 0
    for index in range(len(xs)):
        squared = _squared(xs[index] - x, ys[index] - y, zs[index] - z)
        largest = max(largest, int(squared * 2.0**58))
    return float(np.sqrt((largest + 1) / 2.0**58))


@kernel
def _split(group: Floats, halves: Floats, start: int, stop: int, axis: int, cut: float) -> int:
    """Copy a group into `halves`, those below `cut` first. Returns where the others start."""
    left, right = start, stop - 1
    for point in range(start, stop):
        below = group[axis, point] < cut
        place = np.uint64(left if below else right)
        for row in range(4):
            halves[row, place] = group[row, np.uint64(point)]
        left += below
        right -= not below
    return left


@kernel
def _tally(
    photons: Floats,
    labels: Counts,
    candidates: Counts,
    group: Floats,
    start: int,
    stop: int,
    limit: float,
    tally: Ints,
) -> None:
    """Test each candidate photon against each point of a leaf."""
    xs, ys, zs = group[0, start:stop], group[1, start:stop], group[2, start:stop]
    tally[:] = 0
    for photon in candidates:
        x, y, z = photons[photon, 0], photons[photon, 1], photons[photon, 2]
        label = labels[photon]
        for point in range(len(xs)):
            tally[label, point] += _squared(xs[point] - x, ys[point] - y, zs[point] - z) <= limit
