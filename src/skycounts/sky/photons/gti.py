"""Mission time, and the GTI table and time keywords that all LAT files share."""

import re
from datetime import UTC, date, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from numpy.typing import ArrayLike

from skycounts import __version__
from skycounts.core.arrays import Floats
from skycounts.core.errors import InputError
from skycounts.core.units import in_unit
from skycounts.sky.intervals import Intervals
from skycounts.sky.io.fitsfile import column_in, extension, open_fits

_EPOCH = datetime(2001, 1, 1, tzinfo=UTC)
_MJD_ZERO = datetime(1858, 11, 17, tzinfo=UTC)


@cache
def _leap_seconds() -> Floats:
    """When each ended, in s of the calendar since the epoch. This table needs no network."""
    from astropy.utils.iers import LeapSeconds

    months = LeapSeconds.from_erfa().iterrows("year", "month")
    days = [datetime(year, month, 1, tzinfo=UTC) for year, month in months]
    ends = np.array([(day - _EPOCH).total_seconds() for day in days])
    return np.asarray(ends[ends > 0])


def mission_time(time: float | str | date) -> float:
    """Mission elapsed time (MET) in s, from that number, an ISO date or "MJD 59377.5" (UTC).

    MET counts from 2001-01-01 UTC, leap seconds included.

    Examples
    --------
    >>> mission_time("2008-08-04T15:43:36")
    239557417.0
    """
    try:
        seconds = float(str(time).removesuffix("s"))
    except ValueError:
        try:
            day = re.fullmatch(r"(?i)\s*MJD *([\d.]+)|([\d.]+) *MJD\s*", str(time))
            moment = (
                _MJD_ZERO + timedelta(float(day[1] or day[2]))
                if day
                else datetime.fromisoformat(str(time))
            )
        except (ValueError, OverflowError):
            raise InputError(
                f"'{time}' is neither a mission time in s nor a date such as 2021-06-12T12:00 "
                "or MJD 59377.5."
            ) from None
        moment = moment.replace(tzinfo=moment.tzinfo or UTC)
        seconds = (moment - _EPOCH).total_seconds()
        return seconds + int(np.searchsorted(_leap_seconds(), seconds, "right"))
    if np.isnan(seconds):
        raise InputError("a time cannot be NaN.")
    return seconds


def mission_mjd(time: ArrayLike) -> Floats:
    """The modified Julian date (UTC) of mission times in s.

    Examples
    --------
    >>> float(mission_mjd(mission_time("2021-06-12T12:00")))
    59377.5
    """
    seconds, leaps = in_unit("s", time), _leap_seconds()
    passed = np.searchsorted(leaps + np.arange(len(leaps)), seconds)
    return np.asarray((_EPOCH - _MJD_ZERO).days + (seconds - passed) / 86400)


def times_in(hdus: fits.HDUList) -> Intervals:
    table = extension(hdus, "GTI", "START", "STOP")
    start, stop = column_in("s", table, "START"), column_in("s", table, "STOP")
    if (epoch := table.header.get("MJDREFI", 51910)) != 51910:
        raise InputError(f"its times count from MJD {epoch}, not 51910. Is it of another mission?")
    if not (np.isfinite(start).all() and np.isfinite(stop).all()):
        raise InputError("its GTI table holds times that are not finite. Write it again.")
    return Intervals.merged(start, stop)


def read_good_times(path: str | Path) -> Intervals:
    """The GTI table of any LAT file: photons, counts, livetime or exposure."""
    with open_fits(path) as hdus:
        return times_in(hdus)


def mission_keywords(times: Intervals | None) -> dict[str, Any]:
    keywords = {
        "TELESCOP": "GLAST",
        "INSTRUME": "LAT",
        "CREATOR": f"skycounts {__version__}",
        "MJDREFI": 51910.0,
        "MJDREFF": 7.4287037037037e-4,
        "TIMEUNIT": "s",
        "TIMEZERO": 0.0,
        "TIMESYS": "TT",
        "TIMEREF": "LOCAL",
    }
    if times is not None:
        keywords |= {"TSTART": times.span[0], "TSTOP": times.span[1]}
    return keywords


def gti_table(times: Intervals) -> fits.BinTableHDU:
    columns = [
        fits.Column("START", "D", "s", array=times.start),
        fits.Column("STOP", "D", "s", array=times.stop),
    ]
    table = fits.BinTableHDU.from_columns(columns, name="GTI")
    table.header.update(
        mission_keywords(times),
        HDUCLASS="OGIP",
        HDUCLAS1="GTI",
        HDUCLAS2="ALL",
        ONTIME=times.duration,
        TELAPSE=times.span[1] - times.span[0],
    )
    return table
