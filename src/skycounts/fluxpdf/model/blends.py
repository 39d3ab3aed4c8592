"""Templates whose shape is free: a mixture of models, and a halo with a free inner slope."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev

from skycounts.core.arrays import Floats, Ints
from skycounts.core.errors import InputError, about
from skycounts.emission.galaxy.sightlines import Brightness
from skycounts.fluxpdf.model.components import Blend, Template, Units
from skycounts.fluxpdf.model.map_units import in_plain_units
from skycounts.fluxpdf.model.projection import FluxMaps, FluxRow, ScaledMap, shape_template
from skycounts.fluxpdf.observation import LazyMap, Map, Observation
from skycounts.inference.parameters import Value
from skycounts.inference.priors import Gaussian, Prior, Uniform

_STEEPEST = 1.49  # the flux of a halo diverges from a slope of 1.5
_NODES = 7, 13, 25  # slopes to try
_TOLERANCE = 2e-3  # of the last term of their series: the error is several times less


@dataclass(frozen=True, eq=False)
class _RelativeExposure(LazyMap):
    observation: Observation
    scale: float

    def values_at(self, pixels: Ints) -> Floats:
        if (exposure := self.observation.exposure_map) is None:
            return np.full(len(pixels), self.scale)
        factor = self.scale / self.observation.mean_exposure
        return factor * self.observation.values_at(exposure, pixels)


def _flat_shares(cuts: Floats) -> Floats:
    """From uniform values, (points, n - 1), to n shares whose every split is equally likely."""
    ones = np.ones((len(cuts), 1))
    left = np.cumprod(np.c_[ones, (1 - cuts) ** (1 / np.arange(cuts.shape[1], 0, -1))], axis=1)
    return np.asarray(-np.diff(np.c_[left, 0 * ones], axis=1))


def mixture(models: Mapping[str, Template], observation: Observation, norm: Value = 1.0) -> Blend:
    """A template that is a free mixture of several, such as the gas maps of three diffuse models.

    Each is scaled to the photons that the first has in the region, so `norm` means what it does
    for that one. Every split of the photons between them is equally likely beforehand. The free
    parameters `mix.1`, `mix.2`, ... set the split; a fit's `components()` give `share_of_NAME`.

    Parameters
    ----------
    models
        By name. Their own norms are not used.
    observation
        Whose region sets their scale.
    norm
        A number or a prior.

    Examples
    --------
    >>> from skycounts import fluxpdf
    >>> observation = fluxpdf.Observation([3, 1], psf=None)
    >>> maps = {"O": fluxpdf.Template([4, 0]), "F": fluxpdf.Template([1, 1])}
    >>> model = fluxpdf.SkyModel(observation, {"gas": fluxpdf.mixture(maps, observation)})
    >>> model.mean_maps([0.5])
    {'gas': array([3., 1.])}
    """
    if len(models) < 2:
        raise InputError("a mixture needs at least two models.")
    maps, totals = [], []
    for name, given in models.items():
        with about(name):
            model = in_plain_units(given)
            source: Map = 1.0 if model.map is None else model.map
            observation.take(source)
            if model.units == "flux" or model.map is None:
                scale = observation.mean_exposure if model.units == "flux" else 1.0
                source = ScaledMap(source, _RelativeExposure(observation, scale), observation)
            maps.append(source)
            totals.append(observation.take(source).sum())
            if not totals[-1]:
                raise InputError("it is zero all over the region.")
    pairs = zip(maps, totals, strict=True)
    scaled = [ScaledMap(source, totals[0] / total, observation) for source, total in pairs]
    cuts = {f"mix.{number}": Uniform(0, 1) for number in range(1, len(maps))}
    return Blend(
        scaled[0], norm, maps=scaled, shape=cuts, weights=_flat_shares, names=tuple(models)
    )


@dataclass(frozen=True, eq=False)
class _Interpolation:
    """The weights of maps at Chebyshev nodes, times the size, which is interpolated in the log."""

    low: float
    high: float
    log_sizes: Floats

    def __call__(self, values: Floats) -> Floats:
        degree = len(self.log_sizes) - 1
        x = 2 * (values[:, 0] - self.low) / (self.high - self.low) - 1
        weights = chebyshev.chebvander(x, degree) @ _to_series(degree + 1)
        return np.asarray(weights * np.exp(weights @ self.log_sizes)[:, None])


def _to_series(nodes: int) -> Floats:
    """Turns values at the nodes into the coefficients of their Chebyshev series."""
    return np.asarray(np.linalg.inv(chebyshev.chebvander(chebyshev.chebpts2(nodes), nodes - 1)))


def free_slope(
    halo: Callable[[float], Brightness],
    observation: Observation,
    slope: Prior,
    norm: Value = 1.0,
    *,
    units: Units = "counts",
) -> Blend:
    """A halo whose inner slope is a free parameter, `slope`.

    Its map is computed at a few slopes, and interpolated to about 0.1%.

    Parameters
    ----------
    halo
        Gives the emission for a slope, as
        `lambda slope: emission.NFW(slope=slope).annihilation("35 GeV", "2e-26 cm3 / s", 1.7)` does.
    observation
        On a HEALPix grid.
    slope
        A prior within 0 to 1.5. A Gaussian is cut there, and at 5 sigma.
    norm
        A number or a prior.
    units
        With "counts" the halo is a shape, and `norm` is its counts in the region's mean pixel at
        any slope. With "flux" `norm` multiplies the emission as it is given.
    """
    if isinstance(slope, Gaussian):
        reach = 5 * slope.sigma
        slope = slope.within(max(slope.mean - reach, 0), min(slope.mean + reach, _STEEPEST))
    for end in slope.low, slope.high:
        halo(end)  # refuses an impossible slope before any work
    for count in _NODES:
        slopes = np.interp(chebyshev.chebpts2(count), [-1, 1], [slope.low, slope.high]).tolist()
        family = FluxMaps(list(map(halo, slopes)), observation.grid, observation.psf)
        fluxes = [FluxRow(family, row) for row in range(count)]
        values = np.array([observation.take(flux) for flux in fluxes])
        totals = values @ observation.relative_exposure
        logs, values = np.log(totals), values / totals[:, None]
        last_terms = _to_series(count)[-1] @ np.c_[logs, values / values.min(axis=0)]
        if np.abs(last_terms).max() < _TOLERANCE:
            break
    shapes = [shape_template(flux, observation, 1.0) for flux in fluxes]
    in_flux = units == "flux"
    log_sizes = logs + np.log(observation.mean_exposure / len(observation)) if in_flux else 0 * logs
    maps = [shape.map for shape in shapes if shape.map is not None]
    return Blend(
        maps[len(maps) // 2],
        norm,
        units=shapes[0].units,
        maps=maps,
        shape={"slope": slope},
        weights=_Interpolation(slope.low, slope.high, log_sizes),
    )
