"""Images on the sky with any celestial WCS, read at arbitrary directions."""

import warnings
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Self

import numpy as np
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning

from skycounts.core.arrays import Bools, Floats
from skycounts.core.errors import InputError
from skycounts.sky.sphere import lon_lat, unit_vectors, vectors_of


@cache
def _to_galactic() -> Floats:
    from astropy.coordinates import SkyCoord

    return vectors_of(SkyCoord([0, 90, 0], [0, 0, 90], unit="deg"), "galactic")


@dataclass(frozen=True, eq=False)
class ImageGeometry:
    """Where the pixels of a FITS image lie. Directions are ICRS unit vectors."""

    wcs: Any
    shape: tuple[int, int]  # rows, columns

    @classmethod
    def from_header(cls, header: fits.Header) -> Self:
        from astropy.wcs import WCS

        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", AstropyWarning)  # about keywords that it mends
                wcs = WCS(header, naxis=2)
        except ValueError as error:
            raise InputError(f"the image's WCS cannot be read ({error}).") from error
        if wcs.wcs.lng != 0 or wcs.wcs.lngtyp not in ("RA", "GLON"):
            raise InputError("the first two axes must be RA and DEC, or GLON and GLAT.")
        return cls(wcs, (header["NAXIS2"], header["NAXIS1"]))

    @property
    def _rotation(self) -> Floats:
        return _to_galactic() if self.wcs.wcs.lngtyp == "GLON" else np.eye(3)

    @cached_property
    def steps(self) -> Floats:
        """The nominal width and height of a pixel, in deg."""
        return np.asarray(np.linalg.norm(self.wcs.pixel_scale_matrix, axis=0))

    @property
    def period(self) -> int | None:
        """The columns in one turn, if the image is a CAR map that closes around the sky."""
        turn = 360 / self.steps[0]
        closed = self.wcs.wcs.ctype[0].endswith("CAR") and self.shape[1] > turn - 0.01
        return round(turn) if closed and abs(turn - round(turn)) < 0.01 else None

    def pixels(self, directions: Floats) -> tuple[Floats, Floats]:
        """Fractional column and row, with pixel centres at whole numbers."""
        x, y = self.wcs.wcs_world2pix(*lon_lat(np.tensordot(self._rotation, directions, 1)), 0)
        if self.wcs.wcs.ctype[0].endswith("CAR"):  # take the turn that is nearest to the image
            turn, middle = 360 / self.steps[0], (self.shape[1] - 1) / 2
            x = x - turn * np.round((x - middle) / turn)
        return x, y

    def directions(self, x: Floats, y: Floats) -> Floats:
        vectors = unit_vectors(*self.wcs.wcs_pix2world(x, y, 0))
        return np.tensordot(self._rotation.T, vectors, 1)

    def contains(self, directions: Floats) -> Bools:
        x, y = self.pixels(directions)
        rows, columns = self.shape
        edge = 0.5 + 1e-3
        across = (x > -edge) & (x < columns - 1 + edge)
        return np.asarray(across & (y > -edge) & (y < rows - 1 + edge))
