"""`energy_bins: [2 GeV, 5 GeV, 20 GeV]`, spelled out."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import exprel

from skycounts.commands.fluxpdf.settings.components import kinds_in
from skycounts.core.errors import InputError
from skycounts.lat.energy_band import SPECTRAL_INDEX
from skycounts.sky.energy import EnergyBins

_MOST_BINS = 50
_BRIGHTNESS_RANGE = 0.01, 10  # about that of a power law


def bins_between(edges: list[Any], common: dict[str, Any]) -> dict[str, Any]:
    """The changes of each bin: its energies, its own norms, and the brightness of its sources."""
    photons, components = _within(common, "data", "photons"), _within(common, "components")
    if not photons:
        raise InputError("a list of edges needs data.photons. With maps, name each bin's own.")
    if len(edges) > _MOST_BINS + 1:
        raise InputError(f"there can be at most {_MOST_BINS} bins.")
    gev = EnergyBins(edges).edges / 1e3
    index, widths = photons.get("spectral_index"), np.diff(np.log(gev))
    power = 1 - (index if isinstance(index, int | float) else SPECTRAL_INDEX)
    flux = gev[:-1] ** power * widths * exprel(power * widths)
    return {
        f"{low:.6g}-{high:.6g} GeV": {
            "data": {"photons": {"selection": {"energy": [f"{low} GeV", f"{high} GeV"]}}},
            "components": {
                name: _separate(name, settings, flux[number] / flux[0] if number else None)
                for name, settings in components.items()
                if isinstance(settings, dict)
            },
        }
        for number, (low, high) in enumerate(pairwise(gev.tolist()))
    }


def _within(content: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        content = content.get(key) if isinstance(content, dict) else None
    return content if isinstance(content, dict) else {}


def _follows_energy(settings: dict[str, Any]) -> bool:
    physical = _within(settings, "diffuse"), _within(settings, "dark_matter", "spectrum")
    from_files = any({"file", "table"} & set(model) and "energy" not in model for model in physical)
    return from_files or settings.get("template") == "catalog" or "match" in settings


def _separate(name: str, settings: dict[str, Any], relative_flux: float | None) -> dict[str, Any]:
    """What a bin has for itself of one component."""
    change = {}
    if kinds_in(settings) != ["population"]:
        key = "total_counts" if "galactic_sources" in settings else "norm"
        if isinstance(settings.get(key), dict):
            change[key] = settings[key]
        elif not _follows_energy(settings):
            raise InputError(f"'{name}' would be as bright in every bin. Give its {key} a prior.")
    if "brightness" in settings:
        raise InputError(f"'{name}' gets a brightness for each bin. Remove the one that it has.")
    if "breaks" in settings and relative_flux:
        bounds = [float(f"{relative_flux * factor:.3g}") for factor in _BRIGHTNESS_RANGE]
        change["brightness"] = {"log_uniform": bounds}
    return change
