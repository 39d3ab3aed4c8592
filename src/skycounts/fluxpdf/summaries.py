"""What a posterior says about each component: its photons, its flux and its sources."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from skycounts.core.arrays import Floats
from skycounts.core.errors import about
from skycounts.fluxpdf.likelihoods.joint import JointModel, in_bin
from skycounts.fluxpdf.model.sky_model import SkyModel
from skycounts.fluxpdf.observation import Observation
from skycounts.inference.posterior import QUANTILES, summarize

DISTINGUISHABLE = 3.0
"""Sources whose `graininess` is below this cannot be told from smooth emission."""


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
        draws[name] = sizes = {"counts": scale * counts_map.sum()}
        if where.has_counts:
            sizes["flux_fraction"] = sizes["counts"] / max(where.counts.sum(), 1)
        if where.exposure_map is not None:
            exposure = where.relative_exposure * where.mean_exposure
            sizes["flux"] = scale * np.sum(counts_map / exposure)
            if where.grid:
                area = len(where) * np.radians(where.grid.pixel_size) ** 2
                sizes["intensity"] = sizes["flux"] / area
    return draws


def summarize_components(draws: Mapping[str, Mapping[str, Floats]]) -> dict[str, Any]:
    return {name: {k: summarize(v) for k, v in sizes.items()} for name, sizes in draws.items()}


def source_count_bands(
    joint: JointModel, draws: Floats, region: Any = None
) -> dict[str, tuple[Floats, Floats]]:
    """For each population: values of S, and the `QUANTILES` of S dN/dS there, in the region.

    With an exposure, S is a flux in photons / cm2 / s; without, it is in counts.
    """
    found = {}
    for label, model, points in joint.at(draws):
        fitted = model.observation
        where = fitted if region is None else fitted.elsewhere(region)
        for term, sources in zip(model.populations, model.emission(points).sources, strict=True):
            density = model.counts_map(term.name, where) / where.exposure_relative_to(fitted)
            middle = np.median(sources.breaks, axis=0)
            counts = np.geomspace(min(middle[-1], 1) / 10, middle[0] * 30, 120)
            numbers = counts * sources.density(counts) * density.sum() / term.density_unit
            flux = counts if fitted.exposure_map is None else counts / fitted.mean_exposure
            found[in_bin(term.name, label)] = flux, np.quantile(numbers, [*QUANTILES.values()], 0)
    return found


def graininess(model: SkyModel, points: Floats) -> dict[str, Floats]:
    """By how many standard deviations each population raises the pixels' scatter above Poisson's.

    Sources too bright to be expected even once are left out.
    """
    if not model.populations:
        return {}
    observation, scales = model.observation, model.scales(points)
    mean = sum(scales[name].mean() * model.counts_map(name, observation) for name in scales)
    found = {}
    for term, counts in zip(model.populations, model.emission(points).sources, strict=True):
        brightest = [counts[row].counts_at_rank(np.ones(1))[0] for row in range(len(points))]
        added = term.density * observation.relative_exposure**2 * observation.fractions.moment(2)
        pull = np.sqrt(np.sum((added / np.maximum(mean, 1e-300)) ** 2) / 2)
        found[term.name] = pull * counts.moment(2, below=brightest)
    return found
