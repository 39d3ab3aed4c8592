"""Components laid on an observation: from parameter values to smooth means and source counts."""

import copy
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from skycounts.core.arrays import Bools, Floats
from skycounts.core.errors import InputError, about, unknown
from skycounts.emission.galaxy.source_counts import SourceCounts
from skycounts.fluxpdf.model.components import Blend, Component, Population, SplitTemplate, Template
from skycounts.fluxpdf.model.map_units import in_plain_units
from skycounts.fluxpdf.model.source_terms import SourceTerm, checked_values
from skycounts.fluxpdf.observation import Observation
from skycounts.inference.parameters import Parameters, Value


class Emission(NamedTuple):
    """What a model emits, at each of many points in parameter space."""

    norms: Floats  # shape (points, templates)
    sources: list[SourceCounts]  # for each population: all its sources in the region


class SkyModel:
    """Named components on the pixels of one observation.

    Parameters are named `component.norm`, `component.amplitude`, `component.breaks.1`,
    `component.slopes.1` and so on, counting from 1.

    Examples
    --------
    >>> from skycounts import fluxpdf, inference
    >>> sky = fluxpdf.Observation([2, 0, 1], psf=None)
    >>> gas = fluxpdf.Template([1, 2, 3], norm=inference.Uniform(0, 9))
    >>> model = fluxpdf.SkyModel(sky, {"gas": gas})
    >>> model.parameters.names, model.mean_maps([2.0])
    (('gas.norm',), {'gas': array([2., 4., 6.])})
    """

    def __init__(self, observation: Observation, components: Mapping[str, Component]) -> None:
        if not components:
            raise InputError("a model needs at least one component.")
        self.observation, self.components = observation, dict(components)
        self.template_rows: dict[str, slice] = {}  # of `templates`: a `Blend` has several
        self.template_names: list[str] = []
        self.populations: list[SourceTerm] = []
        self.free_components: list[str] = []
        maps, values = list[Floats](), dict[str, Value]()
        for name, component in components.items():
            with about(name):
                if component.units not in ("counts", "flux"):
                    raise unknown("units", component.units, ["counts", "flux"])
                self.components[name] = component = in_plain_units(component)
                checked = checked_values(component) | dict(getattr(component, "shape", {}))
                values |= {f"{name}.{key}": value for key, value in checked.items()}
                if Parameters(checked):
                    self.free_components.append(name)
                counts_map = self.counts_map(name, observation)
                if not isinstance(component, Population):
                    self.template_names.append(name)
                    basis = self.basis(name, observation)
                    self.template_rows[name] = slice(len(maps), len(maps) + len(basis))
                    maps += list(basis)
                if not isinstance(component, Template):
                    self.populations.append(
                        SourceTerm.build(name, component, counts_map, observation)
                    )
        self.templates: Floats = np.reshape(maps, (len(maps), len(observation)))
        self.parameters = Parameters(values)

    def with_counts(self, counts: ArrayLike) -> Self:
        """The same model for other counts in the region's pixels."""
        other = copy.copy(self)
        other.observation = self.observation.with_counts(counts)
        return other

    def counts_map(self, name: str, where: Observation) -> Floats:
        """A component's map with the exposure in it, on this region's pixels or another's."""
        source = self.components[name].map
        values = where.take(1.0 if source is None else source)
        return self.with_exposure(name, values, where.exposure_relative_to(self.observation))

    def basis(self, name: str, where: Observation) -> Floats:
        """The maps that `amounts` multiply, shape (maps, pixels): one, or those of a `Blend`."""
        if not isinstance(blend := self.components[name], Blend):
            return self.counts_map(name, where)[None]
        values = np.array([where.take(source) for source in blend.maps])
        return self.with_exposure(name, values, where.exposure_relative_to(self.observation))

    def with_exposure(self, name: str, values: Floats, exposure: Floats) -> Floats:
        """Values of a component's map in counts, given their relative exposure."""
        component = self.components[name]
        if component.units == "counts" and component.map is not None:
            return values
        in_flux = component.units == "flux" and not isinstance(component, Population)
        return values * exposure * (self.observation.mean_exposure if in_flux else 1)

    def emission(self, points: ArrayLike) -> Emission:
        """The templates' norms and the populations' dN/dS, at one point or many."""
        rows = self.parameters.rows(points)
        columns = self.parameters.columns(rows)
        norms = np.empty((len(rows), len(self.templates)))
        for name, own_rows in self.template_rows.items():
            norms[:, own_rows] = columns[f"{name}.norm"][:, None]
            if isinstance(component := self.components[name], SplitTemplate):
                norms[:, own_rows] *= 1 - columns[f"{name}.source_share"][:, None]
            elif isinstance(component, Blend):
                shape = np.transpose([columns[f"{name}.{key}"] for key in component.shape])
                norms[:, own_rows] *= component.weights(shape)
        sources = [term.source_counts(columns) for term in self.populations]
        if not (np.isfinite(norms).all() and all((s.amplitude >= 0).all() for s in sources)):
            raise InputError("norms must be finite, and amplitudes and shares at least 0.")
        return Emission(norms, sources)

    def stays_positive(self, norms: Floats) -> Bools:
        """For each row of the templates' norms, whether their sum is nowhere negative."""
        allowed = np.asarray((norms >= 0).all(axis=1))
        allowed[~allowed] = (norms[~allowed] @ self.templates >= 0).all(axis=1)
        return allowed

    def amounts(self, points: ArrayLike) -> dict[str, Floats]:
        """What each component's `basis` is multiplied by, shape (points, maps)."""
        norms, sources = self.emission(points)
        amounts = dict.fromkeys(self.components, np.zeros((len(norms), 1)))
        amounts |= {name: norms[:, rows] for name, rows in self.template_rows.items()}
        for term, counts in zip(self.populations, sources, strict=True):
            photons = counts.total_counts()[:, None] / term.density_unit
            amounts[term.name] = amounts[term.name] + photons
        return amounts

    def scales(self, points: ArrayLike) -> dict[str, Floats]:
        """At each point, what each `counts_map` is multiplied by to give its expected counts."""
        return {name: amounts.sum(axis=1) for name, amounts in self.amounts(points).items()}

    def mean_maps(self, point: ArrayLike) -> dict[str, Floats]:
        """The expected counts of each component in each of the region's pixels, at one point."""
        return {
            name: amounts[0] @ self.basis(name, self.observation)
            for name, amounts in self.amounts(point).items()
        }
