"""The configuration of `skycounts lat fit` and `lat model`, and the settings of the model FT."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from astropy import units as u
from pydantic import BeforeValidator, Field, field_validator, model_validator

from skycounts.commands.lat.settings.fermipy import is_fermipy, translate_fermipy
from skycounts.commands.lat.settings.procedure import ProcedureSettings, Size
from skycounts.commands.lat.settings.sources import SkyModelConfig
from skycounts.commands.settings.base import InputFile, OneOrMore, Settings, as_list, read_yaml
from skycounts.commands.settings.lat import PhotonData, Selection
from skycounts.commands.settings.position import Position
from skycounts.core.errors import InputError, about
from skycounts.sky.energy import EnergyBins
from skycounts.sky.photons.event_bits import partition_of, type_mask

ONLY_FREE = ProcedureSettings(optimize=False, find_sources=False, free_radius=0, free_diffuse=False)


class EventComponent(Settings):
    """Event types that are fitted jointly with the others. A name is short for `event_types`."""

    event_types: Annotated[int, BeforeValidator(lambda types: type_mask(as_list(types)))]
    isotropic: InputFile | None = None
    """The isotropic spectrum of these types."""

    @classmethod
    def _spelled_out(cls, content: Any) -> Any:
        return content if isinstance(content, dict | cls) else {"event_types": content}


class EventComponents(Settings):
    components: list[EventComponent] = Field(default_factory=list)
    energy_dispersion: bool = True

    @field_validator("components")
    @classmethod
    def _apart(cls, components: list[EventComponent]) -> list[EventComponent]:
        union = 0
        for component in components:
            if union & component.event_types:
                raise InputError(
                    "two components share an event type, so photons would count twice."
                )
            partition_of(union := union | component.event_types)
        return components


class FTSettings(EventComponents):
    """How the template model of a field is built and fitted."""

    width: Annotated[Size, Field(le=60)] = 20.0
    pixel_size: Annotated[Size, Field(le=1)] = 0.05
    frame: Literal["icrs", "galactic"] = "icrs"
    projection: str = "AIT"
    source_radius: Size | None = None
    """Catalogue sources this near the centre are modelled. Default: 5 deg beyond the sides."""
    source_width: Size | None = None
    """And those within a square of this width."""
    undispersed: OneOrMore[str] = Field(default_factory=list)
    """Sources whose spectra are in measured energy. The isotropic table always is."""
    fit: ProcedureSettings = ProcedureSettings()


class TemplateFitConfig(FTSettings, SkyModelConfig):
    data: PhotonData
    selection: Selection = Selection()
    energy_bins: int = Field(16, ge=1, le=256)
    """The number of logarithmic bins."""
    center: Position | None = None
    target: str | None = None
    """A source of the model or the catalogue, in place of `center`."""
    photon_radius: Size | None = None
    """Use only the photons this near the centre, as a selection with a radius would."""
    remarks: list[str] = Field(default_factory=list)
    """Shown with the answer. They name the keys of a fermipy configuration that had no effect."""

    @model_validator(mode="after")
    def _one_center(self) -> Self:
        if (self.center is None) == (self.target is None):
            raise InputError("give the middle of the field as either center or target.")
        return self

    @classmethod
    def read(cls, path: Path, seed: int | None = None, model_xml: Path | None = None) -> Self:
        """Read our own format or fermipy's. `model_xml` replaces the catalogue and the sources."""
        with about(path):
            content = read_yaml(path)
            if model_xml and not model_xml.is_file():
                raise InputError(f"--model: no such file: {model_xml}.")
            if is_fermipy(content):
                content = translate_fermipy(content, path.parent, has_xml=model_xml is not None)
            if model_xml:
                content |= {"model_xml": model_xml.resolve(), "catalog": "none", "sources": []}
            return cls.parse(content if seed is None else {**content, "seed": seed}, path.parent)

    def bins(self) -> EnergyBins:
        low, high = self.selection.energy * u.MeV
        return EnergyBins.logarithmic(low, high, self.energy_bins)
