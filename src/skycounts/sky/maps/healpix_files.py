"""Read and write HEALPix maps."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skycounts.core.errors import InputError, about, unknown
from skycounts.sky.maps.healpix import HealpixGrid, HealpixMap, as_frame

_INDEX_COLUMNS = ("PIXEL", "PIX")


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
    from astropy.io import fits

    from skycounts.sky.io.fitsfile import open_fits

    with open_fits(path) as hdus:
        tables = [hdu for hdu in hdus if isinstance(hdu, fits.BinTableHDU)]
        maps = [hdu for hdu in tables if "NSIDE" in hdu.header]
        if not maps:
            raise InputError("no HEALPix table (one with the keyword NSIDE) is in this file.")
        header, table = maps[0].header, maps[0].data
        frame = _stated(header.get("COORDSYS") or frame, "frame")
        ordering = _stated(header.get("ORDERING") or ordering, "ordering")
        grid = HealpixGrid(int(header["NSIDE"]), as_frame(frame))
        names = [name for name in table.names if name.upper() not in _INDEX_COLUMNS]
        if column is None and len(names) != 1:
            raise InputError(f"it holds the maps {', '.join(names)}. Choose one with 'column'.")
        if column is not None and column not in names:
            raise unknown("column", column, names)
        stored = np.ravel(table[column or names[0]])
        if len(names) < len(table.names):
            pixels = np.ravel(table[next(name for name in table.names if name not in names)])
        else:
            pixels = header.get("FIRSTPIX", 0) + np.arange(len(stored))
        if len(pixels) != len(stored) or not ((pixels >= 0) & (pixels < grid.size)).all():
            raise InputError(f"its values are not those of one map of {grid}.")
        values = np.full(grid.size, np.nan)
        values[pixels] = stored
        simulated = bool(header.get("SIMULATE"))
        return HealpixMap(values, frame=frame, ordering=ordering, simulated=simulated)


def healpix_table(
    grid: HealpixGrid, columns: Mapping[str, ArrayLike], pixels: ArrayLike | None = None
) -> Any:
    """Maps in RING order as a FITS table: of the whole sky, or of `pixels` alone."""
    from astropy.io import fits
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
        hdu.header["SIMULATE"] = True
    hdu.writeto(path, overwrite=overwrite)
