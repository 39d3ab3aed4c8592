"""The energy bins of `fit`, `simulate` and `calibrate`, and changes to their settings."""

from typing import Any, Self

from pydantic import model_serializer, model_validator

from skycounts.commands.fluxpdf.settings.band import Band
from skycounts.commands.fluxpdf.settings.components import COMPONENT_KEYS, kinds_in
from skycounts.commands.fluxpdf.settings.photon_bins import bins_between
from skycounts.commands.settings.base import Settings
from skycounts.core.errors import InputError, about, unknown

# Ways to say one thing: a change that gives one of them drops the others.
_ALTERNATIVES = (
    {"amplitude", "total_counts", "total_flux", "match"},
    {"uniform", "log_uniform", "gaussian"},
    {"sphere", "disk"},
    {"power_law", "log_normal"},
    {"photons", "spectrum"},
    {"containment", "radius"},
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
    dropped = {"center", "mixture"} & set(new)  # these are replaced whole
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
    """For each bin's name, what differs from the top level. Or, with `data.photons`, a list of the
    bins' edges, such as [2 GeV, 5 GeV, 20 GeV]."""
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
        if isinstance(bins, list):
            with about("energy_bins"):
                bins = bins_between(bins, common)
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
        names: dict[tuple[str, str], set[str]] = {}
        for band in self.energy_bins.values():
            for name, settings in band.components.items():
                # A free shape goes with the setting that holds it.
                mixed = range(1, len(getattr(settings, "mixture", ())))
                holders = {"slope": "dark_matter"} | {f"mix.{n}": "mixture" for n in mixed}
                for key in COMPONENT_KEYS:
                    numbers = range(1, len(_listed(settings, key)) + 1)
                    holders |= {key: key} | {f"{key}.{n}": key for n in numbers}
                names |= {(name, k): {f"{name}.{k}", f"{name}.{v}"} for k, v in holders.items()}
        return names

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
