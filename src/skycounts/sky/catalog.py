"""Source catalogues."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from skycounts.core.arrays import Floats, frozen
from skycounts.core.errors import InputError
from skycounts.sky.io.fitsfile import extension, open_fits
from skycounts.sky.sphere import PositionLike, directions_of, unit_vectors


@dataclass(frozen=True, eq=False)
class Catalog:
    """Known sources. Get one from `read_catalog` or `Catalog.from_positions`.

    Examples
    --------
    >>> from astropy.coordinates import SkyCoord
    >>> Catalog.from_positions(SkyCoord([10, 20], [0, 5], unit="deg")).names
    ('source 1', 'source 2')
    """

    names: tuple[str, ...]
    directions: Floats  # ICRS unit vectors, shape (3, n)
    extent: Floats  # semi-major axis in deg; 0 for a point source
    # The file's columns of numbers and text, such as Flux1000, by their names in upper case.
    columns: Mapping[str, Any] = field(default_factory=dict)
    # The rows of the file's table of extended sources, by name, with keys in upper case.
    shapes: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    @classmethod
    def from_positions(cls, positions: PositionLike) -> Self:
        """Point sources, named by their number."""
        directions = directions_of(positions).reshape(3, -1)
        count = directions.shape[1]
        return cls(tuple(f"source {i + 1}" for i in range(count)), directions, np.zeros(count))

    def __len__(self) -> int:
        return len(self.names)

    def column(self, name: str) -> Any:
        """One value for each source, from a column of the file: `column("Flux1000")`."""
        if name.upper() not in self.columns:
            raise InputError(f"the catalogue has no column {name}. Use a 4FGL FITS file.")
        return self.columns[name.upper()]


def read_catalog(path: str | Path) -> Catalog:
    """Read any release of the Fermi-LAT 4FGL catalogue from its FITS file."""
    with open_fits(path) as hdus:
        columns = "Source_Name", "RAJ2000", "DEJ2000", "Extended_Source_Name"
        sources = extension(hdus, "LAT_Point_Source_Catalog", *columns[:3]).data
        directions = unit_vectors(sources["RAJ2000"], sources["DEJ2000"])
        if not np.isfinite(directions).all():
            raise InputError("some sources have no position. Remove those rows.")
        extent, shapes = np.zeros(len(sources)), {}
        values = _plain_columns(sources)
        if "ExtendedSources" in hdus:
            extension(hdus, "LAT_Point_Source_Catalog", *columns)
            table = extension(hdus, "ExtendedSources", "Source_Name", "Model_SemiMajor").data
            plain = _plain_columns(table)
            shapes = {
                str(name): {key: column[row].item() for key, column in plain.items()}
                for row, name in enumerate(plain["SOURCE_NAME"])
            }
            sizes = {name: shape["MODEL_SEMIMAJOR"] for name, shape in shapes.items()}
            extent[:] = [sizes.get(label, 0.0) for label in values["EXTENDED_SOURCE_NAME"]]
        names = tuple(values["SOURCE_NAME"].tolist())
        return Catalog(names, frozen(directions), frozen(extent), values, shapes)


def _plain_columns(table: Any) -> dict[str, Any]:
    """The columns with one value in a row: text without padding, or floats."""
    columns = {name.upper(): np.asarray(table[name]) for name in table.names}
    return {
        name: frozen(np.strings.strip(x.astype(str)) if x.dtype.kind in "SU" else x.astype(float))
        for name, x in columns.items()
        if x.ndim == 1
    }
