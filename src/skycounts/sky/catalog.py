"""Source catalogues."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from skycounts.core.arrays import Floats
from skycounts.core.errors import InputError
from skycounts.sky.fitsfile import extension, open_fits
from skycounts.sky.sphere import unit_vectors, vectors_of

if TYPE_CHECKING:
    from astropy.coordinates import SkyCoord


@dataclass(frozen=True, eq=False)
class Catalog:
    """Known sources. Get one from `read_catalog` or `Catalog.from_positions`."""

    names: tuple[str, ...]
    directions: Floats  # ICRS unit vectors, shape (3, n)
    extent: Floats  # semi-major axis in deg; 0 for a point source

    @classmethod
    def from_positions(cls, positions: "SkyCoord") -> Self:
        """Point sources, named by their number."""
        directions = vectors_of(positions).reshape(3, -1)
        count = directions.shape[1]
        return cls(tuple(f"source {i + 1}" for i in range(count)), directions, np.zeros(count))

    def __len__(self) -> int:
        return len(self.names)


def read_catalog(path: str | Path) -> Catalog:
    """Read any release of the Fermi-LAT 4FGL catalogue from its FITS file."""
    with open_fits(path) as hdus:
        columns = "Source_Name", "RAJ2000", "DEJ2000", "Extended_Source_Name"
        sources = extension(hdus, "LAT_Point_Source_Catalog", *columns[:3]).data
        directions = unit_vectors(sources["RAJ2000"], sources["DEJ2000"])
        if not np.isfinite(directions).all():
            raise InputError("some sources have no position. Remove those rows.")
        extent = np.zeros(len(sources))
        if "ExtendedSources" in hdus:
            shapes = extension(hdus, "ExtendedSources", "Source_Name", "Model_SemiMajor").data
            sizes = dict(zip(_texts(shapes["Source_Name"]), shapes["Model_SemiMajor"], strict=True))
            labels = extension(hdus, "LAT_Point_Source_Catalog", *columns).data[columns[3]]
            extent[:] = [sizes.get(label, 0.0) for label in _texts(labels)]
        return Catalog(tuple(_texts(sources["Source_Name"])), directions, extent)


def _texts(column: np.ndarray) -> list[str]:
    return [text.strip() for text in column.tolist()]
