"""What a posterior says about each component: its photons, its flux and its sources."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from skycounts.core.arrays import Floats
from skycounts.core.errors import about
from skycounts.emission.galaxy.source_counts import SourceCounts
from skycounts.fluxpdf.model.sky_model import SkyModel
from skycounts.fluxpdf.observation import Observation
from skycounts.inference.posterior import summarize
from skycounts.sky.maps.healpix import HealpixGrid

DISTINGUISHABLE = 3.0
"""Sources whose `graininess` is below this cannot be told from smooth emission."""


def solid_angle(where: Observation) -> float | None:
    """Of the region, in sr, if its pixels have a known size."""
    if isinstance(where.grid, HealpixGrid):
        return 4 * np.pi * len(where) / where.grid.size
    return (
        None if where.grid is None else len(where) * float(np.radians(where.grid.pixel_size)) ** 2
    )


def component_draws(
    model: SkyModel, points: Floats, where: Observation | None = None
) -> dict[str, dict[str, Floats]]:
    """Each component's quantities at each point, in the fitted region or `where`.

    They are `counts`; `flux_fraction`, those counts over the observed ones; and, with an
    exposure, `flux` in photons / cm2 / s and `intensity` in photons / cm2 / s / sr.
    """
    where = model.observation if where is None else where
    draws = {}
    for name, scale in model.scales(points).items():
        with about(name):
            counts_map = model.counts_map(name, where)
        draws[name] = own = {"counts": scale * counts_map.sum()}
        if where.has_counts:
            own["flux_fraction"] = own["counts"] / max(where.counts.sum(), 1)
        if where.exposure_map is not None:
            own["flux"] = scale * np.sum(counts_map / where.relative_exposure) / where.mean_exposure
            if area := solid_angle(where):
                own["intensity"] = own["flux"] / area
    return draws


def summarize_components(draws: Mapping[str, Mapping[str, Floats]]) -> dict[str, Any]:
    return {name: {key: summarize(v) for key, v in own.items()} for name, own in draws.items()}


def source_count_draws(
    model: SkyModel, points: Floats, where: Observation | None = None
) -> dict[str, SourceCounts]:
    """Each population's dN/dS at each point, for all sources in the fitted region or `where`.

    S is in counts at the fitted region's mean exposure, so that dN/dF is that exposure times dN/dS.
    """
    where = model.observation if where is None else where
    exposure, draws = where.exposure_relative_to(model.observation), {}
    for term, counts in zip(model.populations, model.emission(points).sources, strict=True):
        share = np.sum(model.counts_map(term.name, where) / exposure) / term.density_unit
        draws[term.name] = counts.scaled(share)
    return draws


def graininess(model: SkyModel, points: Floats) -> dict[str, Floats]:
    """By how many standard deviations each population raises the pixels' scatter above Poisson's.

    Sources too bright to be expected even once are left out.
    """
    if not model.populations:
        return {}
    seen, scales = model.observation, model.scales(points)
    mean = sum(scales[name].mean() * model.counts_map(name, seen) for name in scales)
    found = {}
    for term, counts in zip(model.populations, model.emission(points).sources, strict=True):
        brightest = [counts[row].counts_at_rank(np.ones(1))[0] for row in range(len(points))]
        added = term.density * seen.relative_exposure**2 * seen.fractions.moment(2)
        pull = np.sqrt(np.sum((added / np.maximum(mean, 1e-300)) ** 2) / 2)
        found[term.name] = pull * counts.moment(2, below=brightest)
    return found
