"""The Fermitools' spectral types, with their names and signs. Energies are in MeV.

Each formula is the logarithm of a spectrum of norm 1. It must accept complex parameters, from
which derivatives are taken.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from skycounts.core.arrays import Floats
from skycounts.core.errors import InputError, unknown
from skycounts.emission.sources.absorption import optical_depth

_ENERGIES = "Scale Eb Cutoff BreakValue LowerLimit UpperLimit Ebreak Eabs P1 Ep Mean Sigma"


def _power_law(energy: Floats, index: Any, scale: Any) -> Any:
    return index * np.log(energy / scale)


def _integral(index: Any, low: Any, high: Any, scale: Any) -> Any:
    """Of (E / scale)^index, from low to high."""
    span = np.log(high / low)
    z = (index + 1) * span
    mean = 1 + z / 2 + z * z / 6 if abs(z) < 1e-4 else (np.exp(z) - 1) / z
    return low * (low / scale) ** index * span * mean


def _power_law_by_flux(energy: Floats, index: Any, low: Any, high: Any) -> Any:
    return _power_law(energy, index, low) - np.log(_integral(index, low, high, low))


def _broken_power_law(energy: Floats, below: Any, above: Any, knee: Any) -> Any:
    return np.where(energy < np.real(knee), below, above) * np.log(energy / knee)


def _broken_by_flux(energy: Floats, below: Any, above: Any, knee: Any, low: Any, high: Any) -> Any:
    split = sorted((low, knee, high), key=np.real)[1]
    total = _integral(below, low, split, knee) + _integral(above, split, high, knee)
    return _broken_power_law(energy, below, above, knee) - np.log(total)


def _broken_cutoff(energy: Floats, below: Any, above: Any, knee: Any, onset: Any, fall: Any) -> Any:
    absorbed = np.where(energy > np.real(onset), (energy - onset) / fall, 0)
    return _broken_power_law(energy, below, above, knee) - absorbed


def _smoothly_broken(
    energy: Floats, below: Any, scale: Any, above: Any, knee: Any, beta: Any
) -> Any:
    z = np.log(energy / knee) * (below - above) / beta
    larger = np.where(np.real(z) > 0, z, 0)  # so that no exponential overflows
    softened = larger + np.log(np.exp(-larger) + np.exp(z - larger))
    return _power_law(energy, below, scale) - beta * softened


def _band(energy: Floats, alpha: Any, beta: Any, fall: Any, scale: Any) -> Any:
    if np.real(alpha) <= np.real(beta):
        return _power_law(energy, beta, scale)
    knee = fall * (alpha - beta)
    tail = _power_law(energy, beta, scale) + (alpha - beta) * (np.log(knee / scale) - 1)
    return np.where(energy < np.real(knee), _power_law(energy, alpha, scale) - energy / fall, tail)


def _gaussian(energy: Floats, mean: Any, sigma: Any) -> Any:
    return -(((energy - mean) / sigma) ** 2) / 2 - np.log(sigma * np.sqrt(2 * np.pi))


def _log_parabola(energy: Floats, alpha: Any, beta: Any, scale: Any) -> Any:
    x = np.log(energy / scale)
    return -(alpha + beta * x) * x


def _cutoff(energy: Floats, index: Any, scale: Any, cutoff: Any, b: Any) -> Any:
    return _power_law(energy, index, scale) - (energy / cutoff) ** b


def _cutoff_2(energy: Floats, index: Any, scale: Any, factor: Any, b: Any) -> Any:
    return _power_law(energy, index, scale) - factor * energy**b


def _cutoff_3(energy: Floats, index: Any, scale: Any, factor: Any, b: Any) -> Any:
    return _power_law(energy, index + factor * b, scale) + factor * (1 - (energy / scale) ** b)


def _cutoff_4(energy: Floats, index: Any, scale: Any, d: Any, b: Any) -> Any:
    x = np.log(energy / scale)
    z = b * x
    small = np.abs(z) < 0.01
    safe = np.where(small, 1, z)
    curve = np.where(small, (1 + z / 3 + z * z / 12) / 2, (np.exp(safe) - 1 - safe) / safe**2)
    return index * x - d * x * x * curve


def _cutoff_above(
    energy: Floats, index: Any, scale: Any, onset: Any, fall: Any, linear: Any, square: Any
) -> Any:
    x = np.log(energy / onset)
    absorbed = np.where(np.real(x) > 0, (energy - onset) / fall + (linear + square * x) * x, 0)
    return _power_law(energy, index, scale) - absorbed


def _absorbed(intrinsic: Callable[..., Any], energy: Floats, *values: Any) -> Any:
    *others, strength, redshift, model = values
    return intrinsic(energy, *others) - strength * optical_depth(energy, redshift, model)


@dataclass(frozen=True)
class Form:
    log_shape: Callable[..., Any]  # of the energy and of `others`, in their order
    norm: str
    others: Mapping[str, tuple[float, float, float]]  # default, low, high
    shape: tuple[str, ...] = ()  # what is freed along with the norm


INDEX, _ENERGY, _SHARPNESS = (-2.0, -5.0, 0.0), (1e3, 1.0, 1e7), (1.0, 0.0, 2.0)
_LIMITS = {"LowerLimit": (1e2, 1.0, 1e7), "UpperLimit": (1e5, 1.0, 1e7)}
_BROKEN = {"Index1": INDEX, "Index2": INDEX, "BreakValue": _ENERGY}
_FALL, _ONSET = (1e4, 1.0, 1e7), (10.0, 1.0, 1e7)
_FORMS = {
    "PowerLaw": Form(_power_law, "Prefactor", {"Index": INDEX, "Scale": _ENERGY}, ("Index",)),
    "PowerLaw2": Form(_power_law_by_flux, "Integral", {"Index": INDEX, **_LIMITS}, ("Index",)),
    "BrokenPowerLaw": Form(_broken_power_law, "Prefactor", _BROKEN, ("Index1", "Index2")),
    "BrokenPowerLaw2": Form(_broken_by_flux, "Integral", _BROKEN | _LIMITS, ("Index1", "Index2")),
    "BPLExpCutoff": Form(
        _broken_cutoff, "Prefactor", _BROKEN | {"Eabs": _ONSET, "P1": _FALL}, ("Index1", "Index2")
    ),
    "SmoothBrokenPowerLaw": Form(
        _smoothly_broken,
        "Prefactor",
        {"Index1": INDEX, "Scale": _ENERGY, **_BROKEN, "Beta": (0.2, 0.01, 10.0)},
        ("Index1", "Index2"),
    ),
    "BandFunction": Form(
        _band,
        "norm",
        {"alpha": (-1.0, -5.0, 5.0), "beta": INDEX, "Ep": (0.1, 1e-3, 1e7), "Scale": _ENERGY},
        ("beta",),
    ),
    "Gaussian": Form(_gaussian, "Prefactor", {"Mean": _ENERGY, "Sigma": (1e2, 1e-3, 1e7)}),
    "ExpCutoff": Form(
        _cutoff_above,
        "Prefactor",
        {"Index": INDEX, "Scale": _ENERGY, "Ebreak": _ONSET, "P1": _FALL}
        | dict.fromkeys(("P2", "P3"), (0.0, -5.0, 5.0)),
        ("Index", "P1"),
    ),
    "LogParabola": Form(
        _log_parabola,
        "norm",
        {"alpha": (2.0, -5.0, 5.0), "beta": (0.0, -2.0, 2.0), "Eb": _ENERGY},
        ("alpha", "beta"),
    ),
    "PLSuperExpCutoff": Form(
        _cutoff,
        "Prefactor",
        {"Index1": INDEX, "Scale": _ENERGY, "Cutoff": _FALL, "Index2": _SHARPNESS},
        ("Index1", "Cutoff"),
    ),
    "PLSuperExpCutoff2": Form(
        _cutoff_2,
        "Prefactor",
        {"Index1": INDEX, "Scale": _ENERGY, "Expfactor": (1e-3, 0.0, 1.0), "Index2": _SHARPNESS},
        ("Index1", "Expfactor"),
    ),
    "PLSuperExpCutoff3": Form(
        _cutoff_3,
        "Prefactor",
        {"IndexS": INDEX, "Scale": _ENERGY, "Expfactor2": (1.0, 0.0, 1e2), "Index2": _SHARPNESS},
        ("IndexS", "Expfactor2"),
    ),
    "PLSuperExpCutoff4": Form(
        _cutoff_4,
        "Prefactor",
        {"IndexS": INDEX, "Scale": _ENERGY, "ExpfactorS": (0.1, 0.0, 5.0), "Index2": _SHARPNESS},
        ("IndexS", "ExpfactorS"),
    ),
    "ConstantValue": Form(np.zeros_like, "Value", {}),
    "FileFunction": Form(np.zeros_like, "Normalization", {}),
}


_ABSORPTION = {"tau_norm": (1.0, 0.0, 10.0), "redshift": (0.0, 0.0, 10.0), "ebl_model": (4, 0, 20)}
_ABSORBED = {
    f"EblAtten::{name}": replace(
        form, log_shape=partial(_absorbed, form.log_shape), others={**form.others, **_ABSORPTION}
    )
    for name, form in _FORMS.items()
}


def form_named(name: str) -> Form:
    if form := _FORMS.get(name) or _ABSORBED.get(name):
        return form
    if name == "DMFitFunction":
        raise InputError(
            "skycounts has no DMFitFunction, as it lacks DMFit's tables. Give the source under "
            "`sources` with `dark_matter`, or as a FileFunction."
        )
    raise unknown("spectral type", name, _FORMS)


def unit_of(form: str, parameter: str) -> str:
    if parameter in _ENERGIES.split():
        return "MeV"
    if parameter != form_named(form).norm or parameter == "Normalization":
        return ""
    return "cm-2 s-1" if parameter == "Integral" or form.endswith("Gaussian") else "cm-2 s-1 MeV-1"
