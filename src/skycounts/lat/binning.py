"""Count photons in pixels and energy bins, as gtbin does."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from skycounts.core.arrays import Floats
from skycounts.core.errors import InputError
from skycounts.sky.coverage import ALL_SKY
from skycounts.sky.cubes import Cube, Grid
from skycounts.sky.cuts import overlap
from skycounts.sky.energy import EnergyBins
from skycounts.sky.photons import Photons
from skycounts.sky.sphere import unit_vectors
from skycounts.sky.wcs import WcsGrid

_MAX_VOXELS = 5 * 10**8


def bin_photons(photons: Photons, grid: Grid, bins: EnergyBins) -> Cube:
    """The counts cube. Pixels beyond the photons' cone, `cube.cuts.cone`, hold too few or none."""
    held = photons.held()
    photons.require_coverage(held.cuts.cone or ALL_SKY, bins.range)
    if isinstance(grid, WcsGrid) and held.cuts.cone and not held.cuts.cone.touches(grid.cone):
        raise InputError(f"the map lies outside the photons' cone ({held.cuts.cone}). Move it.")
    counts = empty_counts(grid, bins)
    add_counts(counts, grid, bins, photons.energy, *photons.lon_lat(grid.frame))
    cuts = replace(held.cuts, energy=overlap(held.cuts.energy, bins.range))
    return Cube(grid, counts, bins.edges, cuts, held.times)


def empty_counts(grid: Grid, bins: EnergyBins) -> NDArray[np.int32]:
    if len(bins) * grid.size > _MAX_VOXELS:
        raise InputError(f"a cube is limited to {_MAX_VOXELS:,} values. Use fewer pixels or bins.")
    shape = grid.shape if isinstance(grid, WcsGrid) else (grid.size,)
    return np.zeros((len(bins), *shape), dtype=np.int32)


def add_counts(
    counts: NDArray[np.int32],
    grid: Grid,
    bins: EnergyBins,
    energy: Floats,
    lon: Floats,
    lat: Floats,
) -> None:
    """Add photons, whose coordinates are in the grid's frame, to `counts`."""
    if isinstance(grid, WcsGrid):
        pixels = grid.pixels_of(lon, lat)
    else:
        pixels = grid.pixels_at(unit_vectors(lon, lat))
    planes = bins.index(energy)
    voxels = (planes * grid.size + pixels)[(planes >= 0) & (pixels >= 0)]
    np.add.at(counts.reshape(-1), voxels, np.int32(1))
