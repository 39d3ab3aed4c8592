"""From the settings of a sky to its observations and models."""

from collections.abc import Collection, Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from skycounts.commands.fluxpdf.settings import components as settings
from skycounts.commands.fluxpdf.settings.sky import Band, PSFSettings, RegionSettings, Sky
from skycounts.commands.settings.values import MapFile, value_of
from skycounts.core.errors import InputError, about, unknown
from skycounts.core.text_tables import read_numbers
from skycounts.fluxpdf.checks.perturbations import hemisphere_names, split_hemispheres
from skycounts.fluxpdf.likelihoods.joint import JointModel
from skycounts.fluxpdf.model.components import Component, Population, SplitTemplate, Template
from skycounts.fluxpdf.model.projection import FluxMap, galactic_population
from skycounts.fluxpdf.model.sky_model import SkyModel
from skycounts.fluxpdf.observation import Map, Observation
from skycounts.sky.maps.healpix import HealpixGrid, HealpixMap
from skycounts.sky.maps.healpix_files import read_healpix
from skycounts.sky.psf import GaussianPSF, KingPSF, RadialPSF, TabulatedPSF
from skycounts.sky.regions import Region


class BandModels:
    """One energy bin: its observation, and its components, each built when first needed."""

    def __init__(self, band: Band, also: RegionSettings | None = None) -> None:
        """Maps that are made from photons cover the region `also` too."""
        self._band, self._maps = band, dict[MapFile, HealpixMap]()
        self._components: dict[str, Component] = {}
        self.notes: list[str] = []
        data = band.data
        with about("region"):
            region = self.region(band.region)
        stand_in = partial(HealpixGrid, data.nside or 0, data.frame or "galactic")
        counts = self._map(data.counts) if data.counts else stand_in()
        exposure = self._map(data.exposure) if isinstance(data.exposure, MapFile) else data.exposure
        with about("psf"):
            psf = _psf(band.psf) if band.psf else None
        self.simulated = isinstance(counts, HealpixMap) and counts.simulated
        if data.photons and isinstance(counts, HealpixGrid):
            from skycounts.commands.lat.observation import open_observation
            from skycounts.lat.energy_band import band_maps

            photons, grid = data.photons, counts
            with about("data.photons"):
                maps_in = partial(band_maps, open_observation(photons, photons.selection), grid)
                made = maps_in(region.mask(grid).nonzero()[0], photons.spectral_index)
            if also:
                with about("report_region"):
                    [both] = (region.mask(grid) | self.region(also).mask(grid)).nonzero()
                    made = replace(maps_in(both, photons.spectral_index), psf=made.psf)
            counts, exposure, psf = made.counts, made.exposure, made.psf
            self.notes, self.simulated = list(made.notes), made.simulated
        self.observation = Observation(counts, psf=psf, exposure=exposure, region=region)

    def _map(self, source: MapFile) -> HealpixMap:
        if source not in self._maps:
            data = self._band.data
            read = partial(read_healpix, frame=data.frame, ordering=data.ordering)
            self._maps[source] = read(source.file, column=source.column)
        return self._maps[source]

    def region(self, region: RegionSettings) -> Region:
        given: dict[str, Any] = dict(region, center=region.center and region.center.coordinate())
        given |= {key: list(map(self._map, given[key])) for key in ("exclude", "include")}
        given["radius"] = [0, *region.radius][-2:]
        return Region(**given)

    def component(self, name: str) -> Component:
        if name not in self._components:
            with about(f"components.{name}"):
                self._components[name] = self._build(self._band.components[name])
        return self._components[name]

    def components(self, names: Collection[str]) -> dict[str, Component]:
        return {name: self.component(name) for name in names if name in self._band.components}

    def _build(self, given: Any) -> Component:
        observation, [kind] = self.observation, settings.kinds_in(given)
        options = {key: value_of(value) for key, value in given if key != kind}
        options.setdefault("units", "flux")
        if isinstance(given, settings.GalacticSourcesComponent):
            size = self._photons_of(given.match) if given.match else options["total_counts"]
            return galactic_population(given.galactic_sources.build(), observation, size)
        origin = getattr(given, kind)
        source: Map | None = None
        if isinstance(origin, MapFile):
            source = self._map(origin)
        elif origin != "uniform":
            source = FluxMap(origin.build(), observation.grid, observation.psf)
            if getattr(origin, "analytic", False):
                self.notes.append(ANALYTIC_NOTE)
        if kind == "population":
            return Population(source, **options)
        if given.breaks:
            return SplitTemplate(source, **options)
        return Template(source, options["norm"], units=options["units"])

    def _photons_of(self, name: str) -> float:
        others = [k for k, v in self._band.components.items() if not getattr(v, "match", None)]
        if name not in others:
            raise unknown("component to match", name, others)
        model = SkyModel(self.observation, self.components([name]))
        if model.parameters:
            raise InputError(
                f"'{name}' has free parameters, so it cannot be matched. Give total_counts."
            )
        return float(model.mean_maps([])[name].sum())


ANALYTIC_NOTE = "The diffuse background is an analytic stand-in, not a fitted model of the Galaxy."


def _psf(psf: PSFSettings) -> RadialPSF | None:
    if psf.gaussian:
        return GaussianPSF(psf.gaussian.sigma)
    if psf.king:
        return KingPSF(psf.king.sigma, psf.king.gamma, psf.king.fraction)
    return _read_psf_table(psf.table) if psf.table else None


def _read_psf_table(path: Path) -> RadialPSF:
    with about(path):
        radius, density, *others = read_numbers(path, columns=2).T
        if others:
            raise InputError("a PSF table has two columns: the radius in deg, and the brightness.")
        return TabulatedPSF(radius, density)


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

    def model(self, names: Collection[str], hemispheres: Collection[str] = ()) -> JointModel:
        bins = {}
        for label, band in self.bands.items():
            components = split_hemispheres(band.components(names), hemispheres, band.observation)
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
