"""The index of a photon store, whose rows are sorted by cells of 1 deg in Dec and RA."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from astropy.io import fits

from skycounts.core.arrays import Ints
from skycounts.core.errors import InputError
from skycounts.sky.io.fitsfile import extension
from skycounts.sky.io.long_tables import Rows
from skycounts.sky.sphere import Cone

N_CELLS = 180 * 360

_NAME = "SKY_INDEX"
_FORMAT_VERSION = 1
_MARGIN = 1e-6  # deg


def cells_of(rows: Rows) -> Ints:
    band = np.clip(np.floor(rows["DEC"]).astype(np.int32) + 90, 0, 179)
    return np.asarray(band * 360 + np.floor(rows["RA"]).astype(np.int32) % 360)


def require_store_order(rows: Rows) -> None:
    if (np.diff(cells_of(rows)) < 0).any():
        raise InputError("its rows were reordered, so its index is wrong. Make the store again.")


@dataclass(frozen=True, eq=False)
class SkyIndex:
    counts: Ints  # of the rows in each cell

    @classmethod
    def in_file(cls, hdus: fits.HDUList) -> Self | None:
        """The index, unless there is none, or another program has since dropped rows."""
        if _NAME not in hdus:
            return None
        table = extension(hdus, _NAME, "COUNT")
        if table.header.get("FORMAT") != _FORMAT_VERSION:
            raise InputError("this store was written by a later skycounts. Upgrade to read it.")
        counts = np.array(table.data["COUNT"], dtype=np.int64)
        whole = len(counts) == N_CELLS and counts.sum() == hdus["EVENTS"].header["NAXIS2"]
        return cls(counts) if whole else None

    def table(self) -> fits.BinTableHDU:
        column = fits.Column("COUNT", "K", array=self.counts)
        table = fits.BinTableHDU.from_columns([column], name=_NAME)
        table.header["FORMAT"] = _FORMAT_VERSION
        return table

    def parts(self, cone: Cone) -> list[range]:
        """Runs of rows, in order, that hold all photons of `cone`."""
        first_row = np.r_[0, np.cumsum(self.counts)]
        radius, columns = cone.radius + _MARGIN, [(0, 360)]
        if abs(cone.dec) + radius < 90:
            ratio = math.sin(math.radians(radius)) / math.cos(math.radians(cone.dec))
            reach = math.degrees(math.asin(min(ratio, 1)))
            west, east = (math.floor(cone.ra + side * reach) % 360 for side in (-1, 1))
            columns = [(west, east + 1)] if west <= east else [(0, east + 1), (west, 360)]
        south, north = (math.floor(cone.dec + side * radius) + 90 for side in (-1, 1))
        return [
            range(first_row[band * 360 + low], first_row[band * 360 + high])
            for band in range(max(south, 0), min(north, 179) + 1)
            for low, high in columns
        ]
