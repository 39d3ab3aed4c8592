"""Limits against mass."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from skycounts.core.display import html_summary
from skycounts.emission.dark_matter.spectra import flux_per_strength


@dataclass(frozen=True)
class MassLimit:
    """Strengths are sigma v in cm3 / s, or the decay rate in 1 / s. None means no limit."""

    mass: float  # GeV
    photons: float = 0.0  # of one annihilation or decay, in the data's energies
    strength: float | None = None
    p_value: float | None = None  # local, for an excess with this spectrum
    remark: str | None = None
    expected: Mapping[str, float] = field(default_factory=dict)  # quantiles without a signal
    j_envelope: Mapping[str, float | None] = field(default_factory=dict)
    dwarfs: Sequence[Mapping[str, Any]] = ()


@dataclass(frozen=True, repr=False)
class Limits:
    """Limits against mass, from one method and one spectrum. It prints as its `verdict`.

    Attributes
    ----------
    by_mass
        For each mass: its `mass` in GeV, the limit's `strength` (sigma v in cm3 / s, or the decay
        rate in 1 / s; None where there is no limit), its local `p_value` and `expected` quantiles.
    global_p_value
        The chance, without a signal, of so small a local p-value at any of the masses.
    notes
        What must be read along with the limits.
    """

    method: str
    confidence: float
    decay: bool
    by_mass: Sequence[MassLimit]
    global_p_value: float | None
    notes: Sequence[str]
    model_independent: bool = False

    @property
    def quantity(self) -> str:
        """The key, with its unit, under which `value` is stored."""
        if self.model_independent:
            return "phi_pp_per_s_gev" if self.decay else "phi_pp_cm3_per_s_gev2"
        return "lifetime_s" if self.decay else "sigma_v_cm3_per_s"

    def flux_factor(self, limit: MassLimit, strength: float) -> float:
        """MADHAT's Phi_PP: the photon flux over the J-factor."""
        return strength * limit.photons * flux_per_strength(limit.mass, self.decay)

    def value(self, limit: MassLimit, strength: float | None) -> float | None:
        """A strength as the `quantity`. For a lifetime, the limit is a lower one."""
        if strength is None:
            return None
        if self.model_independent:
            return self.flux_factor(limit, strength)
        return 1 / strength if self.decay else strength

    @property
    def headline(self) -> MassLimit | None:
        """The limit at the mass nearest to 100 GeV."""
        found = [limit for limit in self.by_mass if limit.strength]
        return min(found, key=lambda limit: abs(math.log(limit.mass / 100)), default=None)

    @property
    def verdict(self) -> str:
        """The answer in a sentence."""
        if not (limit := self.headline):
            return f"No limit could be set: {self.by_mass[0].remark}"
        value, level = self.value(limit, limit.strength), f"{100 * self.confidence:g}% confidence"
        unit = "/ s / GeV" if self.decay else "cm3 / s / GeV2"
        bound = f"the lifetime > {value:.2g} s" if self.decay else f"sigma v < {value:.2g} cm3 / s"
        phi, text = f"Phi_PP < {value:.2g} {unit}", f"At {limit.mass:g} GeV, {bound}"
        text = f"{phi if self.model_independent else text} at {level}."
        best = min((m for m in self.by_mass if m.p_value), key=lambda m: m.p_value or 1)
        where = "" if self.model_independent else f" at {best.mass:g} GeV"
        text += f" The largest excess has a local p = {best.p_value:.2g}{where}"
        overall = self.global_p_value
        return text + (f", and a global p = {overall:.2g}." if overall else ".")

    def __repr__(self) -> str:
        return self.verdict

    def _repr_html_(self) -> str:
        rows = [(m.mass, self.value(m, m.strength), m.p_value) for m in self.by_mass]
        return html_summary(self.verdict, ("mass_gev", self.quantity, "p_value"), rows, self.notes)

    def to_dict(self) -> dict[str, Any]:
        """The body of `result.json`."""
        rows = []
        for limit in self.by_mass:
            expected = {key: self.value(limit, band) for key, band in limit.expected.items()}
            if self.quantity == "lifetime_s":  # the inverse turns the bands around
                expected = dict(zip(expected, reversed(expected.values()), strict=True))
            rows.append(
                {
                    "mass_gev": None if self.model_independent else limit.mass,
                    "sigma_v_cm3_per_s": None,
                    "phi_pp_per_s_gev" if self.decay else "phi_pp_cm3_per_s_gev2": limit.strength
                    and self.flux_factor(limit, limit.strength),
                    self.quantity: self.value(limit, limit.strength),
                    "p_value": limit.p_value,
                    "remark": limit.remark,
                    "expected": expected,
                    "j_envelope": {k: self.value(limit, v) for k, v in limit.j_envelope.items()},
                    "dwarfs": limit.dwarfs,
                }
            )
        return {
            "method": self.method,
            "confidence": self.confidence,
            "quantity": self.quantity,
            "global_p_value": self.global_p_value,
            "limits": rows,
        }
