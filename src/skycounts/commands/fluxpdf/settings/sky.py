"""The maps, PSF, region and components of `fit`, `simulate` and `calibrate`."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_serializer, model_validator

from skycounts.commands.fluxpdf.settings.components import (
    COMPONENT_KEYS,
    ComponentSettings,
    kinds_in,
)
from skycounts.commands.settings.base import (
    Degrees,
    InputFile,
    OneOrMore,
    Settings,
    in_unit,
    with_unit,
)
from skycounts.commands.settings.lat import PhotonData, Selection
from skycounts.commands.settings.position import Position
from skycounts.commands.settings.values import Choice, MapFile
from skycounts.core.errors import InputError, unknown
from skycounts.lat.energy_band import SPECTRAL_INDEX
from skycounts.sky.maps.healpix import Ordering, as_frame, as_ordering


def _exposure_kind(value: Any) -> str:
    number = isinstance(value, str) and re.fullmatch(r"[\d.eE+]+(\s*c?m[\s*^2]+s)?", value.strip())
    return "<value>" if number or isinstance(value, int | float) else "<map>"


ExposureSetting = Annotated[
    Annotated[float, in_unit("cm2 s", bare=True), with_unit("cm2 s"), Tag("<value>")]
    | Annotated[MapFile, Tag("<map>")],
    Discriminator(_exposure_kind),
]
FrameSetting = Annotated[Literal["galactic", "icrs"], BeforeValidator(lambda v: as_frame(str(v)))]
OrderingSetting = Annotated[Ordering, BeforeValidator(lambda v: as_ordering(str(v)))]


class PhotonMaps(PhotonData):
    """Counts, exposure and PSF, made from photons and the instrument's responses."""

    selection: Selection = Selection()
    spectral_index: float = SPECTRAL_INDEX
    """Exposure and PSF are averaged over a spectrum that falls as E^-index."""


class MapData(Settings):
    counts: MapFile | None = None
    """Needed to fit. Mock skies can do with `nside` instead."""
    exposure: ExposureSetting | None = None
    """A map in cm2 s, or one value. Default: the same everywhere."""
    photons: PhotonMaps | None = None
    """In place of `counts`, `exposure` and `psf`. It needs `nside`."""
    nside: int | None = None
    frame: FrameSetting | None = None
    """For maps whose files do not say, such as .npy files."""
    ordering: OrderingSetting | None = None

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if self.photons and (self.counts or self.exposure):
            raise InputError("photons give the counts and the exposure. Remove those two.")
        if (self.counts is None) == (self.nside is None):
            raise InputError("give either counts, or nside.")
        return self


class GaussianShape(Settings):
    sigma: Degrees


class KingShape(Settings):
    sigma: OneOrMore[Degrees]
    gamma: OneOrMore[float]
    fraction: OneOrMore[float] = []
    """Each profile's share of the photons. The last may be left out."""


class PSFSettings(Choice):
    """`none` is short for no PSF: all photons of a source fall in its own pixel."""

    gaussian: GaussianShape | None = None
    king: KingShape | None = None
    table: InputFile | None = None
    """Two columns: the radius in deg, and the brightness per solid angle."""
    none: Literal[True] | None = None

    @classmethod
    def _spelled_out(cls, content: Any) -> Any:
        return {"none": True} if content == "none" else content


class RegionSettings(Settings):
    center: Position | None = None
    """Default: the Galactic centre."""
    radius: Annotated[OneOrMore[Degrees], Field(min_length=1, max_length=2)] = [180.0]
    """The inner and the outer radius, or the outer alone."""
    min_abs_latitude: Degrees = 0.0
    latitude: tuple[Degrees, Degrees] = (-90.0, 90.0)
    longitude: tuple[Degrees, Degrees] = (0.0, 360.0)
    exclude: OneOrMore[MapFile] = []
    """Masks: a pixel is left out where one of them is not 0."""
    include: OneOrMore[MapFile] = []
    """Masks: a pixel is left out where one of them is 0."""


class Band(Settings):
    """One energy bin. What it leaves out comes from the top level."""

    data: MapData
    psf: PSFSettings | None = None
    region: RegionSettings = RegionSettings()
    components: Annotated[dict[str, ComponentSettings], Field(min_length=1)]

    @model_validator(mode="after")
    def _has_psf(self) -> Self:
        if (self.psf is None) == (self.data.photons is None):
            raise InputError(
                "give a psf, such as {gaussian: {sigma: 0.18 deg}} or none; "
                "with data.photons, leave it out."
            )
        return self


# Ways to say one thing: a change that gives one of them drops the others.
_ALTERNATIVES = (
    {"amplitude", "total_counts", "total_flux", "match"},
    {"uniform", "log_uniform", "gaussian"},
    {"sphere", "disk"},
    {"power_law", "log_normal"},
    {"photons", "spectrum"},
)
# Settings that go when the key that they belong to changes.
_DEPENDENTS = {
    "profile": {"slope", "alpha"},
    "file": {"column", "analytic"},
    "analytic": {"file", "energy"},
}


def _merged(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    dropped = {"center"} & set(new)  # a position is replaced whole
    for key in (key for key in new if new[key] is not None):
        dropped.update(*(group - {key} for group in _ALTERNATIVES if key in group))
        dropped.update(_DEPENDENTS.get(key, ()) if new[key] != old.get(key) else ())
    kept = {key: value for key, value in old.items() if key not in dropped}
    return kept | {key: _merged(kept.get(key), value) for key, value in new.items()}


def changed(base: dict[str, Any], changes: Any) -> dict[str, Any]:
    """The settings of a `Band`, changed at any depth. A PSF is replaced whole."""
    if not isinstance(changes, dict):
        raise InputError("expected 'key: value' settings, such as components.")
    result = {**base, **changes}
    for key in {"data", "region"} & set(changes):
        result[key] = _merged(base.get(key), changes[key])
    old, new = base.get("components"), changes.get("components")
    if isinstance(old, dict) and isinstance(new, dict):
        result["components"] = old | {
            name: _merged(old.get(name), change)
            if kinds_in(change) in ([], kinds_in(old.get(name)))
            else change
            for name, change in new.items()
        }
    return result


class Sky(Settings):
    """The data and the components, in one energy bin or several."""

    energy_bins: dict[str, Band]
    """For each bin's name, what differs from the top level."""
    shared: list[str] = []
    """The settings, as `component.key`, that all bins share. Default: those that no bin changes."""

    @classmethod
    def _spelled_out(cls, content: Any) -> Any:
        if not isinstance(content, dict):
            return content
        for key in content:  # so that a misspelt key of a band is matched to its own
            if key not in {*cls.model_fields, *Band.model_fields}:
                raise unknown("key", key, [*Band.model_fields, *cls.model_fields])
        common = {key: value for key, value in content.items() if key in Band.model_fields}
        rest = {key: value for key, value in content.items() if key not in Band.model_fields}
        bins = content.get("energy_bins") or {"": {}}
        if not isinstance(bins, dict):
            raise InputError(
                "energy_bins maps each bin's name to its own data, psf and components."
            )
        bands = {label: changed(common, change or {}) for label, change in bins.items()}
        shared = _settings_in(common).difference(*map(_settings_in, bins.values()))
        return {"shared": sorted(shared) if len(bins) > 1 else [], **rest, "energy_bins": bands}

    @model_validator(mode="after")
    def _shares_settings(self) -> Self:
        known = {setting for names in self._names_of_settings().values() for setting in names}
        for setting in set(self.shared) - known:
            raise unknown("shared setting", setting, sorted(known))
        return self

    def _names_of_settings(self) -> dict[tuple[str, str], set[str]]:
        """For each component and key, such as `slopes.2`, the names by which it can be shared."""
        return {
            (name, key + number): {f"{name}.{key}", f"{name}.{key}{number}"}
            for band in self.energy_bins.values()
            for name, settings in band.components.items()
            for key in COMPONENT_KEYS
            for number in ("", *(f".{n}" for n in range(1, len(_listed(settings, key)) + 1)))
        }

    @property
    def shared_keys(self) -> list[tuple[str, str]]:
        """The component and key of each setting that all bins share."""
        return [key for key, names in self._names_of_settings().items() if names & {*self.shared}]

    def varied(self, changes: Any) -> dict[str, Any]:
        """The content of a `Sky` like this one, with `changes` in every bin or in named ones."""
        if not isinstance(changes, dict):
            raise InputError("expected 'key: value' settings, such as components.")
        by_bin = changes.get("energy_bins") or {}
        for label in set(by_bin) - set(self.energy_bins):
            raise unknown("energy bin", label, self.energy_bins)
        everywhere = {key: value for key, value in changes.items() if key not in Sky.model_fields}
        bands = {}
        for label, band in self.energy_bins.items():
            written = band.model_dump(mode="json", exclude_none=True)
            bands[label] = changed(changed(written, everywhere), by_bin.get(label, {}))
        shared = {*self.shared, *_settings_in(everywhere)}
        shared.difference_update(*map(_settings_in, by_bin.values()))
        return {"energy_bins": bands, "shared": changes.get("shared", sorted(shared))}

    @property
    def component_names(self) -> list[str]:
        bands = self.energy_bins.values()
        return list(dict.fromkeys(name for band in bands for name in band.components))

    @model_serializer(mode="wrap")
    def _as_written(self, dump: Any) -> dict[str, Any]:
        content: dict[str, Any] = dump(self)
        if list(self.energy_bins) == [""]:
            del content["shared"]
            return {**content.pop("energy_bins")[""], **content}
        return content


def _listed(settings: Settings, key: str) -> list[Any]:
    return value if isinstance(value := getattr(settings, key, None), list) else []


def _settings_in(band: Any) -> set[str]:
    components = band.get("components") if isinstance(band, dict) else None
    return {
        f"{name}.{key}"
        for name, settings in (components.items() if isinstance(components, dict) else ())
        for key in (settings if isinstance(settings, dict) else ())
    }
