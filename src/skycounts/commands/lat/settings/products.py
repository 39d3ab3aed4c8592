"""The sections `sed`, `extension` and `lightcurve`, and fermipy's keys for them."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_validator

from skycounts.commands.settings.base import Degrees, MeV, Settings, in_unit, with_unit
from skycounts.core.errors import InputError, unknown
from skycounts.sky.photons.gti import mission_time
from skycounts.templatefit.products.extension import LARGEST_RADIUS, MAX_RADIUS
from skycounts.templatefit.products.time_bins import DEFAULT_TIME_BINS, MAX_TIME_BINS
from skycounts.templatefit.profiles.flux import CONFIDENCE
from skycounts.templatefit.tsmap import TRIAL_INDEX

_Confidence = Annotated[float, Field(gt=0.5, lt=1)]
_Time = Annotated[float, BeforeValidator(mission_time)]
_Index = Annotated[
    Annotated[Literal["fitted"], Tag("<word>")] | Annotated[float, Field(ge=-1, le=6), Tag("<n>")],
    Discriminator(lambda value: "<word>" if isinstance(value, str) else "<n>"),
]


class SEDSettings(Settings):
    bins: int | None = Field(None, ge=1)
    """The number of bins. Default: the field's own. `--bins` replaces it."""
    edges: list[MeV] | None = None
    """Or their edges, which must be among the field's."""
    index: _Index = TRIAL_INDEX
    """The photon index within each bin; `fitted` for the shape of the source's own spectrum."""
    free_background: bool = False
    """Refit the norms of the diffuse and neighbouring sources in each bin."""
    confidence: _Confidence = CONFIDENCE
    """Of the upper limits."""

    @model_validator(mode="after")
    def _one_binning(self) -> Self:
        if self.bins and self.edges is not None:
            raise InputError("give either bins or edges.")
        return self


class ExtensionSettings(Settings):
    shape: Literal["both", "gaussian", "disk"] = "both"
    """With `both`, the answer is the one that fits better."""
    max_radius: Annotated[Degrees, Field(ge=0.05, le=LARGEST_RADIUS)] = MAX_RADIUS
    """The largest 68% radius that is tried."""
    confidence: _Confidence = CONFIDENCE
    """Of the upper limit."""


class LightCurveSettings(Settings):
    bins: int | None = Field(None, ge=1, le=MAX_TIME_BINS)
    """The number of equal bins. Default: 20. `--bins` replaces it."""
    bin_length: Annotated[float, in_unit("s"), with_unit("s"), Field(gt=0)] | None = None
    """Or their length, such as `30 d`."""
    edges: list[_Time] | None = None
    """Or their edges, as mission times in s or as dates."""
    confidence: _Confidence = CONFIDENCE
    """Of the upper limits."""

    @model_validator(mode="after")
    def _one_binning(self) -> Self:
        if [self.bins, self.bin_length, self.edges].count(None) < 2:
            raise InputError("give at most one of bins, bin_length and edges.")
        return self

    def time_bins(self) -> Any:
        if self.bin_length:
            return f"{self.bin_length!r} s"
        return self.bins or DEFAULT_TIME_BINS if self.edges is None else self.edges


class ProductSettings(Settings):
    """What `lat sed`, `localize`, `extension` and `lightcurve` add to the keys of `lat fit`."""

    source: str | None = None
    """The source to study, if it is not `target`. `--source` replaces it."""
    sed: SEDSettings = SEDSettings()
    extension: ExtensionSettings = ExtensionSettings()
    lightcurve: LightCurveSettings = LightCurveSettings()


def translate_products(content: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A fermipy configuration without the keys that products honour, and those keys as ours."""
    names = [
        name for name in ("sed", "extension", "lightcurve") if isinstance(content.get(name), dict)
    ]
    left = {name: {k: v for k, v in content[name].items() if v is not None} for name in names}
    sed, extension, curve = (left.get(name, {}) for name in ("sed", "extension", "lightcurve"))
    ours: dict[str, dict[str, Any]] = {"sed": {}, "extension": {}, "lightcurve": {}}
    renamed = {
        "bin_index": "index",
        "free_background": "free_background",
        "ul_confidence": "confidence",
    }
    ours["sed"] = {new: sed.pop(old) for old, new in renamed.items() if old in sed}
    if str(sed.pop("use_local_index", False)).lower() in ("true", "yes", "on", "1"):
        ours["sed"]["index"] = "fitted"
    try:
        if edges := sed.pop("loge_bins", None):
            ours["sed"]["edges"] = [f"{10 ** float(edge)!r} MeV" for edge in edges]
    except (TypeError, ValueError, OverflowError):
        raise InputError("sed.loge_bins: expected a list of log10(E / MeV).") from None
    if (shape := extension.pop("spatial_model", None)) is not None:
        known = {"RadialGaussian": "gaussian", "RadialDisk": "disk"}
        if str(shape) not in known:
            raise unknown("extension.spatial_model", shape, known)
        ours["extension"]["shape"] = known[shape]
    if "width_max" in extension:
        ours["extension"]["max_radius"] = extension.pop("width_max")
    edges, count, length = (curve.pop(key, None) for key in ("time_bins", "nbins", "binsz"))
    if edges or count or length:  # in fermipy's order of precedence
        key, value = (
            ("edges", edges)
            if edges
            else ("bins", count)
            if count
            else ("bin_length", f"{length} s")
        )
        ours["lightcurve"][key] = value
    return content | left, ours
