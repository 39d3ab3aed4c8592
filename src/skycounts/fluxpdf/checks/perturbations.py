"""Checks against a mismodelled background, which can look like point sources."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import xlogy

from skycounts.core.arrays import Floats, Ints
from skycounts.core.errors import InputError, about
from skycounts.core.parallel.threads import thread_map
from skycounts.fluxpdf.fit import ModelFit
from skycounts.fluxpdf.likelihoods.histogram import (
    HistogramLikelihood,
    count_histogram,
    default_max_count,
)
from skycounts.fluxpdf.mocks.simulate import Simulator
from skycounts.fluxpdf.model.components import Component, Population
from skycounts.fluxpdf.model.projection import galactic_directions
from skycounts.fluxpdf.observation import LazyMap, Map, Observation
from skycounts.inference.error_rates import p_value
from skycounts.inference.priors import Prior
from skycounts.sky.maps.healpix import HealpixGrid

_SKIES_PER_POINT = 8
_LEAST_PIXELS = 5  # expected in each cell of the predictive test


@dataclass(frozen=True, eq=False)
class _Hemisphere(LazyMap):
    whole: Map
    observation: Observation
    sign: int

    def values_at(self, pixels: Ints) -> Floats:
        height = np.round(galactic_directions(self.observation, pixels)[2], 12)
        share: Floats = np.heaviside(self.sign * height, 0.5)
        return self.observation.values_at(self.whole, pixels) * share


def _resized(population: Population, half: _Hemisphere) -> Population:
    seen, sizes = half.observation, dict[str, Any]()
    for key in "amplitude", "total_counts", "total_flux":
        if (size := getattr(population, key)) is not None:
            weight = seen.relative_exposure ** (
                (key == "total_counts") - (population.units == "counts")
            )
            if not (own := seen.take(half) @ weight):
                raise InputError("it has no sources in the region, so it cannot be split.")
            share = float(own / (seen.take(half.whole) @ weight))
            sizes[key] = size.scaled(share) if isinstance(size, Prior) else size * share
    return replace(population, in_space=None, **sizes)


def split_hemispheres(
    components: Mapping[str, Component], names: Collection[str], observation: Observation
) -> dict[str, Component]:
    """Each of `names` becomes "NAME north" and "NAME south", with the same priors.

    A population's size, or its prior, is shared between the two as its map is.
    """
    if not isinstance(observation.grid, HealpixGrid):
        raise InputError("north and south need HEALPix maps.")
    split: dict[str, Component] = {}
    for name, component in components.items():
        if name not in names:
            split[name] = component
            continue
        whole = component.map
        if whole is None:  # uniform on the sky
            if isinstance(component, Population):
                whole, component = 1.0, replace(component, units="flux")
            elif observation.exposure_map is None or component.units == "flux":
                whole = 1.0
            else:
                whole, component = 1 / observation.mean_exposure, replace(component, units="flux")
        halves = {
            "north": _Hemisphere(whole, observation, 1),
            "south": _Hemisphere(whole, observation, -1),
        }
        for side, half in halves.items():
            part = replace(component, map=half)
            with about(f"{name} {side}"):
                split[f"{name} {side}"] = (
                    _resized(part, half) if isinstance(part, Population) else part
                )
    return split


def inject(counts: Ints, signal: Floats, seed: int | tuple[int, ...] = 0) -> Ints:
    """Real counts, with Poisson photons of the smooth `signal` added."""
    return counts + np.random.default_rng(seed).poisson(signal)


@dataclass(frozen=True, eq=False)
class Predictive:
    """The observed histogram beside those of mock skies drawn from the posterior."""

    observed: Floats
    mocks: Floats  # (skies, counts)

    @property
    def p_value(self) -> float:
        """The share of mocks whose histogram deviates more from their mean than the data's."""
        mean = self.mocks.mean(axis=0)
        cell = np.unique(np.cumsum(mean[::-1])[::-1] // _LEAST_PIXELS, return_index=True)[1]
        cells = np.add.reduceat(np.vstack([self.observed, self.mocks]), np.sort(cell), axis=1)
        expected = np.maximum(cells.mean(axis=0), 1e-300)
        deviance = np.sum(xlogy(cells, cells / expected) - cells, axis=1)
        return p_value(deviance[1:], deviance[0]).value


def posterior_predictive(fit: ModelFit, skies: int = 200, seed: int = 0) -> dict[str, Predictive]:
    """The flux PDFs that a fitted model predicts, for each energy bin's label."""
    simulator, limits = Simulator(fit.model), {}
    for label, part in fit.likelihood.parts.items():
        given = isinstance(part, HistogramLikelihood) and part.pdf.max_count
        limits[label] = given or default_max_count(part.model.observation.counts)

    def draw(index: int) -> dict[str, Floats]:
        size = min(_SKIES_PER_POINT, skies - index * _SKIES_PER_POINT)
        maps = simulator.at(fit.draws[index % len(fit.draws)]).simulate(size, (seed, index))
        return {label: count_histogram(maps[label], limit) for label, limit in limits.items()}

    drawn = thread_map(draw, range(-(-skies // _SKIES_PER_POINT)))
    return {
        label: Predictive(
            count_histogram(fit.model.bins[label].observation.counts, limit),
            np.vstack([each[label] for each in drawn]),
        )
        for label, limit in limits.items()
    }
