"""Settings of the physical models: halos, sources in space and diffuse emission."""

from typing import Annotated, Any, Literal, Self

from astropy import units as u
from pydantic import model_validator

from skycounts.commands.settings.base import InputFile, MeV, Settings, in_unit, with_unit
from skycounts.commands.settings.values import Choice
from skycounts.core.errors import InputError
from skycounts.emission.dark_matter import halos
from skycounts.emission.galaxy import galactic_sources, luminosity
from skycounts.emission.galaxy.sightlines import Brightness

Kpc = Annotated[float, in_unit("kpc"), with_unit("kpc")]
GeV = Annotated[float, in_unit("GeV"), with_unit("GeV")]
Density = Annotated[float, in_unit("GeV / cm3"), with_unit("GeV / cm3")]
CrossSection = Annotated[float, in_unit("cm3 / s", bare=True), with_unit("cm3 / s")]


class Checked(Settings):
    """A section whose `build` is cheap, so that its errors come when the file is read."""

    @model_validator(mode="after")
    def _usable(self) -> Self:
        self.build()
        return self

    def build(self) -> Any:
        raise NotImplementedError


class HaloSettings(Checked):
    profile: Literal["nfw", "einasto", "burkert"] = "nfw"
    slope: float | None = None
    """The inner slope of `nfw`. Default: 1."""
    alpha: float | None = None
    """The shape of `einasto`. Default: 0.17."""
    scale_radius: Kpc | None = None
    """Default: 20 kpc, or 9 kpc for `burkert`."""
    local_density: Density = 0.3
    distance: Kpc = 8.5
    """From the Sun to the Galactic centre."""

    def build(self) -> halos.Halo:
        for key, owner in ("slope", "nfw"), ("alpha", "einasto"):
            if getattr(self, key) is not None and self.profile != owner:
                raise InputError(f"{key} belongs to the profile {owner}. Remove it.")
        kinds: dict[str, Any] = {
            "nfw": halos.NFW,
            "einasto": halos.Einasto,
            "burkert": halos.Burkert,
        }
        given = {key: value for key, value in self if value is not None and key != "profile"}
        halo: halos.Halo = kinds[self.profile](**given)
        return halo


class YieldSettings(Settings):
    table: InputFile
    """AtProduction_gammas.dat of PPPC 4 DM ID."""
    channel: str
    energy: tuple[MeV, MeV]


class DarkMatterSettings(Checked):
    halo: HaloSettings = HaloSettings()
    mass: GeV
    sigma_v: CrossSection
    photons: float | None = None
    """From each annihilation, in the maps' energy range. Give this or `spectrum`."""
    spectrum: YieldSettings | None = None

    def build(self) -> Brightness:
        photons = self.photons
        if (photons is None) == (self.spectrum is None):
            raise InputError("give either photons, or a spectrum to count them from.")
        if self.spectrum:
            from skycounts.emission.dark_matter.pppc import read_pppc

            table, edges = read_pppc(self.spectrum.table), self.spectrum.energy * u.MeV
            photons = table.photons(self.spectrum.channel, self.mass * u.GeV, edges)[0]
        rate = self.sigma_v * u.cm**3 / u.s
        return self.halo.build().annihilation(self.mass * u.GeV, rate, photons or 0)


class SphereSettings(Checked):
    slope: float = 2.5
    """The density falls as r^-slope."""
    radius: Kpc = 10.0
    distance: Kpc = 8.5

    def build(self) -> galactic_sources.SourceDensity:
        return galactic_sources.SphericalDensity(**dict(self))


class DiskSettings(Checked):
    scale_radius: Kpc = 5.0
    scale_height: Kpc = 1.0
    radius: Kpc = 20.0
    distance: Kpc = 8.5

    def build(self) -> galactic_sources.SourceDensity:
        return galactic_sources.DiskDensity(**dict(self))


class DensitySettings(Choice):
    sphere: SphereSettings | None = None
    disk: DiskSettings | None = None


class PowerLawSettings(Checked):
    index: float = 1.4
    minimum: float = 2e33
    """Photons / s, in the maps' energy range."""
    maximum: float

    def build(self) -> luminosity.LuminosityFunction:
        return luminosity.PowerLawLuminosity(**dict(self))


class LogNormalSettings(Checked):
    median: float
    """Photons / s, in the maps' energy range."""
    sigma: float
    """In dex."""

    def build(self) -> luminosity.LuminosityFunction:
        return luminosity.LogNormalLuminosity(**dict(self))


class LuminositySettings(Choice):
    power_law: PowerLawSettings | None = None
    log_normal: LogNormalSettings | None = None


class SourcesSettings(Settings):
    density: DensitySettings = DensitySettings(sphere=SphereSettings())
    luminosity: LuminositySettings

    def build(self) -> galactic_sources.GalacticSources:
        return galactic_sources.GalacticSources(
            self.density.chosen.build(), self.luminosity.chosen.build()
        )


class DiffuseSettings(Settings):
    """`analytic` is short for the built-in stand-in, which needs no file."""

    file: InputFile | None = None
    """A Fermi map cube, or GALPROP's HEALPix output."""
    energy: tuple[MeV, MeV] | None = None
    analytic: bool = False
    """A rough stand-in for 2 to 12 GeV, not fitted to data."""

    @classmethod
    def _spelled_out(cls, content: Any) -> Any:
        return {"analytic": True} if content == "analytic" else content

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if [self.file is None, self.energy is None] != [self.analytic] * 2:
            raise InputError("give both file and energy, or just `analytic`.")
        return self

    def build(self) -> Brightness:
        from skycounts.emission.diffuse.band import AnalyticDiffuse, DiffuseBand

        return DiffuseBand(self.file, self.energy * u.MeV) if self.file else AnalyticDiffuse()
