"""From a component to its checked parameters, and from their values to source counts."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from skycounts.core.arrays import Floats
from skycounts.core.errors import InputError, unknown
from skycounts.emission.galaxy.source_counts import SLOPE_LIMITS, SourceCounts, check_shape
from skycounts.fluxpdf.model.components import Component, Population, SplitTemplate, Template
from skycounts.fluxpdf.observation import Observation
from skycounts.inference.parameters import Value
from skycounts.inference.priors import Gaussian, Prior

_SIZES = ("amplitude", "total_counts", "total_flux")


@dataclass(frozen=True, eq=False)
class SourceTerm:
    """One population on the region's pixels."""

    name: str
    component: Population | SplitTemplate
    density: Floats  # each pixel's share of the sources
    density_unit: float  # the sum over the region of the map divided by the relative exposure
    size_key: str  # the parameter that sets how many there are
    counts_per_size: float  # turns that parameter into the sum of S, unless it is the amplitude
    counts_per_break: float
    slope_bounds: Floats  # the lowest and the highest value of each slope, shape (2, slopes)

    @classmethod
    def build(
        cls, name: str, component: Population | SplitTemplate, counts_map: Floats, sky: Observation
    ) -> "SourceTerm":
        if not counts_map.any():
            raise InputError("its map is zero all over the region, so it holds no source.")
        if component.break_units not in ("counts", "flux"):
            raise unknown("break_units", component.break_units, ["counts", "flux"])
        per_break = sky.mean_exposure if component.break_units == "flux" else 1.0
        values = checked_values(component)
        breaks, slopes = (
            np.array([*map(_bounds, row)], float).reshape(-1, 2).T for row in _shape(component)
        )
        if component.relative_breaks:
            np.cumprod(breaks, axis=1, out=breaks)
        else:  # each break at its highest beside neighbours at their lowest, and the reverse
            breaks[:, ::2] = breaks[::-1, ::2].copy()
        check_shape(breaks * per_break, slopes)  # for any value that the priors allow
        density = counts_map / sky.relative_exposure
        unit = float(density.sum())
        key = next(key for key in ("norm", *_SIZES) if key in values)
        if key == "total_flux":
            per_size = sky.mean_exposure
        else:  # photons are the sum of S times the exposure where the sources are
            per_size = unit / (1 if key == "norm" else counts_map.sum())
        return cls(name, component, density / unit, unit, key, per_size, per_break, slopes)

    def source_counts(self, columns: Mapping[str, Floats]) -> SourceCounts:
        """All its sources in the region, for each row of parameter values."""
        count, name = len(self.component.breaks), self.name
        breaks = np.array([columns[f"{name}.breaks.{i + 1}"] for i in range(count)]).T
        slopes = np.array([columns[f"{name}.slopes.{i + 1}"] for i in range(count + 1)]).T
        if self.component.relative_breaks:
            breaks = np.cumprod(breaks, axis=-1)
        brightness = columns.get(f"{name}.brightness", np.ones(1))
        breaks = breaks * (self.counts_per_break * brightness[:, None])
        check_shape(breaks, slopes)
        size = columns[f"{name}.{self.size_key}"]
        if self.size_key == "amplitude":
            return SourceCounts(size / brightness, breaks, slopes)
        size = size * (columns[f"{name}.source_share"] if self.size_key == "norm" else brightness)
        shape = SourceCounts(np.ones(len(size)), breaks, slopes)
        return shape.scaled(size * self.counts_per_size / shape.total_counts())


def _bounds(value: Value) -> tuple[float, float]:
    return (value.low, value.high) if isinstance(value, Prior) else (value, value)


def _cut(value: Value, low: float, high: float) -> Value:
    return value.within(low, high) if isinstance(value, Gaussian) else value


def _within(key: str, value: Value, low: float, high: float = 1e100) -> dict[str, Value]:
    value = _cut(value, low, high)
    if not low <= _bounds(value)[0] <= _bounds(value)[1] <= high:
        limit = f"at least {low:g}" if high == 1e100 else f"between {low:g} and {high:g}"
        raise InputError(f"{key} must be {limit}, but is {value}.")
    return {key: value}


def _positive(value: Value, high: float = math.inf) -> Value:
    if isinstance(value, Gaussian):
        return value.within(1e-6 * value.sigma, min(high, value.mean + 10 * value.sigma))
    return value


def _least_norm(norm: Value) -> float:
    """A smooth norm goes negative only when asked: a Gaussian without a lower bound is cut at 0."""
    return 0.0 if _bounds(norm)[0] == -math.inf else -1e100


def checked_values(component: Component) -> dict[str, Value]:
    """A component's parameters. Gaussian priors are cut to the values that make sense."""
    if isinstance(component, Population):
        sizes = [key for key in _SIZES if getattr(component, key) is not None]
        if len(sizes) != 1:
            raise InputError(f"give exactly one of {', '.join(_SIZES)}.")
        values = _within(sizes[0], getattr(component, sizes[0]), 0)
    elif isinstance(component, Template):
        return _within("norm", component.norm, _least_norm(component.norm))
    else:
        values = _within("norm", component.norm, 0)
        values |= _within("source_share", component.source_share, 0, 1)
    if component.brightness is not None:
        values |= _within("brightness", _positive(component.brightness), 1e-30)
    for kind, row in zip(("breaks", "slopes"), _shape(component), strict=True):
        values |= {f"{kind}.{index}": value for index, value in enumerate(row, 1)}
    return values


def _shape(component: Population | SplitTemplate) -> tuple[list[Value], list[Value]]:
    """The breaks and the slopes, with Gaussian priors cut."""
    breaks = [
        _positive(value, 1 if component.relative_breaks and index > 0 else math.inf)
        for index, value in enumerate(component.breaks)
    ]
    low, high = SLOPE_LIMITS
    return breaks, [
        _cut(value, low if index else 2 + 1e-6, 2 - 1e-6 if index == len(breaks) else high)
        for index, value in enumerate(component.slopes)
    ]
