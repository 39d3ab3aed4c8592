"""From the keys of a sky model and of a field to sources and binned photons."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from skycounts.commands.lat.settings.sources import SkyModelConfig
from skycounts.commands.lat.settings.template_fit import EventComponents, FTSettings
from skycounts.commands.settings.lat import Selection
from skycounts.core.arrays import Bools, Floats
from skycounts.core.errors import InputError, about, unknown
from skycounts.core.runs.results import checksum
from skycounts.emission.diffuse.cubes import (
    MapCube,
    SpectrumTable,
    read_map_cube,
    read_spectrum_table,
)
from skycounts.emission.sources.model_xml import read_model_xml
from skycounts.emission.sources.source import (
    Source,
    catalog_sources,
    galactic_source,
    isotropic_source,
    require_distinct_names,
)
from skycounts.emission.sources.spatial_forms import Isotropic, SpatialMap
from skycounts.lat.observation import Observation
from skycounts.sky.catalog import Catalog, read_catalog
from skycounts.sky.energy import EnergyBins
from skycounts.sky.maps.wcs import WcsGrid
from skycounts.sky.photons.event_bits import type_cut
from skycounts.sky.sphere import Cone, separation
from skycounts.templatefit.binning import bin_field
from skycounts.templatefit.field import BinnedField, require_size
from skycounts.templatefit.procedure import fit_template_model
from skycounts.templatefit.result import TemplateFit

if TYPE_CHECKING:
    from astropy.coordinates import SkyCoord


class ConfiguredSources:
    """The files of a sky model, opened once for any number of fields."""

    def __init__(
        self, config: SkyModelConfig, settings: EventComponents, catalog: Catalog | None = None
    ) -> None:
        self.catalog = catalog or (
            None if config.catalog == "none" else read_catalog(config.catalog)
        )
        self._templates = config.extended_sources
        self.tables: dict[int, SpectrumTable | None] = {
            c.event_types: read_spectrum_table(c.isotropic) if c.isotropic else None
            for c in settings.components
        }
        galactic, isotropic = config.diffuse.galactic, config.diffuse.isotropic
        files = [component.isotropic for component in settings.components]
        if not isotropic and any(files):
            if not all(files) and not config.model_xml:
                raise InputError(
                    "give every component an isotropic file, or set diffuse.isotropic."
                )
            isotropic = files[0] if all(files) else None
        listed = []
        if config.model_xml:
            listed = read_model_xml(
                config.model_xml, galactic=galactic, isotropic=isotropic, templates=self._templates
            )
        kinds = {type(source.spatial) for source in listed}
        if galactic and MapCube not in kinds:
            listed.append(galactic_source(read_map_cube(galactic)))
        if isotropic and Isotropic not in kinds:
            listed.append(isotropic_source(read_spectrum_table(isotropic)))
        self.listed = [*listed, *(source.build() for source in config.sources)]
        require_distinct_names(self.listed)
        if not (self.listed or self.catalog):
            raise InputError("the sky model is empty. Give diffuse, catalog, model_xml or sources.")

    def sources(self, wanted: Callable[[Floats], Bools]) -> list[Source]:
        """The listed sources, and those of the catalogue that `wanted(directions)` picks.

        A listed source takes the place of the catalogue's source of the same name.
        """
        if not self.catalog:
            return self.listed
        names = {_plain(source.name) for source in self.listed}
        rows = np.flatnonzero(wanted(self.catalog.directions)).tolist()
        rows = [row for row in rows if _plain(self.catalog.names[row]) not in names]
        return [*self.listed, *catalog_sources(self.catalog, rows, self._templates)]

    def direction_of(self, name: str) -> Floats:
        """Of a source, by its name or by one of the catalogue's associations."""
        for source in self.listed:
            if _plain(source.name) == _plain(name) and not source.is_diffuse:
                return np.asarray(source.spatial.center)  # type: ignore[union-attr]
        for key, column in self.catalog.columns.items() if self.catalog else ():
            if column.dtype.kind == "U" and key.startswith(("SOURCE_NAME", "ASSOC")):
                rows = [
                    row for row, text in enumerate(column) if text and _plain(text) == _plain(name)
                ]
                if self.catalog and len(rows) == 1:
                    return self.catalog.directions[:, rows[0]]
        raise InputError(
            f"target: no one source of the model is named '{name}'. Give center instead."
        )


def _plain(name: str) -> str:
    return "".join(name.lower().split()).lstrip("_")


def selection_for(selection: Selection, settings: EventComponents) -> Selection:
    """`selection` with the event types that the components share out."""
    if not (union := sum(component.event_types for component in settings.components)):
        return selection
    if selection.event_types and type_cut(selection.event_types) != type_cut(union):
        raise InputError(
            "selection.event_types and components name different types. Remove the first."
        )
    return selection.model_copy(update={"event_types": union})


def model_files(sources: list[Source], known: list[Path]) -> list[dict[str, str]]:
    """The checksums of the files that `sources` draw on, bar those in `known`."""
    parts = [part for source in sources for part in (source.spatial, source.spectrum.table)]
    files = {
        part.path.resolve()
        for part in parts
        if isinstance(part, MapCube | SpatialMap | SpectrumTable)
    }
    return [{"path": str(file), "sha256": checksum(file)} for file in sorted(files - set(known))]


class TemplateFitter:
    """Builds and fits the template model around any centre."""

    def __init__(
        self,
        observation: Observation,
        sky: ConfiguredSources,
        settings: FTSettings,
        bins: EnergyBins,
    ) -> None:
        self._observation, self._sky, self.settings, self._bins = observation, sky, settings, bins

    def grid(self, center: "SkyCoord") -> WcsGrid:
        given = self.settings
        return WcsGrid.around(center, given.width, given.pixel_size, given.frame, given.projection)

    def exposure_cone(self, center: "SkyCoord") -> Cone:
        """The sky whose livetime the field needs: its own, and that of the PSF's reach."""
        reach = float(np.clip(3 * (self._bins.range[0] / 1e3) ** -0.6, 2, 12))
        return Cone.around(center, self.settings.width / np.sqrt(2) + reach)

    def field(self, center: "SkyCoord") -> BinnedField:
        grid, observation = self.grid(center), self._observation
        require_size(grid.shape, len(self._bins) * max(len(self._sky.tables), 1))
        photons = observation.photons(replace(grid.cone, radius=grid.cone.radius + 0.01))
        return bin_field(
            photons,
            observation.instrument(self.exposure_cone(center)),
            grid,
            self._bins,
            components=self._sky.tables,
            dispersion=self.settings.energy_dispersion,
        )

    def sources(self, grid: WcsGrid) -> list[Source]:
        radius, width = self.settings.source_radius, self.settings.source_width
        if radius is None:
            usual = max(self.settings.width / 2 + 5, grid.cone.radius + 0.5)
            radius = min(width, 90) if width else usual

        def wanted(directions: Floats) -> Bools:
            near = separation(directions, grid.center) <= radius
            if width:
                x, y = grid.position_of(directions)
                offsets = np.abs([x - (grid.shape[1] - 1) / 2, y - (grid.shape[0] - 1) / 2])
                near &= (offsets * grid.pixel_size <= width / 2).all(axis=0)
            return near

        sources, sharp = self._sky.sources(wanted), self.settings.undispersed
        names = [source.name for source in sources]
        with about("undispersed"):
            # fermipy's names for the diffuse sources are let pass, as a model may have neither.
            if wrong := set(sharp) - {*names, "isodiff", "galdiff"}:
                raise unknown("source", min(wrong), names)
        return [replace(s, dispersed=False) if s.name in sharp else s for s in sources]

    def fit(self, center: "SkyCoord") -> TemplateFit:
        field = self.field(center)
        return fit_template_model(field, self.sources(field.grid), self.settings.fit.build())
