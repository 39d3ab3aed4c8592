"""Count photons in pixels and energy bins, as gtbin does."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from skycounts.core.arrays import Floats
from skycounts.core.errors import InputError
from skycounts.sky.energy import EnergyBins
from skycounts.sky.intervals import Intervals
from skycounts.sky.io.long_tables import Rows
from skycounts.sky.maps.cubes import Cube
from skycounts.sky.maps.grid import Grid
from skycounts.sky.photons.coverage import Coverage, combined, require_coverage
from skycounts.sky.photons.cuts import Cuts, overlap
from skycounts.sky.photons.footprint import (
    fine_spectrum,
    require_filled_energies,
    require_filled_map,
)
from skycounts.sky.photons.ft1 import PhotonFiles
from skycounts.sky.photons.photon_list import COORDINATES, Photons, coordinates_in
from skycounts.sky.photons.row_order import IDENTITY, with_each_once
from skycounts.sky.sphere import ALL_SKY

_MAX_VOXELS = 5 * 10**8


def bin_photons(photons: Photons, grid: Grid, bins: EnergyBins) -> Cube:
    """The counts cube. Pixels beyond the photons' cone, `cube.cuts.cone`, hold too few or none.

    Examples
    --------
    >>> from astropy.coordinates import SkyCoord
    >>> from skycounts import sky
    >>> photons = Photons.from_arrays(SkyCoord([10, 11], [5, 5], unit="deg"), ["2 GeV", "3 GeV"])
    >>> cube = bin_photons(photons, sky.HealpixGrid(4), EnergyBins(["1 GeV", "5 GeV", "9 GeV"]))
    >>> cube.values.sum(axis=1).tolist()
    [2, 0]
    """
    coverage = photons.completeness(grid.cone if grid.cone.radius < 180 else None)
    return _count([(photons.energy, *photons.lon_lat(grid.frame))], coverage, grid, bins)


def bin_files(
    files: PhotonFiles,
    cuts: Cuts,
    grid: Grid,
    bins: EnergyBins,
    good_times: Intervals | None = None,
    scratch: Path | None = None,
) -> Cube:
    """As `bin_photons`, for the photons that pass `cuts`, without holding them in memory."""
    coverage = combined(files.coverage(cuts, good_times), cuts)
    if grid.cone.radius < 180 and (cuts.cone or ALL_SKY).covers(grid.cone):
        # The margin allows for the files' L and B, which differ a little from their RA and Dec.
        near = replace(grid.cone, radius=grid.cone.radius + 0.01)
        cuts = replace(cuts, cone=near) if (cuts.cone or ALL_SKY).covers(near) else cuts
    columns = files.columns([*IDENTITY, *COORDINATES[grid.frame]])

    def unpack(rows: Rows) -> tuple[Floats, Floats, Floats]:
        named = {name: rows[name] for name, _, _ in columns}
        return rows["ENERGY"].astype(float), *coordinates_in(named, grid.frame)

    def count(blocks: Iterable[Rows]) -> Cube:
        return _count(map(unpack, blocks), coverage, grid, bins)

    blocks = partial(files.blocks, cuts, good_times, columns)
    return (
        count(blocks())
        if files.is_store
        else with_each_once(count, blocks, coverage.times, scratch)
    )


def _count(
    blocks: Iterable[tuple[Floats, Floats, Floats]],
    coverage: Coverage,
    grid: Grid,
    bins: EnergyBins,
) -> Cube:
    cone = coverage.cuts.cone or ALL_SKY
    require_coverage((coverage,), cone, bins.range)
    if not cone.touches(grid.cone):
        raise InputError(f"the map lies outside the photons' cone ({cone}). Move it.")
    if len(bins) * grid.size > _MAX_VOXELS:
        raise InputError(f"a cube is limited to {_MAX_VOXELS:,} values. Use fewer pixels or bins.")
    counts = np.zeros(len(bins) * grid.size, dtype=np.int32)
    spectrum = fine_spectrum(np.empty(0))
    for energy, lon, lat in blocks:
        spectrum += fine_spectrum(energy)
        pixels, planes = grid.pixels_of(lon, lat), bins.index(energy)
        np.add.at(counts, (planes * grid.size + pixels)[(planes >= 0) & (pixels >= 0)], np.int32(1))
    cuts = replace(coverage.cuts, energy=overlap(coverage.cuts.energy, bins.range))
    values = counts.reshape(len(bins), *grid.shape)
    if coverage.doubtful_sky:
        require_filled_map(values.sum(axis=0), grid, cone, coverage.times.duration)
    if coverage.doubtful_energies:
        require_filled_energies(spectrum, bins.range)
    return Cube(grid, values, bins.edges, cuts, coverage.times, simulated=coverage.simulated)
