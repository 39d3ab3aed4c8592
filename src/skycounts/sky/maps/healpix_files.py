"""Read and write HEALPix maps."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from numpy.typing import ArrayLike, NDArray

from skycounts.core.arrays import Floats, Ints
from skycounts.core.errors import InputError, about, unknown
from skycounts.sky.io.fitsfile import is_simulated, mark_simulated, open_fits, write_fits
from skycounts.sky.maps.healpix import UNSEEN, HealpixGrid, HealpixMap, as_frame, as_ordering

_INDEX_COLUMNS = ("PIXEL", "PIX", "HPXINDEX")
_LABELS = (*_INDEX_COLUMNS, "CHANNEL")


def read_healpix(
    path: str | Path,
    *,
    frame: str | None = None,
    ordering: str | None = None,
    column: str | None = None,
    must_agree: bool = False,
) -> HealpixMap:
    """Read a map from a FITS table (whole or partial sky) or a `.npy` file.

    Parameters
    ----------
    frame, ordering
        Used where the file does not say, as a `.npy` file never does.
    column
        Needed where a FITS table holds several maps.
    must_agree
        Refuse a file that states another frame or ordering. Otherwise its header wins.

    Returns
    -------
    HealpixMap
        With the file's numbers, and their unit (TUNIT or BUNIT) as `unit`.
    """
    if Path(path).suffix.lower() != ".npy":
        return _read_fits(path, frame, ordering, column, must_agree)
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
    path: str | Path, frame: str | None, ordering: str | None, column: str | None, must_agree: bool
) -> HealpixMap:
    with open_fits(path) as hdus:
        if (table := healpix_hdu(hdus)) is None:
            raise InputError("no HEALPix table (one with the keyword NSIDE) is in this file.")
        if must_agree:
            require_agreement(table.header, frame, ordering)
        names = [name for name in table.columns.names if name.upper() not in _LABELS]
        if column is None and len(names) != 1:
            raise InputError(f"it holds the maps {', '.join(names)}. Choose one with 'column'.")
        if column is not None and column not in names:
            raise unknown("column", column, names)
        grid, maps = healpix_maps(hdus, [column := column or names[0]], frame, ordering)
        if len(maps) != 1:
            raise InputError(
                f"its column {column} holds {len(maps)} maps, one for each energy. Read it with "
                "`sky.read_cube`, and save one of them or their sum."
            )
        unit, simulated = stated_unit(hdus, table, column), is_simulated(hdus)
        return HealpixMap(
            maps[0], frame=grid.frame, ordering="ring", simulated=simulated, unit=unit
        )


def stated_unit(hdus: fits.HDUList, table: fits.BinTableHDU, column: str) -> str:
    unit = table.columns[column].unit or table.header.get("BUNIT") or hdus[0].header.get("BUNIT")
    return "" if str(unit).lower() in ("none", "unknown", "intensity") else str(unit).strip()


def stated_frame(header: fits.Header) -> str | None:
    return header.get("COORDSYS") or header.get("COORDTYPE") or None


def require_agreement(header: fits.Header, frame: str | None, ordering: str | None) -> None:
    """Raise if a HEALPix table states another frame or ordering than these."""
    for key, standard, stated, given in (
        ("frame", as_frame, stated_frame(header), frame),
        ("ordering", as_ordering, header.get("ORDERING"), ordering),
    ):
        if stated and given and standard(stated) != standard(given):
            raise InputError(
                f"its header gives the {key} as {standard(stated)}, but {given} was asked for. "
                "Remove that setting, or correct the header."
            )


def healpix_hdu(hdus: fits.HDUList) -> fits.BinTableHDU | None:
    return next((hdu for hdu in hdus if "NSIDE" in hdu.header and not hdu.is_image), None)


def healpix_maps(
    hdus: fits.HDUList, names: list[str], frame: str | None, ordering: str | None
) -> tuple[HealpixGrid, NDArray[Any]]:
    """The maps in the columns `names`, in RING order, with NaN for pixels without data.

    A cell holds one pixel, a run of pixels (healpy), or one pixel of several maps (GALPROP).
    """
    table: Any = healpix_hdu(hdus)
    header, rows = table.header, table.data
    grid = HealpixGrid(
        int(header["NSIDE"]), as_frame(_stated(stated_frame(header) or frame, "frame"))
    )
    bands = hdus[header["BANDSHDU"]].data if header.get("BANDSHDU", "?") in hdus else None
    if bands is not None and "NSIDE" in bands.names and np.any(bands["NSIDE"] != grid.nside):
        raise InputError("its bands differ in nside. Bring them to one.")
    pixels = _listed_pixels(table, grid, names[0])
    ring = grid.ring_index(pixels, _stated(header.get("ORDERING") or ordering, "ordering"))
    if header.get("INDXSCHM") == "SPARSE" or "CHANNEL" in map(str.upper, rows.names):
        return grid, _sparse_maps(
            table, grid, ring, rows[names[0]], 1 if bands is None else len(bands)
        )
    if np.bincount(ring).max() > 1:
        raise InputError("it lists some pixels more than once. Keep one row for each.")
    if not all(len(ring) in (rows[name].size, len(rows)) for name in names):
        raise InputError(f"its table {table.name} does not hold maps of {grid}.")
    stored = [plane for name in names for plane in rows[name].reshape(len(ring), -1).T]
    maps = np.full((len(stored), grid.size), np.nan, np.promote_types("f4", stored[0].dtype))
    for plane, values in zip(maps, stored, strict=True):
        plane[ring] = values
        plane[(plane < UNSEEN) | (plane == header.get("BAD_DATA", np.nan))] = np.nan
    return grid, maps


def _listed_pixels(table: fits.BinTableHDU, grid: HealpixGrid, column: str) -> Ints:
    header, rows = table.header, table.data
    scheme = header.get("INDXSCHM", "IMPLICIT")
    if index := [name for name in rows.names if name.upper() in _INDEX_COLUMNS]:
        pixels, known = np.ravel(rows[index[0]]).astype(np.int64), scheme != "LOCAL"
    else:
        count = len(rows) if len(rows) == grid.size else rows[column].size
        pixels = header.get("FIRSTPIX", 0) + np.arange(count)
        run = scheme == "IMPLICIT" and count and header.get("LASTPIX") == pixels[-1]
        known = count == grid.size or (run and not header.get("HPX_REG"))
    if not (known and len(pixels) and pixels.min() >= 0 and pixels.max() < grid.size):
        raise InputError(
            f"its values are not those of one map of {grid}. For a part of the sky, list the "
            "pixels' numbers in a column PIXEL."
        )
    return pixels


def _sparse_maps(
    table: fits.BinTableHDU, grid: HealpixGrid, ring: Ints, values: Floats, count: int
) -> Floats:
    """gammapy's layout: a row for each pixel and band whose value is not zero."""
    numbered = "CHANNEL" in map(str.upper, table.data.names)
    bands = table.data["CHANNEL"].astype(int) if numbered else np.zeros(len(ring), int)
    if table.header.get("HPX_REG") or bands.min() < 0 or values.shape != ring.shape:
        raise InputError(
            "a sparse map of a part of the sky does not say which pixels are empty and which have "
            "no data. Write it with sparse=False."
        )
    maps = np.zeros((max(count, bands.max() + 1), grid.size))
    maps[bands, ring] = values
    return maps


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
    write_fits(path, [fits.PrimaryHDU(), hdu], overwrite)
