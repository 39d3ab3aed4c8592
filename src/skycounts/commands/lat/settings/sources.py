"""The keys that describe a sky model: diffuse files, a catalogue, model XML and added sources."""

from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from skycounts.commands.settings.base import Config, Degrees, InputFile, InputFolder, Settings
from skycounts.commands.settings.position import Position
from skycounts.core.errors import InputError, about, unknown
from skycounts.emission.sources.source import Source
from skycounts.emission.sources.spatial_forms import (
    Disk,
    Point,
    RadialGaussian,
    Spatial,
    read_template,
)
from skycounts.emission.sources.spectral_forms import Parameter, Spectrum, parameter_names

CatalogChoice = Annotated[
    Annotated[Literal["none"], Tag("<none>")] | Annotated[InputFile, Tag("<file>")],
    Discriminator(lambda value: "<none>" if value == "none" else "<file>"),
]


class DiffuseFiles(Settings):
    galactic: InputFile | None = None
    """A map cube, such as gll_iem_v07.fits."""
    isotropic: InputFile | None = None
    """The isotropic spectrum of the event class, such as iso_P8R3_SOURCE_V3_v1.txt."""


class ParameterSettings(Settings):
    """A spectral parameter, in MeV and 1 / (cm2 s MeV). A number is short for its value."""

    value: float
    min: float | None = None
    max: float | None = None

    @classmethod
    def _spelled_out(cls, content: Any) -> Any:
        return content if isinstance(content, dict | cls) else {"value": content}


class AddedSource(Position):
    """A point source, unless one of the three keys of a shape is given."""

    name: str
    spectrum: str = "PowerLaw"
    parameters: dict[str, ParameterSettings]
    """With the Fermitools' names and signs: a falling PowerLaw has a negative Index."""
    free: list[str] | None = None
    """The parameters that the final fit always frees. Default: the norm."""
    disk_radius: Degrees | None = None
    gaussian_sigma: Degrees | None = None
    template: InputFile | None = None

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if [self.disk_radius, self.gaussian_sigma, self.template].count(None) < 2:
            raise InputError("give at most one of disk_radius, gaussian_sigma and template.")
        self._spectrum()
        return self

    def _spectrum(self) -> Spectrum:
        names = parameter_names(self.spectrum)
        for name in [*self.parameters, *(self.free or ())]:
            if name not in names:
                raise unknown(f"parameter of {self.spectrum}", name, names)
        values: dict[str, Any] = {name: given.value for name, given in self.parameters.items()}
        usual = Spectrum.of(self.spectrum, **values).parameters
        for name, given in self.parameters.items():
            is_index = name.startswith("Index") and usual[name].low < 0
            if is_index and given.value > 0 and given.max is None:
                raise InputError(
                    f"{name} = {given.value:g} is a rising spectrum. Write {-given.value:g} for a "
                    "falling one, or give its max too."
                )
            with about(name):
                low = usual[name].low if given.min is None else given.min
                high = usual[name].high if given.max is None else given.max
                values[name] = Parameter(given.value, low, high)
        free = names[:1] if self.free is None else self.free
        return Spectrum.of(self.spectrum, **values).changed("free", dict.fromkeys(free, True))

    def build(self) -> Source:
        place = self.coordinate()
        with about(f"source '{self.name}'"):
            spatial: Spatial = Point.at(place)
            if self.disk_radius is not None:
                spatial = Disk.at(place, self.disk_radius)
            elif self.gaussian_sigma is not None:
                spatial = RadialGaussian.at(place, self.gaussian_sigma)
            elif self.template:
                spatial = read_template(self.template)
        return Source(self.name, spatial, self._spectrum())


class SkyModelConfig(Config):
    """The part of a configuration that says what is on the sky."""

    catalog: CatalogChoice = "none"
    """A 4FGL FITS file."""
    extended_sources: InputFolder | None = None
    """The catalogue's extended-source archive, such as Extended_14years."""
    diffuse: DiffuseFiles = DiffuseFiles()
    """With `model_xml`, these replace the files that it names."""
    model_xml: InputFile | None = None
    sources: list[AddedSource] = Field(default_factory=list)
