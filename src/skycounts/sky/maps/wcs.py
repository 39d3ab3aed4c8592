"""Rectangular grids of pixels in a FITS projection."""

import warnings
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
from astropy.io import fits
from astropy.wcs import PRJ_CODES, WCS, FITSFixedWarning
from numpy.typing import ArrayLike

from skycounts.core.arrays import Bools, Floats, Ints, frozen
from skycounts.core.errors import InputError, about, unknown
from skycounts.core.units import QuantityLike, degrees, in_unit, unit_factor, values_in
from skycounts.sky.frames import Frame, rotate
from skycounts.sky.maps.healpix import as_frame
from skycounts.sky.sphere import (
    ALL_SKY,
    Cone,
    PositionLike,
    directions_of,
    lon_lat,
    separation,
    unit_vectors,
)

MAX_PIXELS = 10**8

_AXES = {"icrs": ("RA--", "DEC-"), "galactic": ("GLON", "GLAT")}
_PROJECTIONS = ["AIT", "ARC", "CAR", "CEA", "MER", "MOL", "SFL", "SIN", "STG", "TAN", "ZEA"]
_KEYS = (
    *(f"{key}{axis}" for key in ("CTYPE", "CRPIX", "CRVAL", "CDELT") for axis in (1, 2)),
    *(f"{key}{i}_{j}" for key in ("PC", "CD", "PV") for i in (1, 2) for j in (1, 2)),
    *("CROTA2", "LONPOLE", "LATPOLE"),
)


class WcsGrid:
    """Pixels indexed [y, x]; the centre of the first is at x = y = 0.

    Get one from `around` or `from_header`. Directions are ICRS unit vectors in any frame.

    Examples
    --------
    >>> from astropy.coordinates import SkyCoord
    >>> print(WcsGrid.around(SkyCoord(83.63, 22.01, unit="deg"), "10 deg", "6 arcmin"))
    100 x 100 pixels of 0.1 deg (AIT, icrs)
    """

    def __init__(self, keywords: Mapping[str, Any], shape: tuple[int, int]) -> None:
        self._keywords = {key: keywords[key] for key in _KEYS if keywords.get(key) is not None}
        kinds = [str(keywords.get(f"CTYPE{axis}", "")) for axis in (1, 2)]
        frames = [name for name, axes in _AXES.items() if axes == (kinds[0][:4], kinds[1][:4])]
        if not frames or kinds[0][5:] not in (*PRJ_CODES, "GLS"):
            raise InputError(f"the axes {kinds} are not a projection of RA and Dec, or l and b.")
        system = keywords.get("RADESYS") or keywords.get("RADECSYS") or "FK5"
        equinox = str(keywords.get("EQUINOX") or keywords.get("EPOCH") or 2000)
        if frames == ["icrs"] and system != "ICRS" and (system != "FK5" or "2000" not in equinox):
            raise InputError(
                f"its RA and Dec are in {system} for the equinox {equinox}. Reproject it to J2000."
            )
        for axis in (1, 2):
            with about(f"CUNIT{axis}"):
                factor = unit_factor(keywords.get(f"CUNIT{axis}"), "deg")
            if factor != 1:
                angles = {f"CRVAL{axis}", f"CDELT{axis}", f"CD{axis}_1", f"CD{axis}_2"}
                self._keywords |= {
                    key: keywords[key] * factor for key in angles & {*self._keywords}
                }
        if min(shape) < 1 or shape[0] * shape[1] > MAX_PIXELS:
            raise InputError(
                f"a map has 1 to {MAX_PIXELS:,} pixels, not {shape[1]} x {shape[0]}. "
                "Change its width or pixel size."
            )
        self.frame: Frame = as_frame(frames[0])
        self.shape = shape
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", FITSFixedWarning)
                self.wcs = WCS(self.header(), fix=False)
        except ValueError as error:
            raise InputError(f"the map's WCS keywords cannot be used ({error}).") from error

    @classmethod
    def around(
        cls,
        center: PositionLike,
        width: QuantityLike,
        pixel_size: QuantityLike,
        frame: str = "icrs",
        projection: str = "AIT",
    ) -> Self:
        """The grid that gtbin makes about `center`. `width` is one angle, or those in x and y."""
        size, widths = degrees(pixel_size), values_in("deg", width, bare=True)
        if size <= 0 or widths.shape not in ((), (2,)):
            raise InputError("a map needs a positive pixel size, and one width or two.")
        if projection.upper() not in _PROJECTIONS:
            raise unknown("projection", projection, _PROJECTIONS)
        counts = [round(side / size) for side in np.broadcast_to(widths, 2).tolist()]
        middle = lon_lat(rotate(directions_of(center), "icrs", as_frame(frame)))
        keywords: dict[str, Any] = {"CDELT1": -size, "CDELT2": size}
        for axis in (0, 1):
            keywords[f"CTYPE{axis + 1}"] = f"{_AXES[as_frame(frame)][axis]}-{projection.upper()}"
            keywords[f"CRPIX{axis + 1}"] = (counts[axis] + 1) / 2
            keywords[f"CRVAL{axis + 1}"] = round(float(middle[axis]), 11)
        return cls(keywords, (counts[1], counts[0]))

    @classmethod
    def from_header(cls, header: Mapping[str, Any]) -> Self:
        """The first two axes of an image."""
        return cls(header, (header["NAXIS2"], header["NAXIS1"]))

    def header(self) -> fits.Header:
        """The FITS keywords of the two sky axes."""
        system = {"RADESYS": "FK5", "EQUINOX": 2000.0} if self.frame == "icrs" else {}
        return fits.Header({**self._keywords, "CUNIT1": "deg", "CUNIT2": "deg", **system})

    def __str__(self) -> str:
        kind = f"{self._keywords['CTYPE1'][5:]}, {self.frame}"
        return f"{self.shape[1]} x {self.shape[0]} pixels of {self.pixel_size:g} deg ({kind})"

    @property
    def size(self) -> int:
        """The number of pixels."""
        return self.shape[0] * self.shape[1]

    @property
    def pixel_size(self) -> float:
        """The square root of the area of the pixel at the reference point, in deg."""
        return float(np.sqrt(self.steps.prod()))

    def directions_at(self, x: ArrayLike, y: ArrayLike) -> Floats:
        """Shape (3, ...); NaN where the projection has no sky."""
        lon, lat = self.wcs.wcs_pix2world(*np.broadcast_arrays(x, y), 0)
        return rotate(unit_vectors(lon, lat), self.frame, "icrs")

    def directions_in(
        self, pixels: Ints, dx: ArrayLike = 0.5, dy: ArrayLike = 0.5, frame: str = "icrs"
    ) -> Floats:
        """Unit vectors in `frame` of the point (dx, dy) of each pixel, given by its flat index."""
        y, x = np.divmod(pixels, self.shape[1])
        return rotate(self.directions_at(np.add(x, dx) - 0.5, np.add(y, dy) - 0.5), "icrs", frame)

    def nearest_pixels(self, directions: PositionLike) -> Ints:
        """The flat index of each direction or, off the grid, of the nearest pixel on its edge."""
        x, y = np.rint(np.nan_to_num(self.position_of(directions))).astype(np.int64)
        return np.asarray(np.ravel_multi_index((y, x), self.shape, mode="clip"))

    @property
    def rim(self) -> Floats:
        """The centres of the pixels that would frame the grid: none for the whole sky."""
        rows, columns = self.shape
        y, x = np.indices((rows + 2, columns + 2)) - 1
        outside = (y < 0) | (y == rows) | (x < 0) | (x == columns)
        rim = self.directions_at(x[outside], y[outside])
        return rim if self.cone.radius < 180 else rim[:, :0]

    def position_of(self, directions: PositionLike) -> tuple[Floats, Floats]:
        """x and y, which may lie outside the grid or be NaN."""
        return self._position(*lon_lat(rotate(directions_of(directions), "icrs", self.frame)))

    def _position(self, lon: Floats, lat: Floats) -> tuple[Floats, Floats]:
        x, y = self.wcs.wcs_world2pix(lon, lat, 0)
        if turn := self._turn:  # of the copies of the sky, take the nearest
            x = x - turn * np.round((x - (self.shape[1] - 1) / 2) / turn)
        return x, y

    @cached_property
    def steps(self) -> Floats:
        """The nominal width and height of a pixel, in deg."""
        return np.asarray(np.linalg.norm(self.wcs.pixel_scale_matrix, axis=0))

    @property
    def _turn(self) -> float | None:
        """The columns in 360 deg, for a cylindrical projection."""
        cylinder = self._keywords["CTYPE1"][5:] in ("CAR", "CEA", "MER")
        return float(360 / self.steps[0]) if cylinder else None

    @property
    def period(self) -> int | None:
        """The columns in one turn, if the grid closes around the sky."""
        turn = self._turn
        closed = turn and self.shape[1] > turn - 0.01 and abs(turn - round(turn)) < 0.01
        return round(turn) if turn and closed else None

    def contains(self, directions: PositionLike) -> Bools:
        """Whether each direction is on the grid, edges included."""
        x, y = self.position_of(directions)
        rows, columns = self.shape
        across = np.abs(x - (columns - 1) / 2) < columns / 2 + 1e-3
        return np.asarray(across & (np.abs(y - (rows - 1) / 2) < rows / 2 + 1e-3))

    def pixels_of(self, lon: QuantityLike, lat: QuantityLike) -> Ints:
        """The flat index of each position in the grid's own frame, or -1 outside the grid."""
        x, y = np.floor(np.array(self._position(in_unit("deg", lon), in_unit("deg", lat))) + 0.5)
        inside = (x >= 0) & (x < self.shape[1]) & (y >= 0) & (y < self.shape[0])
        return np.where(inside, y * self.shape[1] + x, -1).astype(np.int64)

    @cached_property
    def directions(self) -> Floats:
        """Of the pixels' centres, shape (3, ny, nx)."""
        y, x = np.indices(self.shape, sparse=True)
        return frozen(self.directions_at(x, y))

    @cached_property
    def _corners(self) -> Floats:
        y, x = np.indices((self.shape[0] + 1, self.shape[1] + 1), sparse=True)
        return self.directions_at(x - 0.5, y - 0.5)

    @cached_property
    def solid_angle(self) -> Floats:
        """In sr: half the cross product of each pixel's diagonals."""
        at = self._corners
        across = np.cross(at[:, 1:, 1:] - at[:, :-1, :-1], at[:, 1:, :-1] - at[:, :-1, 1:], axis=0)
        return frozen(np.asarray(np.linalg.norm(across, axis=0) / 2))

    @property
    def center(self) -> Floats:
        """The ICRS unit vector of the middle of the grid."""
        return self.directions_at((self.shape[1] - 1) / 2, (self.shape[0] - 1) / 2)

    @cached_property
    def cone(self) -> Cone:
        """The cone about the centre that holds all pixels."""
        ra, dec = lon_lat(self.center)
        radius = float(separation(self._corners, self.center).max())
        return Cone(float(ra), float(dec), radius if radius < 120 else 180.0)

    def inside(self, cone: Cone | None) -> Bools:
        """Whether each pixel lies wholly inside `cone`, or on the sky at all."""
        good = np.isfinite(self._corners[0]) & (cone or ALL_SKY).contains(self._corners)
        return np.asarray(good[1:, 1:] & good[:-1, :-1] & good[1:, :-1] & good[:-1, 1:])
