"""The configuration of `skycounts background`."""

from typing import Annotated, Any, Self

from astropy import units as u
from pydantic import Field, field_validator, model_validator

from skycounts.backgrounds import models, sampling
from skycounts.core.errors import InputError
from skycounts.sky.energy import EnergyBins
from skycounts.workflows.config.base import Degrees, OneOrMore, Section, as_list
from skycounts.workflows.config.lat import PhotonData, Selection
from skycounts.workflows.config.position import Position
from skycounts.workflows.config.sky_model import CatalogChoice, SkyModelConfig
from skycounts.workflows.config.template_fit import TemplateSettings


class Target(Position):
    name: str


class SamplingSettings(Section):
    aperture_radius: Degrees = 0.5
    field_radius: Degrees = 10.0
    source_mask_radius: Degrees = 0.8
    draws: int = 1_000_000

    @model_validator(mode="after")
    def _usable(self) -> Self:
        self.build()
        return self

    def build(self) -> sampling.Sampling:
        return sampling.Sampling(**dict(self))


class E1Settings(Section):
    floor: float | None = Field(None, gt=0, lt=1)
    """The least probability of a count. Without it, a count that no sample reached has none."""

    def build(self) -> models.BackgroundModel:
        return models.E1(self.floor)


class E2Settings(Section):
    def build(self) -> models.BackgroundModel:
        return models.E2()


class Models(Section):
    """The models to compare, with their settings. A list of names is short for the defaults."""

    E1: E1Settings | None = None
    E2: E2Settings | None = None
    FT: TemplateSettings | None = None

    @classmethod
    def _spelled_out(cls, content: Any) -> Any:
        if isinstance(content, cls):
            return content
        if not isinstance(content, dict):
            if not all(isinstance(name, str) for name in as_list(content)):
                raise InputError("give a list of names, or a mapping from names to settings.")
            content = dict.fromkeys(as_list(content))
        if not content:
            raise InputError("name at least one model.")
        return {name: {} if settings is None else settings for name, settings in content.items()}


class BackgroundConfig(SkyModelConfig):
    data: PhotonData
    selection: Selection = Selection()
    energy_bins: int = Field(16, ge=1, le=256)
    """The number of logarithmic bins."""
    catalog: CatalogChoice
    """A 4FGL FITS file, whose sources are masked; or `none`, to mask nothing."""
    targets: Annotated[OneOrMore[Target], Field(min_length=1)]
    sampling: SamplingSettings = SamplingSettings()
    models: Models = Models(E1=E1Settings(), E2=E2Settings())

    @field_validator("targets")
    @classmethod
    def _distinct_names(cls, targets: list[Target]) -> list[Target]:
        if len({target.name for target in targets}) < len(targets):
            raise InputError("two targets have the same name. Give each its own.")
        return targets

    @model_validator(mode="after")
    def _has_what_ft_needs(self) -> Self:
        if not (settings := self.models.FT):
            return self
        isotropic = self.diffuse.isotropic or any(each.isotropic for each in settings.components)
        if not (self.model_xml or (self.diffuse.galactic and isotropic)):
            raise InputError("the model FT needs diffuse.galactic and diffuse.isotropic. Add them.")
        if not self.data.has_exposure:
            raise InputError(
                "the model FT needs an exposure. Add data.spacecraft or data.livetime, or for an "
                "approximate one data.nominal_exposure."
            )
        return self

    def bins(self) -> EnergyBins:
        low, high = self.selection.energy * u.MeV
        return EnergyBins.logarithmic(low, high, self.energy_bins)
