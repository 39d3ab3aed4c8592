"""Numbers and coordinates as people write them in tables and configurations."""

import math
import re
import warnings

from skycounts.core.errors import InputError

# What may be stated for a coordinate, in deg.
UNITS = dict.fromkeys(("deg", "degree", "degrees", "d", "dms"), 1.0) | {"rad": math.degrees(1)}
UNITS |= dict.fromkeys(("h", "hms", "hr", "hour", "hours", "hourangle"), 15.0)

_TYPESET = str.maketrans("\u2212\u2013\u2032\u2019\u2033\u201d,", "--''\"\".")


def parse_number(cell: str) -> float:
    try:
        if math.isfinite(value := float(cell.translate(_TYPESET))) and "_" not in cell:
            return value
    except ValueError:
        pass
    raise InputError(f"'{cell[:40]}' is not a number. Write it as in 260.05.")


def parse_coordinate(cell: str, axis: str, unit: str = "") -> float:
    """In deg. A sexagesimal right ascension is in hours, unless it or `unit` says degrees."""
    if unit and unit not in UNITS:
        raise InputError(f"the unit '{unit}' is not deg, rad or hourangle.")
    try:
        value = parse_number(cell) * UNITS.get(unit, 1.0)
    except InputError:
        value = _sexagesimal(cell, hours=axis == "ra" and UNITS.get(unit, 15) == 15)
    if abs(value) > (limit := 90 if axis in ("dec", "glat") else 360):
        raise InputError(
            f"'{cell}' is {value:g} deg, beyond {limit}. "
            "Are two columns swapped, or is the unit wrong?"
        )
    return value


def _sexagesimal(cell: str, hours: bool) -> float:
    """`hours` is for an angle that names no unit of its own."""
    from astropy.coordinates import Angle, IllegalMinuteWarning

    text = " ".join(cell.translate(_TYPESET).replace("''", '"').split())
    try:
        with warnings.catch_warnings(action="ignore"):
            warnings.simplefilter("error", IllegalMinuteWarning)
            return float(Angle(text, "deg").deg) * (
                15 if hours and not re.search("[a-z°]", text) else 1
            )
    except (ValueError, TypeError, IllegalMinuteWarning) as error:
        if re.search("minute|second", str(error)):
            raise InputError(f"'{cell}' has more than 59 minutes or seconds.") from None
        return parse_number(cell)  # which raises
