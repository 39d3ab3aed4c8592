"""Components laid on an observation: from parameter values to smooth means and source counts."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from skycounts.core.arrays import Floats
from skycounts.core.errors import InputError, about, unknown
from skycounts.emission.source_counts import SLOPE_LIMITS, SourceCounts, check_shape
from skycounts.fluxpdf.components import Component, Population, SplitTemplate, Template
from skycounts.fluxpdf.observation import Observation
from skycounts.inference.parameters import Parameters, Value
from skycounts.inference.priors import Gaussian, Prior

Columns = Mapping[str, Floats]
_SIZES = ("amplitude", "total_counts", "total_flux")


class Emission(NamedTuple):
    """What a model emits, at each of many points in parameter space."""

    norms: Floats  # shape (points, templates)
    sources: list[SourceCounts]  # for each population: all its sources in the region


@dataclass(frozen=True, eq=False)
class SourceTerm:
    """One population on the region's pixels."""

    name: str
    component: Population | SplitTemplate
    density: Floats  # each pixel's share of the sources
    size_key: str  # the parameter that sets how many there are
    counts_per_size: float  # turns that parameter into the sum of S, unless it is the amplitude
    counts_per_break: float

    def source_counts(self, columns: Columns) -> SourceCounts:
        breaks, slopes = (
            np.stack([columns[f"{self.name}.{key}.{i + 1}"] for i in range(count)], axis=-1)
            for key, count in (
                ("breaks", len(self.component.breaks)),
                ("slopes", len(self.component.slopes)),
            )
        )
        if self.component.relative_breaks:
            breaks = np.cumprod(breaks, axis=-1) * self.counts_per_break
        else:
            breaks *= self.counts_per_break
        size = columns[f"{self.name}.{self.size_key}"]
        if self.size_key == "amplitude":
            return SourceCounts(size, breaks, slopes)
        if isinstance(self.component, SplitTemplate):
            size = size * columns[f"{self.name}.source_share"]
        shape = SourceCounts(np.ones(len(size)), breaks, slopes)
        return shape.scaled(size * self.counts_per_size / shape.total_counts())


class SkyModel:
    """Named components on the pixels of one observation.

    Parameters are named `component.norm`, `component.amplitude`, `component.breaks.1`,
    `component.slopes.1` and so on, counting from 1.
    """

    def __init__(self, observation: Observation, components: Mapping[str, Component]) -> None:
        if not components:
            raise InputError("a model needs at least one component.")
        self.observation, self.components = observation, dict(components)
        self.template_names: list[str] = []
        self.populations: list[SourceTerm] = []
        maps, values = [], {}
        for name, component in components.items():
            with about(name):
                own = _checked_values(component)
                counts_map = self._counts_map(component)
                values |= {f"{name}.{key}": value for key, value in own.items()}
                if not isinstance(component, Population):
                    self.template_names.append(name)
                    maps.append(counts_map)
                if not isinstance(component, Template):
                    self.populations.append(self._source_term(name, component, counts_map, own))
        self.templates: Floats = np.reshape(maps, (len(maps), len(observation)))
        self.parameters = Parameters(values)

    def _counts_map(self, component: Component) -> Floats:
        seen = self.observation
        if component.units not in ("counts", "flux"):
            raise unknown("units", component.units, ["counts", "flux"])
        if component.map is None:
            return seen.relative_exposure
        values = seen.take(component.map)
        if component.units == "counts":
            return values
        scale = 1 if isinstance(component, Population) else seen.mean_exposure
        return values * seen.relative_exposure * scale

    def _source_term(
        self,
        name: str,
        component: Population | SplitTemplate,
        counts_map: Floats,
        values: Mapping[str, Value],
    ) -> SourceTerm:
        seen = self.observation
        if not counts_map.any():
            raise InputError("its map is zero all over the region, so it holds no source.")
        if component.break_units not in ("counts", "flux"):
            raise unknown("break_units", component.break_units, ["counts", "flux"])
        per_break = seen.mean_exposure if component.break_units == "flux" else 1.0
        _check_shape_bounds(component, values, per_break)
        density = counts_map / seen.relative_exposure
        key = next(key for key in ("norm", *_SIZES) if key in values)
        if key == "total_flux":
            per_size = seen.mean_exposure
        else:  # photons are the sum of S times the exposure where the sources are
            per_size = density.sum() / (1 if key == "norm" else counts_map.sum())
        return SourceTerm(name, component, density / density.sum(), key, per_size, per_break)

    def emission(self, points: ArrayLike) -> Emission:
        rows = self.parameters.rows(points)
        columns = self.parameters.columns(rows)
        norms = np.empty((len(rows), len(self.template_names)))
        for index, name in enumerate(self.template_names):
            norms[:, index] = columns[f"{name}.norm"]
            if isinstance(self.components[name], SplitTemplate):
                norms[:, index] *= 1 - columns[f"{name}.source_share"]
        sources = [term.source_counts(columns) for term in self.populations]
        for counts in sources:
            check_shape(counts.breaks, counts.slopes)
        if not all((sizes >= 0).all() for sizes in (norms, *(s.amplitude for s in sources))):
            raise InputError("norms and amplitudes must be at least 0, and shares at most 1.")
        return Emission(norms, sources)

    def mean_maps(self, point: ArrayLike) -> dict[str, Floats]:
        """The expected counts of each component in each pixel, at one point."""
        norms, sources = self.emission(point)
        maps = dict.fromkeys(self.components, np.zeros(len(self.observation)))
        for name, norm, template in zip(self.template_names, norms[0], self.templates, strict=True):
            maps[name] = norm * template
        for term, counts in zip(self.populations, sources, strict=True):
            share = term.density * self.observation.relative_exposure
            maps[term.name] = maps[term.name] + counts.total_counts()[0] * share
        return maps

    def expected_counts(self, points: ArrayLike) -> dict[str, Floats]:
        """The expected photons of each component in the region, at each point."""
        norms, sources = self.emission(points)
        totals = dict.fromkeys(self.components, np.zeros(len(norms)))
        totals |= dict(zip(self.template_names, (norms * self.templates.sum(axis=1)).T, strict=True))
        for term, counts in zip(self.populations, sources, strict=True):
            seen = np.sum(term.density * self.observation.relative_exposure)
            totals[term.name] = totals[term.name] + counts.total_counts() * seen
        return totals


def _bounds(value: Value) -> tuple[float, float]:
    return (value.low, value.high) if isinstance(value, Prior) else (value, value)


def _checked_values(component: Component) -> dict[str, Value]:
    """A component's parameters. Gaussian priors are cut to the values that make sense."""
    ranges: dict[str, tuple[Value, float, float]] = {}
    if isinstance(component, Population):
        sizes = {key: getattr(component, key) for key in _SIZES}
        ranges = {key: (size, 0, math.inf) for key, size in sizes.items() if size is not None}
        if len(ranges) != 1:
            raise InputError(f"give exactly one of {', '.join(_SIZES)}.")
    else:
        ranges["norm"] = component.norm, 0, math.inf
    if isinstance(component, SplitTemplate):
        ranges["source_share"] = component.source_share, 0, 1
    values = {}
    for key, (value, low, high) in ranges.items():
        values[key] = value.within(low, high) if isinstance(value, Gaussian) else value
        if not low <= _bounds(values[key])[0] <= _bounds(values[key])[1] <= high:
            raise InputError(f"{key} must lie between {low:g} and {high:g}, but is {value}.")
    if isinstance(component, Template):
        return values
    for index, value in enumerate(component.breaks):
        if isinstance(value, Gaussian):
            relative = component.relative_breaks and index > 0
            value = value.within(value.mean * 1e-6, 1 if relative else value.mean + 10 * value.sigma)
        values[f"breaks.{index + 1}"] = value
    for index, value in enumerate(component.slopes):
        if isinstance(value, Gaussian):
            low = 2 + 1e-6 if index == 0 else SLOPE_LIMITS[0]
            high = 2 - 1e-6 if index == len(component.breaks) else SLOPE_LIMITS[1]
            value = value.within(low, high)
        values[f"slopes.{index + 1}"] = value
    return values


def _check_shape_bounds(
    component: Population | SplitTemplate, values: Mapping[str, Value], per_break: float
) -> None:
    """Raise if any value that the priors allow gives an impossible dN/dS."""
    breaks, slopes = (
        np.reshape([_bounds(v) for key, v in values.items() if key.startswith(kind)], (-1, 2)).T
        for kind in ("breaks", "slopes")
    )
    if component.relative_breaks:
        breaks = np.cumprod(breaks, axis=1)
    else:  # each break at its highest beside neighbours at their lowest, and the reverse
        odd = np.arange(breaks.shape[1]) % 2 == 1
        breaks = np.where(odd, breaks, breaks[::-1])
    check_shape(breaks * per_break, slopes)
