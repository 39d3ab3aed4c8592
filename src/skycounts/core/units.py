"""Quantities become plain numbers once, at the boundary: angles in deg, energies in MeV."""

from typing import Any

import numpy as np
from astropy import units as u

from skycounts.core.arrays import Floats
from skycounts.core.errors import InputError

# A `Quantity`, text such as "1 GeV", or a sequence of either.
QuantityLike = Any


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


def degrees(angle: QuantityLike) -> float:
    """An angle in deg. A plain number is taken to be in deg."""
    return float(values_in("deg", angle, bare=True))


def mev(energy: QuantityLike) -> Floats:
    """Energies in MeV. A plain number is refused, because GeV and MeV are both in common use."""
    return values_in("MeV", energy)
