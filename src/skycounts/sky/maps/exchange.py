"""Convert maps to and from gammapy's."""

from typing import Any

import numpy as np
from astropy import units as u
from astropy_healpix import npix_to_nside

from skycounts.core.errors import InputError
from skycounts.core.units import parse_unit
from skycounts.sky.maps.cubes import Cube
from skycounts.sky.maps.healpix import HealpixGrid, HealpixMap
from skycounts.sky.maps.wcs import WcsGrid


def to_gammapy(source: HealpixMap | Cube, unit: str = "") -> Any:
    """A gammapy `Map`. A cube's bins become the axis `energy`, and its planes `energy_true`."""
    try:
        from gammapy import maps
    except ImportError:
        raise InputError("this needs gammapy: install skycounts[gammapy].") from None
    axes, grid = [], source.grid
    if isinstance(source, Cube) and source.binned:
        axes = [maps.MapAxis.from_energy_edges(source.energy * u.MeV)]
    elif isinstance(source, Cube):
        axes = [maps.MapAxis.from_nodes(source.energy * u.MeV, name="energy_true", interp="log")]
    if isinstance(grid, WcsGrid):
        geometry = maps.WcsGeom(grid.wcs.deepcopy(), grid.shape[::-1], axes=axes)
    else:
        geometry = maps.HpxGeom(npix_to_nside(grid.size), False, grid.frame, axes=axes)
    return maps.Map.from_geom(
        geometry,
        data=np.array(source.values, dtype=float),
        unit=unit or parse_unit(source.unit) or "",
    )


def from_gammapy(source: Any) -> HealpixMap | Cube:
    """A `HealpixMap` for a single HEALPix map, and a `Cube` for a map with an energy axis."""
    geometry, values = source.geom, np.array(source.data, dtype=float)
    axes = list(geometry.axes)
    if len(axes) > 1 or any(not axis.unit.is_equivalent("MeV") for axis in axes):
        raise InputError("the map may have one axis, of energy. Reduce the others first.")
    grid: HealpixGrid | WcsGrid
    if geometry.is_hpx:
        if np.ptp(geometry.nside):
            raise InputError("the bands of the map differ in nside. Bring them to one.")
        grid = HealpixGrid(int(np.max(geometry.nside)), geometry.frame)
        pixels = np.ravel(geometry.to_image().get_idx()[0])
        whole = np.full((*values.shape[:-1], grid.size), np.nan)
        whole[..., grid.ring_index(pixels, "nested" if geometry.nest else "ring")] = values
        if not axes:
            return HealpixMap(whole, frame=grid.frame, ordering="ring", unit=str(source.unit))
        values = whole
    elif axes:
        header = geometry.wcs.to_header()
        header.update(NAXIS1=values.shape[-1], NAXIS2=values.shape[-2])
        grid = WcsGrid.from_header(header)
    else:
        raise InputError("a WCS image needs an energy axis: use `to_cube`, or take its `.data`.")
    energy = axes[0].edges if axes[0].node_type == "edges" else axes[0].center
    return Cube(grid, values, energy.to_value("MeV"), unit=str(source.unit))
