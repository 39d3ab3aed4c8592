"""What a posterior says about each component: its photons, its flux and its sources."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from skycounts.core.arrays import Floats
from skycounts.core.errors import about
from skycounts.fluxpdf.model.components import Blend
from skycounts.fluxpdf.model.sky_model import SkyModel
from skycounts.fluxpdf.observation import Observation
from skycounts.inference.posterior import summarize

DISTINGUISHABLE = 3.0
"""Sources whose `graininess` is below this cannot be told from smooth emission."""


def component_draws(
    model: SkyModel, points: Floats, where: Observation | None = None
) -> dict[str, dict[str, Floats]]:
    """Each component's quantities at each point, in the fitted region or `where`.

    They are `counts`; `flux_fraction`, those counts over the observed ones; and, with an
    exposure, `flux` in photons / cm2 / s and `intensity` in photons / cm2 / s / sr. A mixture
    has the share of each of its models too, as `share_of_NAME`.
    """
    where = model.observation if where is None else where
    draws = {}
    for name, amounts in model.amounts(points).items():
        with about(name):
            maps = model.basis(name, where)
        draws[name] = sizes = {"counts": amounts @ maps.sum(axis=1)}
        if where.has_counts:
            sizes["flux_fraction"] = sizes["counts"] / max(where.counts.sum(), 1)
        if where.exposure_map is not None:
            exposure = where.relative_exposure * where.mean_exposure
            sizes["flux"] = amounts @ np.sum(maps / exposure, axis=1)
            if where.grid:
                area = len(where) * np.radians(where.grid.pixel_size) ** 2
                sizes["intensity"] = sizes["flux"] / area
        if isinstance(blend := model.components[name], Blend):
            shares = (
                amounts * maps.sum(axis=1) / np.where(sizes["counts"], sizes["counts"], 1)[:, None]
            )
            sizes |= {f"share_of_{key}": shares[:, row] for row, key in enumerate(blend.names)}
    return draws


def summarize_components(draws: Mapping[str, Mapping[str, Floats]]) -> dict[str, Any]:
    return {name: {k: summarize(v) for k, v in sizes.items()} for name, sizes in draws.items()}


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
