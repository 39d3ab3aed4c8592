"""Sum a pointing history into a livetime cube, as gtltcube does.

Rows are sorted into groups of nearly the same axis and zenith. For most pixels a whole group then
falls in one bin, or is cut; where an edge runs through the group, its rows are tested one by one.
The result is that of testing every row against every pixel.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from skycounts.core.arrays import Floats, Ints
from skycounts.core.errors import InputError
from skycounts.core.kernels import kernel
from skycounts.core.parallel.threads import pieces, thread_map
from skycounts.core.progress import progress
from skycounts.core.units import QuantityLike, degrees
from skycounts.lat.pointing.livetime import Livetime
from skycounts.lat.pointing.spacecraft import Pointings, Spacecraft
from skycounts.sky.intervals import Intervals
from skycounts.sky.maps.healpix import HealpixGrid
from skycounts.sky.sphere import Cone

MAX_NSIDE = 256
MAX_BINS = 200
# gtltcube's binsz = 1 and dcostheta = 0.025
USUAL_GRID: HealpixGrid = HealpixGrid(64, "icrs")
USUAL_BINS = 40

_ROWS_AT_ONCE = 2**16
_TILE = 128  # neighbouring pixels, whose sums stay in the cache
_LANES = 16  # groups are padded to a multiple of this, so that their loops are all SIMD
_ZENITH_CELL = 15.0  # deg
_ROUNDING = 1e-7  # rad, added to each group's radius
# Seconds are rounded to this. Sums of them are then exact, in any order.
_TICK = 2.0**-22


def compute_livetime(
    spacecraft: Spacecraft,
    times: Intervals,
    *,
    max_zenith: QuantityLike = 90,
    cones: Sequence[Cone] | None = None,
    nside: int = USUAL_GRID.nside,
    n_bins: int = USUAL_BINS,
) -> Livetime:
    """The livetime cube for the good times `times`.

    Parameters
    ----------
    max_zenith
        The photons' zenith cut; 180 for none.
    cones
        Compute only the pixels that touch these cones. Default: the whole sky.
    nside, n_bins
        The defaults are gtltcube's binsz = 1 and dcostheta = 0.025.
    """
    grid, zenith = HealpixGrid(nside, "icrs"), degrees(max_zenith)
    if nside > MAX_NSIDE or not 1 <= n_bins <= MAX_BINS or not 0 < zenith <= 180:
        raise InputError(
            f"a livetime cube needs nside <= {MAX_NSIDE}, 1 to {MAX_BINS} bins, "
            "and a zenith cut above 0 and up to 180 deg."
        )
    spacecraft.require_cover(times)
    return sum_cube(spacecraft.pointings(times), times, zenith, cones, grid, n_bins)


def sum_cube(
    pointings: Pointings,
    times: Intervals,
    max_zenith: float,
    cones: Sequence[Cone] | None,
    grid: HealpixGrid = USUAL_GRID,
    n_bins: int = USUAL_BINS,
) -> Livetime:
    pixels = pixels_touching(grid, cones)
    seconds = np.full((2, grid.size, n_bins), np.nan)
    with progress("Summing livetime", len(pointings.seconds)) as advance:
        sums = sum_pointings(pointings, grid.vectors(pixels), max_zenith, n_bins, advance)
    seconds[:, pixels] = np.moveaxis(sums, 2, 0)
    return Livetime(grid, seconds, times, max_zenith)


def sum_periods(
    pointings: Pointings, periods: Ints, directions: Floats, max_zenith: float
) -> NDArray[np.float32]:
    """As `Livetime.seconds` for some of the rows' `periods`: shape (periods, 2, n, bins)."""
    assert pointings.periods is not None
    order = np.argsort(pointings.periods, kind="stable")
    firsts = np.r_[0, np.cumsum(np.bincount(pointings.periods, minlength=periods.max() + 1))]
    seconds = np.zeros((len(periods), 2, directions.shape[1], USUAL_BINS), np.float32)

    def fill(index: int) -> None:
        rows = order[firsts[periods[index]] : firsts[periods[index] + 1]]
        chosen = Pointings(pointings.angles.take(rows, 0), pointings.seconds.take(rows, 0))
        seconds[index] = np.moveaxis(
            sum_pointings(chosen, directions, max_zenith, USUAL_BINS), 2, 0
        )

    with progress("Summing the livetime of each time bin", len(periods)) as advance:
        for batch in pieces(len(periods), 32):
            advance(len(thread_map(fill, range(batch.start, batch.stop))))
    return seconds


def pixels_touching(grid: HealpixGrid, cones: Sequence[Cone] | None) -> Ints:
    """RING numbers in NESTED order, which keeps neighbours together."""
    pixels = grid.ring_index(np.arange(grid.size), "nested")
    if cones is None:
        return pixels
    vectors, near = grid.vectors(pixels), np.zeros(grid.size, dtype=bool)
    for cone in cones:
        near |= Cone(cone.ra, cone.dec, cone.radius + 1.1 * grid.pixel_size).contains(vectors)
    return np.asarray(pixels[near])


def sum_pointings(
    pointings: Pointings,
    directions: Floats,
    max_zenith: float,
    n_bins: int,
    advance: Callable[[int], object] = int,
) -> Floats:
    """Plain and weighted seconds, shape (directions, bins, 2)."""
    count = len(pointings.seconds)
    # Smaller cells mean fewer rows to test singly, but more groups: this balances the two.
    cell = float(np.clip((4e7 / max(count, 1)) ** (1 / 3), 1.0, 10.0))
    keys = np.empty(count, dtype=np.int64)
    thread_map(
        lambda piece: _sort_keys(pointings.angles[piece], cell, piece.start, keys[piece]),
        pieces(count, _ROWS_AT_ONCE),
    )
    keys.sort()
    tiles = [
        np.ascontiguousarray(directions[:, piece]) for piece in pieces(directions.shape[1], _TILE)
    ]
    sums = np.zeros((directions.shape[1], n_bins, 2))
    limit = np.radians(max_zenith) if max_zenith < 180 else np.inf

    def add(batch: list[tuple[Floats, Floats, Ints]], tile: int) -> None:
        for groups in batch:
            _add_groups(*groups, tiles[tile], limit, sums[tile * _TILE : (tile + 1) * _TILE])

    chunks = [keys[piece] for piece in pieces(count, _ROWS_AT_ONCE // 4)]
    for piece in pieces(len(chunks), 8):
        batch = thread_map(partial(_gather, pointings.angles, pointings.seconds), chunks[piece])
        thread_map(partial(add, batch), range(len(tiles)))
        advance(sum(map(len, chunks[piece])))
    return sums


@kernel
def _sort_keys(angles: NDArray[np.float32], cell: float, first: int, keys: Ints) -> None:
    """The group of each row in the upper 32 bits, and the row's number in the lower."""
    for row in range(len(keys)):
        axis = _cell(angles[row, 0], angles[row, 1], cell)
        zenith = _cell(angles[row, 2], angles[row, 3], _ZENITH_CELL)
        keys[row] = (axis << 10 | zenith) << 32 | first + row


@kernel
def _cell(ra: float, dec: float, size: float) -> int:
    band = np.floor((min(max(dec, -90), 90) + 90) / size)
    x = ((band + 0.5) * size - 90) / 90
    width = max(1 - x * x, 0.0)  # near enough to the cosine
    return int(band) * (int(360 / size) + 1) + int(ra % 360 * width / size)


@kernel
def _gather(
    angles: NDArray[np.float32], seconds: Floats, keys: Ints
) -> tuple[Floats, Floats, Ints]:
    """Rows (axis, zenith, seconds), a summary of each group, and where each group starts.

    A summary holds, for the axis and then the zenith: the centre, and the cosine, sine and size of
    the radius. The group's seconds follow.
    """
    starts, places = np.zeros(len(keys) + 1, np.int64), np.empty(len(keys), np.int64)
    sizes = np.zeros(len(keys), np.int64)
    n_groups = 0
    for k in range(len(keys)):
        if k == 0 or keys[k] >> 32 != keys[k - 1] >> 32:
            n_groups += 1
        places[k] = starts[n_groups - 1] + sizes[n_groups - 1]
        sizes[n_groups - 1] += 1
        starts[n_groups] = (places[k] // _LANES + 1) * _LANES
    rows = np.zeros((8, starts[n_groups]))
    for k in range(len(keys)):  # apart from the trigonometry, so that the cache misses overlap
        source = keys[k] & 0xFFFFFFFF
        for side in range(2):
            rows[3 * side, places[k]] = angles[source, 2 * side]
            rows[3 * side + 1, places[k]] = angles[source, 2 * side + 1]
            rows[6 + side, places[k]] = np.rint(seconds[source, side] / _TICK) * _TICK
    summary = np.zeros((n_groups, 14))
    for group in range(n_groups):
        members = range(starts[group], starts[group] + sizes[group])
        for side in range(2):
            x, y, z, total = 0.0, 0.0, 0.0, 0.0
            at, out = 3 * side, 6 * side
            for k in members:
                ra, dec = np.radians(rows[at, k]), np.radians(rows[at + 1, k])
                across = np.cos(dec)
                rows[at, k], rows[at + 1, k] = across * np.cos(ra), across * np.sin(ra)
                rows[at + 2, k] = np.sin(dec)
                x, y, z = x + rows[at, k], y + rows[at + 1, k], z + rows[at + 2, k]
                total += rows[6 + side, k]
            norm = np.sqrt(x * x + y * y + z * z)
            x, y, z, least = x / norm, y / norm, z / norm, 1.0
            for k in members:
                least = min(least, x * rows[at, k] + y * rows[at + 1, k] + z * rows[at + 2, k])
            radius = np.arccos(least) + _ROUNDING
            summary[group, out], summary[group, out + 1], summary[group, out + 2] = x, y, z
            summary[group, out + 3], summary[group, out + 4] = np.cos(radius), np.sin(radius)
            summary[group, out + 5], summary[group, 12 + side] = radius, total
    return rows, summary, starts[: n_groups + 1]


@kernel
def _add_groups(
    rows: Floats, summary: Floats, starts: Ints, pixels: Floats, limit: float, sums: Floats
) -> None:
    n_pixels, n_bins = pixels.shape[1], sums.shape[1]
    px, py, pz = pixels[0], pixels[1], pixels[2]
    ax, ay, az, zx, zy, zz = rows[0], rows[1], rows[2], rows[3], rows[4], rows[5]
    plain, weighted = rows[6], rows[7]
    cut = np.cos(limit) if limit < np.pi else -2.0
    cut_sine = np.sin(limit) if limit < np.pi else 0.0
    first, last = np.empty(n_pixels, np.int32), np.empty(n_pixels, np.int32)
    height = np.empty(n_pixels)
    for group in range(len(summary)):
        x, y, z = summary[group, 0], summary[group, 1], summary[group, 2]
        cosine, sine = summary[group, 3], summary[group, 4]
        u, v, w = summary[group, 6], summary[group, 7], summary[group, 8]
        spread = summary[group, 11]
        middle, half = cut * summary[group, 9], cut_sine * summary[group, 10]
        all_cut = middle - half if limit + spread < np.pi else -2.0
        none_cut = -2.0 if limit > np.pi else middle + half if limit > spread else 2.0
        in_view = 0
        for p in range(n_pixels):
            height[p] = u * px[p] + v * py[p] + w * pz[p]
            in_view += (height[p] > all_cut) & (x * px[p] + y * py[p] + z * pz[p] > -sine)
        if in_view == 0:
            continue
        for p in range(n_pixels):
            mu = x * px[p] + y * py[p] + z * pz[p]
            reach = np.sqrt(max(1 - mu * mu, 0.0)) * sine
            nearest = mu * cosine + reach if mu < cosine else 1.0
            first[p] = np.int32(n_bins * np.sqrt(max(1 - nearest, 0.0)))
            last[p] = np.int32(n_bins * np.sqrt(max(1 - mu * cosine + reach, 0.0)))
        begin, end = np.uint64(starts[group]), np.uint64(starts[group + 1])
        for p in range(n_pixels):
            if first[p] >= n_bins or height[p] <= all_cut:
                continue
            qx, qy, qz = px[p], py[p], pz[p]
            before, weighted_before = 0.0, 0.0
            for j in range(first[p], min(last[p] + 1, n_bins)):
                edge = 1 - ((j + 1) / n_bins) ** 2
                inside, weighted_inside = 0.0, 0.0
                if height[p] <= none_cut:
                    for k in range(begin, end):
                        hit = qx * ax[k] + qy * ay[k] + qz * az[k] > edge
                        hit &= qx * zx[k] + qy * zy[k] + qz * zz[k] > cut
                        inside += plain[k] * hit
                        weighted_inside += weighted[k] * hit
                elif j < last[p]:
                    for k in range(begin, end):
                        hit = qx * ax[k] + qy * ay[k] + qz * az[k] > edge
                        inside += plain[k] * hit
                        weighted_inside += weighted[k] * hit
                else:
                    inside, weighted_inside = summary[group, 12], summary[group, 13]
                sums[p, j, 0] += inside - before
                sums[p, j, 1] += weighted_inside - weighted_before
                before, weighted_before = inside, weighted_inside
