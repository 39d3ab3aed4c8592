"""Source spectra, with the names and signs of the Fermitools. Energies are in MeV."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from skycounts.core.arrays import Floats
from skycounts.core.errors import InputError, unknown
from skycounts.core.units import QuantityLike, in_unit, mev, scalar_in
from skycounts.emission.diffuse.cubes import SpectrumTable

_UNITS = {
    **dict.fromkeys(("Scale", "Eb", "Cutoff", "BreakValue", "LowerLimit", "UpperLimit"), "MeV"),
    **dict.fromkeys(("Prefactor", "norm", "Value"), "cm-2 s-1 MeV-1"),
    "Integral": "cm-2 s-1",
}
_COMPLEX_STEP = 1e-30
_LOG_LIMIT = 300.0  # keeps a cut-off spectrum above zero, and a wild trial step finite


def _power_law(energy: Floats, index: Any, scale: Any) -> Any:
    return index * np.log(energy / scale)


def _power_law_by_flux(energy: Floats, index: Any, low: Any, high: Any) -> Any:
    span = np.log(high / low)
    z = (index + 1) * span
    mean = 1 + z / 2 + z * z / 6 if abs(z) < 1e-4 else (np.exp(z) - 1) / z
    return index * np.log(energy / low) - np.log(low * span * mean)


def _broken_power_law(energy: Floats, below: Any, above: Any, knee: Any) -> Any:
    return np.where(energy < np.real(knee), below, above) * np.log(energy / knee)


def _log_parabola(energy: Floats, alpha: Any, beta: Any, scale: Any) -> Any:
    x = np.log(energy / scale)
    return -(alpha + beta * x) * x


def _cutoff(energy: Floats, index: Any, scale: Any, cutoff: Any, b: Any) -> Any:
    return _power_law(energy, index, scale) - (energy / cutoff) ** b


def _cutoff_2(energy: Floats, index: Any, scale: Any, factor: Any, b: Any) -> Any:
    return _power_law(energy, index, scale) - factor * energy**b


def _cutoff_4(energy: Floats, index: Any, scale: Any, d: Any, b: Any) -> Any:
    x = np.log(energy / scale)
    z = b * x
    small = np.abs(z) < 0.01
    safe = np.where(small, 1, z)
    curve = np.where(small, (1 + z / 3 + z * z / 12) / 2, (np.exp(safe) - 1 - safe) / safe**2)
    return index * x - d * x * x * curve


@dataclass(frozen=True)
class _Form:
    log_shape: Callable[..., Any]  # of the energy and of `others`, in their order
    norm: str
    others: Mapping[str, tuple[float, float, float]]  # default, low, high
    shape: tuple[str, ...] = ()  # what is freed along with the norm


_INDEX, _ENERGY, _SHARPNESS = (-2.0, -5.0, 0.0), (1e3, 1.0, 1e7), (1.0, 0.0, 2.0)
_FORMS = {
    "PowerLaw": _Form(_power_law, "Prefactor", {"Index": _INDEX, "Scale": _ENERGY}, ("Index",)),
    "PowerLaw2": _Form(
        _power_law_by_flux,
        "Integral",
        {"Index": _INDEX, "LowerLimit": (1e2, 1.0, 1e7), "UpperLimit": (1e5, 1.0, 1e7)},
        ("Index",),
    ),
    "BrokenPowerLaw": _Form(
        _broken_power_law,
        "Prefactor",
        {"Index1": _INDEX, "Index2": _INDEX, "BreakValue": _ENERGY},
        ("Index1", "Index2"),
    ),
    "LogParabola": _Form(
        _log_parabola,
        "norm",
        {"alpha": (2.0, -5.0, 5.0), "beta": (0.0, -2.0, 2.0), "Eb": _ENERGY},
        ("alpha", "beta"),
    ),
    "PLSuperExpCutoff": _Form(
        _cutoff,
        "Prefactor",
        {"Index1": _INDEX, "Scale": _ENERGY, "Cutoff": (1e4, 1.0, 1e7), "Index2": _SHARPNESS},
        ("Index1", "Cutoff"),
    ),
    "PLSuperExpCutoff2": _Form(
        _cutoff_2,
        "Prefactor",
        {"Index1": _INDEX, "Scale": _ENERGY, "Expfactor": (1e-3, 0.0, 1.0), "Index2": _SHARPNESS},
        ("Index1", "Expfactor"),
    ),
    "PLSuperExpCutoff4": _Form(
        _cutoff_4,
        "Prefactor",
        {"IndexS": _INDEX, "Scale": _ENERGY, "ExpfactorS": (0.1, 0.0, 5.0), "Index2": _SHARPNESS},
        ("IndexS", "ExpfactorS"),
    ),
    "ConstantValue": _Form(np.zeros_like, "Value", {}),
    "FileFunction": _Form(np.zeros_like, "Normalization", {}),
}


def parameter_names(form: str) -> tuple[str, ...]:
    """The parameters of a spectral type, its norm first."""
    if form not in _FORMS:
        raise unknown("spectral type", form, _FORMS)
    return _FORMS[form].norm, *_FORMS[form].others


@dataclass(frozen=True)
class Parameter:
    """A spectral parameter with its bounds: what model XML gives as value times scale.

    Attributes
    ----------
    value, low, high, error
        Plain numbers: energies in MeV, norms in 1 / (cm2 s MeV), `Integral` in 1 / (cm2 s).
    free
        Whether the final fit always frees it.
    """

    value: float
    low: float = -math.inf
    high: float = math.inf
    free: bool = False
    error: float = math.nan

    def __post_init__(self) -> None:
        if not (math.isfinite(self.value) and self.low <= self.value <= self.high):
            raise InputError(
                f"the value {self.value:g} must be finite and within its bounds, "
                f"{self.low:g} to {self.high:g}."
            )


@dataclass(frozen=True, eq=False)
class Spectrum:
    """dN/dE in 1 / (cm2 s MeV), or a factor on a map cube. Make one with `Spectrum.of`.

    Its methods take energies as a `Quantity`, or as plain numbers in MeV. `spectrum["Index"]` is
    the value of a parameter.

    Examples
    --------
    >>> from astropy import units as u
    >>> spectrum = Spectrum.of("PowerLaw", Prefactor=1e-12, Index=-2, Scale=1 * u.GeV)
    >>> print(f"{spectrum.flux([1, 100] * u.GeV):.3g}")
    9.9e-10
    """

    form: str
    entries: tuple[Parameter, ...]  # in the order of `parameter_names`
    table: SpectrumTable | None = None  # of a FileFunction

    def __post_init__(self) -> None:
        if (self.form == "FileFunction") != (self.table is not None):
            raise InputError("a FileFunction needs a file, and no other spectrum takes one.")
        if self.entries[0].value < 0:
            raise InputError(f"{self.norm} must not be negative.")

    @classmethod
    def of(
        cls, form: str, table: SpectrumTable | None = None, **values: QuantityLike | Parameter
    ) -> Self:
        """A spectrum of one of the Fermitools' types, with their names and signs.

        Parameters
        ----------
        form
            The type, such as "PowerLaw" or "LogParabola".
        table
            The table of a "FileFunction".
        **values
            The norm, and any other parameter that is not to have its default. A number or a
            `Quantity` gets the usual bounds; a `Parameter` has its own.
        """
        norm, *others = names = parameter_names(form)
        usual = {norm: (math.nan, 0.0, math.inf), **_FORMS[form].others}
        if wrong := values.keys() - names:
            raise unknown(f"parameter of {form}", min(wrong), names)
        if norm not in values:
            raise InputError(f"{form} needs the parameter {norm}.")
        entries = []
        for name, (default, low, high) in usual.items():
            if not isinstance(given := values.get(name, default), Parameter):
                value, margin = _plain(name, given), float(usual[name] is _INDEX)
                given = Parameter(value, min(low, value - margin), max(high, value + margin))
            entries.append(given)
        spectrum = cls(form, tuple(entries), table)
        with np.errstate(all="ignore"):
            trial = {name: np.float64(spectrum[name]) for name in others}
            if not np.isfinite(spectrum._log_shape(np.array([1e2, 1e4]), trial)).all():
                raise InputError(f"these parameters give no {form}. Are all energies above 0?")
        return spectrum

    @property
    def parameters(self) -> Mapping[str, Parameter]:
        """By name, the norm first."""
        return MappingProxyType(dict(zip(parameter_names(self.form), self.entries, strict=True)))

    def __getitem__(self, name: str) -> float:
        return self.parameters[name].value

    @property
    def norm(self) -> str:
        """The name of the parameter that scales the spectrum."""
        return _FORMS[self.form].norm

    @property
    def norm_and_shape(self) -> tuple[str, ...]:
        """The parameters that fermipy's `free_source` frees."""
        return self.norm, *_FORMS[self.form].shape

    @property
    def free(self) -> tuple[str, ...]:
        """The names of the parameters that are marked as free."""
        return tuple(name for name, parameter in self.parameters.items() if parameter.free)

    def changed(self, field: str, values: Mapping[str, Any]) -> Self:
        """A copy in which `field`, such as "value" or "free", differs for some parameters."""
        parameters = dict(self.parameters)
        for name, value in values.items():
            if name not in parameters:
                raise unknown(f"parameter of {self.form}", name, parameters)
            plain: Any = value if field == "free" else _plain(name, value)
            parameters[name] = replace(parameters[name], **{field: plain})
        return replace(self, entries=tuple(parameters.values()))

    def shape(self, energy: QuantityLike, trial: Mapping[str, float] | None = None) -> Floats:
        """The spectrum for a norm of 1, with `trial` in place of some values."""
        logs = np.clip(self._log_shape(energy, trial or {}), -_LOG_LIMIT, _LOG_LIMIT)
        return np.asarray(np.exp(logs) * (self.table(energy) if self.table else 1))

    def log_gradient(
        self, energy: QuantityLike, names: Sequence[str], trial: Mapping[str, float] | None = None
    ) -> Floats:
        """d ln(shape) / d parameter, shape (names, energy). A complex step is exact to rounding."""
        now = {name: self[name] for name in names} | dict(trial or {})
        steps = [now | {name: now[name] + _COMPLEX_STEP * 1j} for name in names]
        slopes = [self._log_shape(energy, step).imag / _COMPLEX_STEP for step in steps]
        return np.reshape(slopes, (len(names), len(energy)))

    def _log_shape(self, energy: QuantityLike, trial: Mapping[str, complex]) -> Any:
        form = _FORMS[self.form]
        pairs = zip(form.others, self.entries[1:], strict=True)
        return form.log_shape(in_unit("MeV", energy), *(trial.get(n, p.value) for n, p in pairs))

    def density(self, energy: QuantityLike) -> Floats:
        """dN/dE in 1 / (cm2 s MeV)."""
        return self.entries[0].value * self.shape(energy)

    def __call__(self, energy: QuantityLike) -> Floats:
        """As `density`, but the energies must have a unit."""
        return self.density(mev(energy))

    def quadrature(self, edges: QuantityLike) -> tuple[Floats, Floats]:
        """Nodes and weights, in MeV, that integrate the spectrum between any two of `edges`."""
        return log_quadrature(in_unit("MeV", edges))

    def flux(self, energy: QuantityLike, moment: int = 0) -> float:
        """The integral of E^moment dN/dE between two energies, in MeV^moment / (cm2 s)."""
        nodes, weights = self.quadrature(energy)
        return float(np.sum(weights * nodes**moment * self.density(nodes)))


def _plain(name: str, value: QuantityLike) -> float:
    return value if isinstance(value, float) else scalar_in(_UNITS.get(name, ""), value)


def log_quadrature(edges: Floats, step: float = 0.3, order: int = 3) -> tuple[Floats, Floats]:
    """Gauss-Legendre nodes in ln E and their weights dE. No panel is across one of `edges`."""
    logs = np.log(edges)
    cuts = np.r_[0, np.cumsum(np.ceil(np.diff(logs) / step))]
    panels = np.interp(np.arange(cuts[-1] + 1), cuts, logs)
    x, w = np.polynomial.legendre.leggauss(order)
    half = np.diff(panels)[:, None] / 2
    nodes = np.exp(panels[:-1, None] + half * (x + 1))
    return nodes.ravel(), (nodes * half * w).ravel()
