"""Honour or refuse the unit that a component's map states."""

import re
from dataclasses import replace
from typing import TypeVar

from skycounts.core.errors import InputError
from skycounts.core.units import parse_unit
from skycounts.fluxpdf.model.components import Population, SplitTemplate, Template
from skycounts.fluxpdf.observation import map_in

FLUX, INTENSITY = "cm-2 s-1", "cm-2 s-1 sr-1"

_Component = TypeVar("_Component", bound=Template | Population | SplitTemplate)


def is_flux(unit: str) -> bool:
    parsed = parse_unit(unit) if unit else None
    return parsed is not None and (parsed.is_equivalent(FLUX) or parsed.is_equivalent(INTENSITY))


def is_counts(unit: str) -> bool:
    return bool(re.fullmatch(r"(?i)\W*(counts?|cts?|ph(otons?)?)\W*(pix\w*)?\W*", unit))


def in_plain_units(component: _Component) -> _Component:
    """The component with its map in counts, or in photons / cm2 / s, in each pixel."""
    if not (stated := str(getattr(component.map, "unit", "") or "")):
        return component
    meant = "flux" if is_flux(stated) else "counts" if is_counts(stated) else component.units
    if meant != component.units:
        raise InputError(f"its map states the unit '{stated}'. Set units to {meant}.")
    if isinstance(component, Population) and meant == "flux":  # a density, up to any factor
        return component
    return replace(component, map=map_in(FLUX if meant == "flux" else "", component.map))
