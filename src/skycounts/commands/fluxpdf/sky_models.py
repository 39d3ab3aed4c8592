"""From the settings of a sky to its observations and models."""

from collections.abc import Collection, Mapping
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from skycounts.commands.fluxpdf.band_inputs import BandInputs
from skycounts.commands.fluxpdf.settings import components as settings
from skycounts.commands.fluxpdf.settings.band import Band, RegionSettings
from skycounts.commands.fluxpdf.settings.sky import Sky
from skycounts.commands.settings.physics import DarkMatterSettings, DiffuseSettings, band_of
from skycounts.commands.settings.values import MapFile, value_of
from skycounts.core.errors import InputError, about, unknown
from skycounts.fluxpdf.checks.injection import with_room
from skycounts.fluxpdf.checks.perturbations import hemisphere_names, split_hemispheres
from skycounts.fluxpdf.likelihoods.joint import JointModel
from skycounts.fluxpdf.model.blends import free_slope, mixture
from skycounts.fluxpdf.model.components import (
    Blend,
    Component,
    Population,
    SplitTemplate,
    Template,
    Units,
)
from skycounts.fluxpdf.model.images import ImageMap, image_template
from skycounts.fluxpdf.model.known_sources import catalog_template
from skycounts.fluxpdf.model.projection import galactic_population, shape_template, smooth_emission
from skycounts.fluxpdf.model.sky_model import SkyModel
from skycounts.inference.priors import Prior

ANALYTIC_NOTE = "The diffuse background is an analytic stand-in, not a fitted model of the Galaxy."


class BandModels(BandInputs):
    """One energy bin with its components, each built when first needed."""

    def __init__(self, band: Band, also: RegionSettings | None = None) -> None:
        super().__init__(band, also)
        self._components: dict[str, Component] = {}

    def component(self, name: str) -> Component:
        if name not in self._components:
            with about(f"components.{name}"):
                self._components[name] = self._build(self.band.components[name])
        return self._components[name]

    def components(self, names: Collection[str]) -> dict[str, Component]:
        return {name: self.component(name) for name in names if name in self.band.components}

    def _build(self, given: Any) -> Component:
        [kind] = settings.kinds_in(given)
        origin, options = getattr(given, kind), {k: value_of(v) for k, v in given if k != kind}
        if isinstance(given, settings.GalacticSourcesComponent):
            size = self._photons_of(given.match) if given.match else options["total_counts"]
            return galactic_population(origin.build(), self.observation, size)
        if isinstance(given, settings.PopulationSettings):
            if origin != "uniform" and self.is_image(origin):
                image = ImageMap(origin.file, self.observation.healpix)
                return replace(Population(image, **options), units="flux")
            return Population(None if origin == "uniform" else self.map(origin), **options)
        smooth = self._smooth(origin, options["norm"], options.get("units", "flux"))
        if not options.get("breaks"):
            return smooth
        if isinstance(smooth, Blend):
            raise InputError("a source_share needs a fixed slope. Fix it, or add a population.")
        return replace(SplitTemplate(smooth.map, **options), units=smooth.units)

    def _smooth(self, origin: Any, norm: Any, units: Units) -> Template:
        observation, energy = self.observation, self.band.data.band
        match origin:
            case MapFile() if self.is_image(origin):
                return image_template(origin.file, observation, norm, units=units)
            case MapFile():
                return Template(self.map(origin), norm, units=units)
            case settings.DiffuseModel():
                return self._smooth(origin.diffuse, norm, units)
            case DiffuseSettings():
                self.notes += [ANALYTIC_NOTE] * origin.analytic
                return smooth_emission(origin.build(energy), observation, norm)
            case DarkMatterSettings():
                halo, units = origin.build(energy), "flux" if origin.mass else "counts"
                if isinstance(slope := value_of(origin.halo.slope), Prior):
                    return free_slope(halo, observation, slope, norm, units=units)
                flux: Any = smooth_emission(halo(), observation, norm)
                return flux if origin.mass else shape_template(flux.map, observation, norm)
            case dict():
                models = {name: self._smooth(model, 1.0, units) for name, model in origin.items()}
                return mixture(models, observation, norm)
            case "catalog":
                folder = self.band.catalog.archive if self.band.catalog else None
                return catalog_template(
                    self.catalog, observation, band_of(energy), norm, extended_sources=folder
                )
        return Template(None, norm, units=units)

    def _photons_of(self, name: str) -> float:
        others = [k for k, v in self.band.components.items() if not getattr(v, "match", None)]
        if name not in others:
            raise unknown("component to match", name, others)
        model = SkyModel(self.observation, self.components([name]))
        if model.parameters:
            raise InputError(
                f"'{name}' has free parameters, so it cannot be matched. Give total_counts."
            )
        return float(model.mean_maps([])[name].sum())


class SkyModels:
    """All energy bins of a sky."""

    def __init__(self, sky: Sky, also: RegionSettings | None = None) -> None:
        self._shared, self.bands = sky.shared_keys, {}
        for label, band in sky.energy_bins.items():
            with about(f"energy bin '{label}'") if label else nullcontext():
                self.bands[label] = BandModels(band, also)

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for band in self.bands.values() for note in band.notes))

    @property
    def simulated(self) -> bool:
        return any(band.simulated for band in self.bands.values())

    @property
    def has_counts(self) -> bool:
        return all(band.observation.has_counts for band in self.bands.values())

    def model(
        self,
        names: Collection[str],
        hemispheres: Collection[str] = (),
        injected: Mapping[str, float] | None = None,
    ) -> JointModel:
        """`injected` has the norms at which components were added to the counts."""
        bins = {}
        for label, band in self.bands.items():
            components = split_hemispheres(band.components(names), hemispheres, band.observation)
            for name, norm in (injected or {}).items():
                if name in components:
                    components[name] = with_room(components[name], norm)
            bins[label] = SkyModel(band.observation, components)
        shared = {
            f"{piece}.{key}"
            for name, key in self._shared
            for piece in (hemisphere_names(name) if name in hemispheres else [name])
        }
        free = {name for model in bins.values() for name in model.parameters.names}
        return JointModel(bins, shared & free)

    def models(
        self, lists: Mapping[str, list[str]], hemispheres: Collection[str] = ()
    ) -> dict[str, JointModel]:
        return {name: self.model(names, hemispheres) for name, names in lists.items()}
