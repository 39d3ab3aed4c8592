"""Absorption by the extragalactic background light (EBL), from the tables of ebltable."""

from functools import lru_cache
from typing import Any

import numpy as np

from skycounts.core.arrays import Floats
from skycounts.core.errors import InputError

_MODELS = {4: "franceschini", 5: "finke", 10: "dominguez"}  # by the Fermitools' numbers
_REDSHIFT_STEP = 1e-3


def optical_depth(energy: Floats, redshift: Any, model: Any) -> Any:
    """At energies in MeV; 0 below the model's table. A complex redshift carries a derivative."""
    z, number = float(np.real(redshift)), round(np.real(model))

    def at(z: float) -> Floats:
        return np.interp(np.log(energy), *_curve(number, z), left=0) if z else 0 * energy

    if not np.imag(redshift):
        return at(z)
    return at(z) + 1j * np.imag(redshift) * (at(z + _REDSHIFT_STEP) - at(z)) / _REDSHIFT_STEP


@lru_cache(maxsize=256)
def _curve(number: int, redshift: float) -> tuple[Floats, Floats]:
    table = _table(number)
    if not 0 < redshift <= table.y[-1]:
        raise InputError(f"ebl_model {number} reaches redshift {table.y[-1]:g}, not {redshift:g}.")
    gev, nearest = np.logspace(table.x[0], table.x[-1], 1000), max(redshift, table.y[0])
    return np.log(1e3 * gev), table.opt_depth(nearest, gev / 1e3) * redshift / nearest


@lru_cache(maxsize=len(_MODELS))
def _table(number: int) -> Any:
    if number not in _MODELS:
        known = ", ".join(f"{key} ({name.title()})" for key, name in _MODELS.items())
        raise InputError(f"skycounts has no table for ebl_model {number}. It has {known}.")
    try:
        from ebltable.tau_from_model import OptDepth  # type: ignore[import-untyped]
    except ImportError:
        raise InputError("EblAtten needs ebltable: pip install 'skycounts[ebl]'.") from None
    return OptDepth.readmodel(_MODELS[number])
