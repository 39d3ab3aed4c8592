"""Read and write HEALPix maps."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from numpy.typing import ArrayLike, NDArray

from skycounts.core.errors import InputError, about, unknown
from skycounts.sky.io.fitsfile import is_simulated, mark_simulated, open_fits
from skycounts.sky.maps.healpix import HealpixGrid, HealpixMap, as_frame

_INDEX_COLUMNS = ("PIXEL", "PIX", "HPXINDEX")


def read_healpix(
    path: str | Path,
    *,
    frame: str | None = None,
    ordering: str | None = None,
    column: str | None = None,
) -> HealpixMap:
    """Read a map from a FITS table (whole or partial sky) or a `.npy` file.

    Parameters
    ----------
    frame, ordering
        Used where the file does not say, as a `.npy` file never does.
    column
        Needed where a FITS table holds several maps.
    """
    if Path(path).suffix.lower() != ".npy":
        return _read_fits(path, frame, ordering, column)
    with about(path):
        try:
            values = np.lib.format.open_memmap(path, mode="r")
        except FileNotFoundError:
            raise InputError("no such file. Check the path.") from None
        except (OSError, ValueError, EOFError) as error:
            raise InputError(
                f"truncated, damaged or not a NumPy array of numbers ({error}). Save it again."
            ) from error
        if values.dtype.kind not in "biuf":
            raise InputError(f"a map holds real numbers, not {values.dtype}.")
        return HealpixMap(
            values, frame=_stated(frame, "frame"), ordering=_stated(ordering, "ordering")
        )


def _stated(value: str | None, key: str) -> str:
    if not value:
        choices = "galactic or icrs" if key == "frame" else "ring or nested"
        raise InputError(f"the file does not state its {key}. Set '{key}' to {choices}.")
    return value


def _read_fits(
    path: str | Path, frame: str | None, ordering: str | None, column: str | None
) -> HealpixMap:
    with open_fits(path) as hdus:
        if (table := healpix_hdu(hdus)) is None:
            raise InputError("no HEALPix table (one with the keyword NSIDE) is in this file.")
        names = [name for name in table.columns.names if name.upper() not in _INDEX_COLUMNS]
        if column is None and len(names) != 1:
            raise InputError(f"it holds the maps {', '.join(names)}. Choose one with 'column'.")
        if column is not None and column not in names:
            raise unknown("column", column, names)
        grid, maps = healpix_maps(table, [column or names[0]], frame, ordering)
        if len(maps) != 1:
            raise InputError(f"its values are not those of one map of {grid}.")
        return HealpixMap(maps[0], frame=grid.frame, ordering="ring", simulated=is_simulated(hdus))


def healpix_hdu(hdus: fits.HDUList) -> fits.BinTableHDU | None:
    return next((hdu for hdu in hdus if "NSIDE" in hdu.header and not hdu.is_image), None)


def healpix_maps(
    table: fits.BinTableHDU, names: list[str], frame: str | None, ordering: str | None
) -> tuple[HealpixGrid, NDArray[Any]]:
    """The maps in the columns `names`, in RING order, with NaN for pixels that are not listed.

    A cell holds one pixel, a run of pixels (healpy), or one pixel of several maps (GALPROP).
    """
    header, rows = table.header, table.data
    frame = _stated(header.get("COORDSYS") or header.get("COORDTYPE") or frame, "frame")
    grid = HealpixGrid(int(header["NSIDE"]), as_frame(frame))
    index = [name for name in rows.names if name.upper() in _INDEX_COLUMNS]
    length = rows[index[0]].size if index else min(rows[names[0]].size, grid.size)
    pixels = np.ravel(rows[index[0]]) if index else header.get("FIRSTPIX", 0) + np.arange(length)
    whole = all(rows[name].size == length or len(rows) == length for name in names)
    if not (whole and length and pixels.min() >= 0 and pixels.max() < grid.size):
        raise InputError(f"its table {table.name} does not hold maps of {grid}.")
    stored = [plane for name in names for plane in rows[name].reshape(length, -1).T]
    maps = np.full((len(stored), grid.size), np.nan, np.promote_types("f4", stored[0].dtype))
    ordering = _stated(header.get("ORDERING") or ordering, "ordering")
    ring = grid.ring_index(pixels.astype(np.int64), ordering)
    for plane, values in zip(maps, stored, strict=True):
        plane[ring] = values
    return grid, maps


def healpix_table(
    grid: HealpixGrid, columns: Mapping[str, ArrayLike], pixels: ArrayLike | None = None
) -> Any:
    """Maps in RING order as a FITS table: of the whole sky, or of `pixels` alone."""
    from astropy.table import Table

    index = {} if pixels is None else {"PIXEL": np.asarray(pixels)}
    hdu = fits.table_to_hdu(Table({**index, **columns}))
    hdu.header.update(
        EXTNAME="SKYMAP",
        PIXTYPE="HEALPIX",
        ORDERING="RING",
        NSIDE=grid.nside,
        COORDSYS="G" if grid.frame == "galactic" else "C",
        INDXSCHM="IMPLICIT" if pixels is None else "EXPLICIT",
        OBJECT="FULLSKY" if pixels is None else "PARTIAL",
    )
    return hdu


def write_healpix(
    path: str | Path,
    grid: HealpixGrid,
    columns: Mapping[str, ArrayLike],
    pixels: ArrayLike | None = None,
    *,
    simulated: bool = False,
    overwrite: bool = False,
) -> None:
    """Write `healpix_table` to a file. `read_healpix` gives `simulated` back."""
    hdu = healpix_table(grid, columns, pixels)
    if simulated:
        mark_simulated(hdu.header)
    hdu.writeto(path, overwrite=overwrite)
