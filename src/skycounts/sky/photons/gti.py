"""Mission time, and the GTI table and time keywords that all LAT files share."""

from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from skycounts import __version__
from skycounts.core.errors import InputError
from skycounts.sky.intervals import Intervals
from skycounts.sky.io.fitsfile import column_in, extension, open_fits

_EPOCH = datetime(2001, 1, 1, tzinfo=UTC)


def mission_time(time: float | str | date) -> float:
    """Mission elapsed time (MET) in s, from that number or from an ISO date (UTC by default).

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
            moment = datetime.fromisoformat(str(time))
        except ValueError:
            raise InputError(
                f"'{time}' is neither a mission time in s nor a date such as 2021-06-12T12:00."
            ) from None
        from astropy.utils.iers import LeapSeconds

        moment, leaps = moment.replace(tzinfo=moment.tzinfo or UTC), LeapSeconds.from_erfa()
        passed = (datetime(y, m, 1, tzinfo=UTC) for y, m in leaps.iterrows("year", "month"))
        return (moment - _EPOCH).total_seconds() + sum(_EPOCH < leap <= moment for leap in passed)
    if np.isnan(seconds):
        raise InputError("a time cannot be NaN.")
    return seconds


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
