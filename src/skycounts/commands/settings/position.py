"""A position on the sky, as configurations give it."""

from typing import Self

from astropy.coordinates import SkyCoord
from pydantic import model_validator

from skycounts.commands.settings.base import Degrees, Settings
from skycounts.core.errors import InputError


class Position(Settings):
    """Either `ra` and `dec` (ICRS), or `glon` and `glat`."""

    ra: Degrees | None = None
    dec: Degrees | None = None
    glon: Degrees | None = None
    glat: Degrees | None = None

    @model_validator(mode="after")
    def _one_pair(self) -> Self:
        given = [value is not None for value in (self.ra, self.dec, self.glon, self.glat)]
        if given not in ([True, True, False, False], [False, False, True, True]):
            raise InputError("give either ra and dec, or glon and glat.")
        if abs(self.dec or self.glat or 0) > 90:
            raise InputError("dec and glat lie between -90 and 90 deg. Are the two swapped?")
        return self

    def coordinate(self) -> SkyCoord:
        if self.ra is not None:
            return SkyCoord(self.ra, self.dec, unit="deg")
        return SkyCoord(self.glon, self.glat, unit="deg", frame="galactic")
