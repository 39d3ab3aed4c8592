"""From the settings of a sky to its observations and models."""

import re
from collections.abc import Collection, Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from skycounts.commands.fluxpdf.settings import components as settings
from skycounts.commands.fluxpdf.settings.sky import Band, PSFSettings, RegionSettings, Sky
from skycounts.commands.settings.values import MapFile, value_of
from skycounts.core.errors import InputError, about, unknown
from skycounts.core.text_tables import read_numbers
from skycounts.fluxpdf.checks.perturbations import split_hemispheres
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
        counts: HealpixMap | HealpixGrid
        counts = (
            self._map(data.counts)
            if data.counts
            else HealpixGrid(data.nside or 0, data.frame or "galactic")
        )
        exposure = self._map(data.exposure) if isinstance(data.exposure, MapFile) else data.exposure
        with about("psf"):
            psf = _psf(band.psf) if band.psf else None
        self.simulated = isinstance(counts, HealpixMap) and counts.simulated
        if data.photons and isinstance(counts, HealpixGrid):
            from skycounts.commands.lat.observation import healpix_inputs

            photons, grid = data.photons, counts
            maps_in = partial(healpix_inputs, photons, photons.selection, grid)
            with about("data.photons"):
                made = maps_in(np.flatnonzero(region.mask(grid)), photons.spectral_index)
            if also:
                with about("report_region"):
                    both = np.flatnonzero(region.mask(grid) | self.region(also).mask(grid))
                    made = replace(maps_in(both, photons.spectral_index), psf=made.psf)
            counts, exposure, psf = made.counts, made.exposure, made.psf
            self.notes, self.simulated = list(made.notes), made.simulated
        self.observation = Observation(counts, psf=psf, exposure=exposure, region=region)

    def _map(self, source: MapFile) -> HealpixMap:
        if source not in self._maps:
            frame, ordering = self._band.data.frame, self._band.data.ordering
            self._maps[source] = read_healpix(
                source.file, frame=frame, ordering=ordering, column=source.column
            )
        return self._maps[source]

    def region(self, region: RegionSettings) -> Region:
        return Region(
            center=region.center.coordinate() if region.center else None,
            radius=region.radius if len(region.radius) == 2 else region.radius[0],
            min_abs_latitude=region.min_abs_latitude,
            latitude=region.latitude,
            longitude=region.longitude,
            exclude=[self._map(mask) for mask in region.exclude],
            include=[self._map(mask) for mask in region.include],
        )

    def component(self, name: str) -> Component:
        if name not in self._components:
            with about(f"components.{name}"):
                self._components[name] = self._build(self._band.components[name])
        return self._components[name]

    def components(self, names: Collection[str]) -> dict[str, Component]:
        return {name: self.component(name) for name in names if name in self._band.components}

    def _build(self, given: Any) -> Component:
        seen = self.observation
        if isinstance(given, settings.GalacticSourcesComponent):
            size = (
                self._photons_of(given.match) if given.match else value_of(given.total_counts or 0)
            )
            return galactic_population(given.galactic_sources.build(), seen, size)
        numbers = {
            key: value_of(value)
            for key in (
                "norm",
                "source_share",
                "amplitude",
                "total_counts",
                "total_flux",
                "brightness",
            )
            if (value := getattr(given, key, None)) is not None
        }
        options: dict[str, Any] = {"units": getattr(given, "units", "flux"), **numbers}
        if given.breaks is not None:
            options |= {
                "breaks": [value_of(value) for value in given.breaks],
                "slopes": [value_of(value) for value in given.slopes],
                "break_units": given.break_units,
                "relative_breaks": given.relative_breaks,
            }
        [kind] = settings.kinds_in(given)
        origin = getattr(given, kind)
        source: Map | None = None
        if isinstance(origin, MapFile):
            source = self._map(origin)
        elif origin != "uniform":
            source = FluxMap(origin.build(), seen.grid, seen.psf)
            if getattr(origin, "analytic", False):
                self.notes.append(ANALYTIC_NOTE)
        if kind == "population":
            return Population(source, **options)
        return SplitTemplate(source, **options) if given.breaks else Template(source, **options)

    def _photons_of(self, name: str) -> float:
        others = [
            key for key, each in self._band.components.items() if not getattr(each, "match", None)
        ]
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
        self._shared, self.bands = set(sky.shared), {}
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
        bins, shared = {}, set()
        for label, band in self.bands.items():
            components = band.components(names)
            if hemispheres:
                components = split_hemispheres(components, hemispheres, band.observation)
            bins[label] = SkyModel(band.observation, components)
            for name in bins[label].parameters.names:
                whole = re.sub(r" (north|south)(\.\w+(\.\d+)?)$", r"\2", name)
                own = {name, whole} if hemispheres else {name}
                lists = {re.sub(r"\.\d+$", "", each) for each in own}  # all breaks or slopes
                if self._shared & (own | lists):
                    shared.add(name)
        return JointModel(bins, shared)

    def models(
        self, lists: Mapping[str, list[str]], hemispheres: Collection[str] = ()
    ) -> dict[str, JointModel]:
        return {name: self.model(names, hemispheres) for name, names in lists.items()}
