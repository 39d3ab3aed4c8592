"""Translate a fermipy configuration into that of `skycounts lat fit`.

Every key is honoured, refused by name, or named in a remark as having no effect on the result.
"""

import math
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from skycounts.commands.settings.base import as_list, config_path, is_promised
from skycounts.core.errors import InputError, about, unknown
from skycounts.emission.sources.source import find_file
from skycounts.emission.sources.spectral_forms import parameter_names

# They steer fermipy's files, its numerical methods, or commands that are not run here.
_NO_EFFECT = {
    "": "fileio logging plotting optimizer mc residmap tsmap psmap tscube sed lightcurve extension "
    "localize curvature",
    "data": "cacheft1",
    "selection": "",
    "binning": "hpx_ordering_scheme hpx_order hpx_ebin",
    "gtlike": "edisp_bins minbinsz rfactor resample llscan_npts",
    "ltcube": "binsz dcostheta use_local_ltcube",
    "sourcefind": "max_iter sources_per_iter tsmap_fitter multithread nthread",
}
# We have no counterpart, so only fermipy's default can be honoured.
_ONLY = {
    "projtype": "WCS",
    "convolve": True,
    "phibins": 0,
    "convtype": -1,
    "use_external_srcmap": False,
    "use_scaled_srcmap": False,
    "extract_diffuse": False,
    "merge_sources": True,
}
_CATALOGS = {
    "4FGL": ["gll_psc_v20.fit", "gll_psc_v21.fit", "gll_psc_v22.fit"],
    "4FGL-DR2": ["gll_psc_v27.fit"],
    "4FGL-DR3": [f"gll_psc_v{version}.fit" for version in (29, 31, 30, 28)],
    "4FGL-DR4": [f"gll_psc_v{version}.fit" for version in (35, 34, 33, 32)],
}
_ARCHIVES = {"4FGL": 8, "4FGL-DR2": 8, "4FGL-DR3": 12, "4FGL-DR4": 14}  # years
# fermipy gives a size as the radius that holds 68%.
_SHAPES = {
    "RadialDisk": ("disk_radius", "Radius", math.sqrt(0.68)),
    "RadialGaussian": ("gaussian_sigma", "Sigma", math.sqrt(-2 * math.log(0.32))),
}
_START_VALUES = {"Prefactor": 1e-12, "norm": 1e-12, "Integral": 1e-6, "Cutoff": 1e3}
_START_VALUES |= {"Expfactor": 0.0, "ExpfactorS": 0.5}


def is_fermipy(content: dict[str, Any]) -> bool:
    data = content.get("data")
    return "gtlike" in content or (isinstance(data, dict) and "evfile" in data)


class _Keys:
    """One mapping, which remembers what has been taken from it."""

    def __init__(self, content: Any, path: str, idle: list[str]) -> None:
        if not isinstance(content, dict | None):
            raise InputError(f"{path}: expected 'key: value' settings here.")
        self._left = {key: value for key, value in (content or {}).items() if value is not None}
        self._path, self._idle, self._children = path, idle, list[_Keys]()

    def name(self, key: object) -> str:
        return f"{self._path}.{key}" if self._path else str(key)

    def take(self, key: str, default: Any = None) -> Any:
        return self._left.pop(key, default)

    def some(self, *keys: str) -> dict[str, Any]:
        return {key: self.take(key) for key in keys if key in self._left}

    def number(self, key: str, default: float | None = None) -> Any:
        value = self.take(key, default)
        try:
            if value is None or (math.isfinite(float(value)) and not isinstance(value, bool)):
                return None if value is None else float(value)
        except (TypeError, ValueError):
            pass
        raise InputError(f"{self.name(key)}: expected a number, not '{value}'.")

    def flag(self, key: str, default: bool) -> bool:
        text = str(self.take(key, default)).lower()
        if text not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
            raise InputError(f"{self.name(key)}: expected yes or no, not '{text}'.")
        return text in ("true", "yes", "on", "1")

    def one(self, key: str) -> Any:
        values = as_list(self.take(key, []))
        if len(values) > 1:
            raise InputError(f"{self.name(key)}: only one file can be used, not {len(values)}.")
        return values[0] if values else None

    def child(self, key: str) -> "_Keys":
        return self.adopt(self.take(key), self.name(key))

    def children(self, key: str) -> "list[_Keys]":
        items = self.take(key, [])
        if not isinstance(items, list):
            raise InputError(f"{self.name(key)}: expected a list.")
        return [self.adopt(item, self.name(f"{key}.{n}")) for n, item in enumerate(items)]

    def adopt(self, content: Any, path: str) -> "_Keys":
        self._children.append(_Keys(content, path, self._idle))
        return self._children[-1]

    def refused(self) -> Iterable[str]:
        """The keys that were not taken and would change the result."""
        for key, value in self._left.items():
            if key in _NO_EFFECT.get(self._path, "").split():
                self._idle.append(self.name(key))
            elif key not in _ONLY or value != _ONLY[key]:
                yield self.name(key)
        for child in self._children:
            yield from child.refused()


def _given(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


def translate_fermipy(
    content: dict[str, Any], folder: Path, has_xml: bool = False
) -> dict[str, Any]:
    """The same analysis in our keys. With `has_xml`, the catalogues and sources are left out."""
    idle: list[str] = []
    top = _Keys(content, "", idle)
    data, selection, gtlike, model = map(top.child, ("data", "selection", "gtlike", "model"))
    folders = _folders(folder, "", *as_list(model.take("diffuse_dir", [])), "$FERMI_DIFFUSE_DIR")
    top.child("ltcube")
    energy = [_energy(selection, end) for end in ("emin", "emax")]
    result = {
        "data": _given(
            events=data.take("evfile"),
            spacecraft=data.take("scfile"),
            livetime=data.take("ltcube"),
            irfs=gtlike.take("irfs"),
        ),
        "energy_dispersion": gtlike.flag("edisp", True),
        "undispersed": gtlike.take("edisp_disable", []),
        "components": [_component(keys, folders) for keys in top.children("components")],
        "diffuse": _given(
            galactic=_located(model, "galdiff", folders),
            isotropic=_located(model, "isodiff", folders),
        ),
        "fit": _procedure(top.child("roiopt"), top.child("sourcefind")),
        **_field(selection, energy, has_components=bool(content.get("components"))),
        **_binning(top.child("binning"), energy),
        **_given(
            source_radius=model.number("src_radius"), source_width=model.number("src_roiwidth")
        ),
    }
    if has_xml:
        idle += [f"model.{key}" for key in model.some("catalogs", "sources")]
    result |= _sources(model, folder, result.get("center"))
    if refused := list(top.refused()):
        raise InputError(
            f"skycounts cannot honour these keys of a fermipy configuration: {', '.join(refused)}. "
            "Check their spelling, or remove them."
        )
    remark = f"These keys of the fermipy configuration have no effect here: {', '.join(idle)}."
    return result | {"remarks": [remark] if idle else []}


def _folders(base: Path, *names: Any) -> list[Path]:
    return [config_path(str(name), base) for name in names]


def _exists(path: Path) -> bool:
    return os.path.isfile(path) or is_promised(path)  # noqa: PTH113


def _located(keys: _Keys, key: str, folders: list[Path]) -> Path | None:
    if (name := keys.one(key)) is None:
        return None
    stated = config_path(str(name), folders[0])
    if file := stated if _exists(stated) else find_file(str(name), folders):
        return file.resolve()
    raise InputError(
        f"{keys.name(key)}: no such file: {name}. Set its variables, or put it beside the "
        "configuration or in $FERMI_DIFFUSE_DIR."
    )


def _energy(selection: _Keys, key: str) -> float:
    plain, logarithm = selection.number(key), selection.number(f"log{key}")
    if plain is None and logarithm is not None and abs(logarithm) < 10:
        return float(10**logarithm)
    if plain is None or logarithm is not None or plain <= 0:
        raise InputError(f"selection: give either {key} in MeV, above 0, or log{key}.")
    return float(plain)


def _field(selection: _Keys, energy: list[float], has_components: bool) -> dict[str, Any]:
    position, target = selection.some("ra", "dec", "glon", "glat"), selection.take("target")
    start, stop = selection.number("tmin"), selection.number("tmax")
    types = selection.take("evtype")
    cuts = _given(
        energy=[f"{end!r} MeV" for end in energy],
        time=[start or 0.0, stop or 1e10] if start or stop else None,
        max_zenith=selection.number("zmax", 180),
        event_class=selection.take("evclass"),
        event_types=None if has_components else types,
        filter=selection.take("filter", "none"),
        roi_cut=selection.flag("roicut", False),
    )
    # As in fermipy, a target's position comes first.
    middle = {"target": target} if target else _given(center=position or None)
    return {"selection": cuts, **middle, **_given(photon_radius=selection.number("radius"))}


def _binning(binning: _Keys, energy: list[float]) -> dict[str, Any]:
    size, width = binning.number("binsz", 0.1), binning.number("roiwidth", 10)
    pixels, system = binning.number("npix"), str(binning.take("coordsys", "CEL")).upper()
    count = round(binning.number("binsperdec", 8) * math.log10(energy[1] / energy[0]))
    if system not in ("CEL", "GAL"):
        raise unknown("binning.coordsys", system, ["CEL", "GAL"])
    return {
        "width": pixels * size if pixels else width,
        "pixel_size": size,
        "frame": "galactic" if system == "GAL" else "icrs",
        "projection": binning.take("proj", "AIT"),
        "energy_bins": binning.number("enumbins", count),
    }


def _component(keys: _Keys, folders: list[Path]) -> dict[str, Any]:
    keys.take("name")
    keys.child("data")
    types = keys.child("selection").take("evtype")
    return _given(event_types=types, isotropic=_located(keys.child("model"), "isodiff", folders))


def _procedure(roiopt: _Keys, sourcefind: _Keys) -> dict[str, Any]:
    names = "npred_frac", "npred_threshold", "max_free_sources", "shape_ts_threshold", "skip"
    search = {
        "min_ts": sourcefind.number("sqrt_ts_threshold", 5) ** 2,
        "min_separation": sourcefind.number("min_separation", 1),
        "index": sourcefind.child("model").number("Index", 2),
    }
    return {"optimize": roiopt.some(*names), "find_sources": search}


def _sources(model: _Keys, folder: Path, center: Any) -> dict[str, Any]:
    result = _given(extended_sources=model.take("extdir"))
    result["sources"] = [_source(keys, center or {}) for keys in model.children("sources")]
    folders = _folders(folder, "", "$FERMIPY_DATA_DIR/catalogs")
    for name in map(str, as_list(model.take("catalogs", []))):
        key = "model_xml" if name.lower().endswith(".xml") else "catalog"
        if key in result:
            raise InputError("model.catalogs: give at most one catalogue and one XML file.")
        result[key], files = name, _CATALOGS.get(name, [name])
        if not _exists(config_path(name, folder)):
            result[key] = next(filter(None, (find_file(file, folders) for file in files)), None)
            if not result[key]:
                raise InputError(
                    f"model.catalogs: {files[0]} is neither beside the configuration nor in "
                    "$FERMIPY_DATA_DIR/catalogs. Give the path of a 4FGL FITS file."
                )
            result[key] = result[key].resolve()
        if key == "catalog":
            file = config_path(result[key], folder)
            years = [
                n for r, n in _ARCHIVES.items() if file.name.removesuffix(".gz") in _CATALOGS[r]
            ]
            if years and (archive := file.with_name(f"Extended_{years[0]}years")).is_dir():
                result.setdefault("extended_sources", archive.resolve())
    return result


def _source(keys: _Keys, center: dict[str, Any]) -> dict[str, Any]:
    form = str(keys.take("SpectrumType", "PowerLaw"))
    shape = str(keys.take("SpatialModel", "PointSource"))
    source = {**keys.some("name"), **(keys.some("ra", "dec", "glon", "glat") or center)}
    with about(keys.name("SpectrumType")):
        names = parameter_names(form)
    parameters, free = {}, []
    for name in names:
        given = keys.take(name, _START_VALUES.get(name))
        if given is not None:
            spelled_out = given if isinstance(given, dict) else {"value": given}
            entry = keys.adopt(spelled_out, keys.name(name))
            # fermipy writes photon indices positive.
            is_index = name.startswith("Index") and (name != "Index2" or form == "BrokenPowerLaw")
            scale = entry.number("scale", -1 if is_index else 1)
            value, *ends = (
                None if (x := entry.number(key)) is None else x * scale
                for key in ("value", "min", "max")
            )
            low, high = ends[::-1] if scale < 0 else ends
            parameters[name] = _given(value=value, min=low, max=high)
            entry.some("name", "error")
            free += [name] if entry.flag("free", name == names[0]) else []
    return source | {"spectrum": form, "parameters": parameters, "free": free} | _shape(keys, shape)


def _shape(keys: _Keys, shape: str) -> dict[str, Any]:
    if shape in _SHAPES:
        ours, theirs, radius_68 = _SHAPES[shape]
        size = keys.number(theirs) or keys.number("SpatialWidth", 0) / radius_68
        return {ours: size}
    if shape == "SpatialMap":
        return {"template": keys.take("Spatial_Filename", "")}
    if shape != "PointSource":
        raise unknown(keys.name("SpatialModel"), shape, ["PointSource", *_SHAPES, "SpatialMap"])
    return {}
