"""Quantities become plain numbers once, at the boundary: angles in deg, energies in MeV."""

import re
import warnings
from functools import reduce
from operator import truediv
from typing import Any

import numpy as np
from astropy import units as u

from skycounts.core.arrays import Floats
from skycounts.core.errors import InputError

# A `Quantity`, text such as "1 GeV", or a sequence of either.
QuantityLike = Any

_ANY_CASE = "keV", "MeV", "GeV", "TeV", "erg", "deg", "rad", "arcmin", "arcsec", "sr", "cm", "kpc"
# From the ways in which files spell units to astropy's. Photons and counts are plain numbers.
_SPELLINGS = {
    r"[{}$]": "",
    r"_|(?<=[a-z^-]\d)(?=[a-z])": " ",
    r"\bper\b": "/",
    r"\b(ph|photons?|cts?|counts?|events?)\b(\^?1\b)?": "",
    r"\b(deg)rees?|\b(rad)ians?|\b(arcmin)utes?|\b(arcsec)onds?|\b(erg)s\b": r"\1\2\3\4\5",
    r"\bsec(onds?)?\b": "s",
    r"\bster(ad)?\b": "sr",
    "°": "deg",
    **{rf"\b{name}(?![a-z])": name for name in _ANY_CASE},
}


def values_in(unit: str, quantity: QuantityLike, *, bare: bool = False) -> Floats:
    """`quantity` as finite numbers in `unit`. With `bare`, a plain number is in that unit."""
    if isinstance(quantity, list | tuple):
        return np.array([values_in(unit, item, bare=bare) for item in quantity])
    try:
        parsed = u.Quantity(quantity, dtype=float)
        if bare and parsed.unit == u.one:
            parsed = parsed * u.Unit(unit)
        values = np.array(parsed.to_value(unit))
    except (TypeError, ValueError, u.UnitsError):
        shown = f"'{quantity}'" if isinstance(quantity, str | int | float) else "this value"
        raise InputError(
            f"{shown} is not a number with a unit like {unit}. Write it as in '1.5 {unit}'."
        ) from None
    if not np.isfinite(values).all():
        raise InputError(f"expected finite values in {unit}, got {quantity}.")
    return values


def in_unit(unit: str, value: QuantityLike) -> Floats:
    """Numbers in `unit`, of any shape: a `Quantity` is converted, and plain numbers are in `unit`.

    This is for hot paths. A plain array is neither copied nor checked, and NaN passes.
    """
    if type(value) is np.ndarray or isinstance(value, int | float | np.number):
        return np.asarray(value, dtype=float)
    if isinstance(value, list | tuple):
        return np.array([in_unit(unit, item) for item in value])
    if isinstance(value, u.Quantity) and value.unit.is_equivalent(unit):
        return np.asarray(value.to_value(unit), dtype=float)
    return values_in(unit, value, bare=True)


def scalar_in(unit: str, value: QuantityLike) -> float:
    """As `in_unit`, for one number, which may be infinite."""
    if (number := in_unit(unit, value)).size != 1:
        raise InputError(f"expected one value in {unit}, got {number.size}.")
    return float(number.item())


def strip_units(instance: object, **units: str) -> None:
    """For a frozen dataclass's `__post_init__`: turn fields that are quantities into numbers."""
    for name, unit in units.items():
        value = getattr(instance, name)
        if hasattr(value[0] if isinstance(value, list | tuple) and value else value, "unit"):
            object.__setattr__(instance, name, in_unit(unit, value)[()])


def degrees(angle: QuantityLike) -> float:
    """An angle in deg. A plain number is taken to be in deg."""
    return scalar_in("deg", values_in("deg", angle, bare=True))


def mev(energy: QuantityLike) -> Floats:
    """Energies in MeV. A plain number is refused, because GeV and MeV are both in common use."""
    return values_in("MeV", energy)


def parse_unit(text: str) -> u.UnitBase | None:
    """A unit as files spell it, such as "ph/cm^2/s/MeV"; None if it is not one."""
    for spelling, ours in _SPELLINGS.items():
        text = re.sub(spelling, ours, text, flags=re.IGNORECASE)
    try:
        with warnings.catch_warnings(action="ignore"):
            above, *below = (u.Unit(term.strip()) for term in re.split(r"/(?![^(]*\))", text))
            return reduce(truediv, below, above)
    except (ValueError, TypeError, ArithmeticError):
        return None


def unit_factor(stated: str | None, unit: str) -> float:
    """What turns a file's numbers into `unit`. They are in `unit` if the file states none."""
    if not (stated := (stated or "").strip()) or stated == unit:
        return 1.0
    if (parsed := parse_unit(stated)) is None or not parsed.is_equivalent(unit):
        raise InputError(
            f"its unit is '{stated}', which cannot be converted to {unit or 'counts'}. "
            "Is it another quantity? If not, correct the unit."
        )
    return float(parsed.to(unit))
