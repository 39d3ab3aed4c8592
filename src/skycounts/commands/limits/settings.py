"""The configuration of `skycounts limits`."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from skycounts.commands.background.aperture_settings import ApertureConfig, TargetSettings
from skycounts.commands.settings.base import (
    Config,
    Degrees,
    InputFile,
    OneOrMore,
    Settings,
    read_yaml,
)
from skycounts.commands.settings.lat import EnergyRange
from skycounts.commands.settings.physics import GeV
from skycounts.core.errors import InputError, about, unknown
from skycounts.limits.calibrated.stack import Calibrated
from skycounts.limits.dwarfs import Dwarf
from skycounts.limits.madhat.stack import Madhat
from skycounts.limits.method import Method

METHODS: dict[str, type[Method]] = {kind.name: kind for kind in (Calibrated, Madhat)}


class SpectrumSettings(Settings):
    """A bare path is short for `{binned: path}`."""

    binned: InputFile | None = None
    """MADHAT's model file, per annihilation or decay."""
    dnde: InputFile | None = None
    """Rows of mass in GeV, energy in GeV and dN/dE per GeV, per annihilation or decay."""
    channel: str | None = None
    """Of PPPC 4 DM ID, such as b, tau, mu or W; or `line`, for two photons."""
    table: InputFile | None = None
    """AtProduction_gammas.dat. Default: the data set pppc."""
    masses: Annotated[OneOrMore[GeV], Field(min_length=1)] | None = None
    """For a channel."""

    @classmethod
    def _spelled_out(cls, content: Any) -> Any:
        if not isinstance(content, dict):
            return {"binned": content}
        needs_table = content.get("channel") not in (None, "line") and "masses" in content
        return {"table": "data:pppc", **content} if needs_table else content

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        kinds = sum(kind is not None for kind in (self.binned, self.dnde, self.channel))
        if kinds != 1 or (self.channel is None) != (self.masses is None):
            raise InputError("give one of: binned; dnde; or channel and masses.")
        return self


class LimitSettings(Config):
    spectrum: SpectrumSettings | None = None
    """Without one, data in a single bin give the model-independent limit on Phi_PP."""
    process: Literal["annihilation", "decay"] = "annihilation"
    """For decay, the dwarfs' J columns hold log10 D, in GeV / cm2."""
    method: str = Calibrated.name
    """`calibrated`, or `madhat`."""
    weights: Literal["optimal", "equal"] = "optimal"
    """`equal` is for `method: madhat`."""
    confidence: float = Field(Method.confidence, ge=0.6, le=0.999)
    """The default method needs at least 0.9."""
    mocks: int = Field(Calibrated.mocks, ge=2000, le=1_000_000)
    """Skies without a signal. They set the least p-value, and the noise of the limits."""

    @model_validator(mode="after")
    def _known_method(self) -> Self:
        if self.method not in METHODS:
            raise unknown("method", self.method, METHODS)
        if self.weights == "equal" and not hasattr(self.build(), "weights"):
            raise InputError("equal weights belong to `method: madhat`. Set that, or remove them.")
        return self

    def build(self) -> Method:
        kind = METHODS[self.method]
        return kind(**{option.name: getattr(self, option.name) for option in fields(kind)})


class MadhatFiles(Settings):
    observed: InputFile
    """Such as nobs8bpd.dat."""
    pmf: InputFile
    """Such as pmf8bpd.dat."""
    total_pmf: InputFile | None = None
    """The one-bin file, for the correlation between bins. Default: pmf1b.dat beside `pmf`."""
    names: InputFile | None = None
    """Lines of ID and name. Default: dwarf_ids.tsv beside `pmf`, or in the folder above."""
    energy: EnergyRange | None = None
    """Binned logarithmically. Default: what `export-madhat` wrote, or MADHAT's 1 to 100 GeV."""
    aperture_radius: Annotated[Degrees, Field(gt=0, le=10)] | None = None
    """Default: what `export-madhat` wrote, or MADHAT's 0.5 deg."""

    @model_validator(mode="wrap")
    @classmethod
    def _with_neighbours(cls, content: Any, validate: Any) -> Any:
        files = validate(content)
        folder, found = files.pmf.parent, {}
        candidates = {
            "total_pmf": [folder / "pmf1b.dat"],
            "names": [folder / "dwarf_ids.tsv", folder.parent / "dwarf_ids.tsv"],
        }
        if (
            isinstance(content, dict)
            and str(content["pmf"]).startswith("data:")
            and not files.total_pmf
        ):
            return validate(
                {**content, "total_pmf": str(Path(content["pmf"]).with_name("pmf1b.dat"))}
            )
        for key, paths in candidates.items():
            found[key] = getattr(files, key) or next(filter(Path.is_file, paths), None)
        return files.model_copy(update=found)


class FileLimitsConfig(LimitSettings):
    """Limits from MADHAT's files."""

    dwarfs: InputFile
    """Rows of ID, log10 J, its errors up and down, and optionally the NFW scale angle in deg."""
    data: MadhatFiles


class DwarfSettings(TargetSettings):
    log10_j: float
    """GeV2 / cm5, within `j_angle`."""
    error: float = 0.0
    """In dex, up and down."""
    error_up: float | None = None
    error_down: float | None = None
    scale_angle: Degrees | None = None
    """The NFW scale radius over the distance. Default: a point."""
    j_angle: Degrees = Dwarf.j_angle

    def dwarf(self) -> Dwarf:
        errors = (self.error if side is None else side for side in (self.error_up, self.error_down))
        up, down = map(abs, errors)
        return Dwarf(self.name, self.log10_j, up, down, self.scale_angle, self.j_angle)


class PhotonLimitsConfig(LimitSettings, ApertureConfig):
    """Limits from photons."""

    dwarfs: Annotated[
        Annotated[InputFile, Tag("<table>")]
        | Annotated[OneOrMore[DwarfSettings], Field(min_length=1), Tag("<list>")],
        Discriminator(lambda value: "<table>" if isinstance(value, str | Path) else "<list>"),
    ]
    """A list, or a table with the same columns."""

    @model_validator(mode="after")
    def _has_response(self) -> Self:
        if not self.data.has_exposure:
            raise InputError(
                "a limit needs an exposure. Add data.spacecraft or data.livetime, or for an "
                "approximate one data.nominal_exposure."
            )
        return self


def read_limits_config(
    path: Path, seed: int | None = None
) -> FileLimitsConfig | PhotonLimitsConfig:
    with about(path):
        content = read_yaml(path)
    data = content.get("data")
    photons = "catalog" in content or (isinstance(data, dict) and {"events", "cube"} & set(data))
    return PhotonLimitsConfig.read(path, seed) if photons else FileLimitsConfig.read(path, seed)
