"""Translate a fermipy configuration into that of `skycounts lat fit`.

Every key is honoured, refused by name, or named in a remark as having no effect on the result.
"""

import math
from pathlib import Path
from typing import Any

from skycounts.commands.lat.settings.fermipy_keys import Keys, given
from skycounts.commands.lat.settings.fermipy_model import diffuse_files, translate_model
from skycounts.commands.lat.settings.products import translate_products
from skycounts.core.data.datasets import data_sets
from skycounts.core.errors import InputError, unknown
from skycounts.core.runs.inputs import read_variable

# Keys of our own that error messages advise, which a fermipy configuration may hold too.
_OUR_DATA = (
    "allow_zenith_mismatch",
    "caldb",
    "exposure",
    "exposure_frame",
    "psf",
    "nominal_exposure",
)
_OUR_SELECTION = "good_times", "max_zenith", "event_class", "complete"
# What components may differ in. Their pixels are made alike.
_OF_COMPONENTS = "data", "selection", "energy_bins", "event_types", "isotropic"
_PIXELS = {"pixel_size": min, "width": max, "height": max}


def is_fermipy(content: dict[str, Any]) -> bool:
    data = content.get("data")
    return (
        "gtlike" in content or "binning" in content or (isinstance(data, dict) and "evfile" in data)
    )


def translate_fermipy(
    content: dict[str, Any], folder: Path, has_xml: bool = False
) -> dict[str, Any]:
    """The same analysis in our keys. With `has_xml`, the catalogues only give names."""
    top = Keys(content)
    components = top.children("components", inherited=top)
    result, remarks = _joined([_analysis(keys, folder) for keys in components or [top]])
    result |= translate_model(top.child("model"), folder, result, has_xml)
    result["fit"] = _procedure(top.child("roiopt"), top.child("sourcefind"))
    result |= translate_products(top)
    left = dict(top.left())
    if refused := [name for name, matters in left.items() if matters]:
        raise InputError(
            f"skycounts cannot honour these keys of a fermipy configuration: {', '.join(refused)}. "
            "Check their spelling, or remove them."
        )
    if has_xml:
        left |= {f"model.{key}": False for key in top.child("model").some("catalogs", "sources")}
    if left:
        remarks.append(
            f"These keys of the fermipy configuration have no effect here: {', '.join(left)}."
        )
    return result | {"remarks": remarks, "skip_unknown_undispersed": True}


def _analysis(keys: Keys, folder: Path) -> dict[str, Any]:
    """All that fermipy lets a component set for itself."""
    data, selection, gtlike = map(keys.child, ("data", "selection", "gtlike"))
    keys.child("ltcube")
    energy = [_energy(selection, end) for end in ("emin", "emax")]
    dispersion = gtlike.flag("edisp", True)
    if gtlike.peek("edisp_bins") in (0, "0"):  # any other number only chooses a method
        dispersion = bool(gtlike.number("edisp_bins"))
    return {
        "data": _data(data, gtlike.take("irfs")),
        "energy_dispersion": dispersion,
        "undispersed": gtlike.take("edisp_disable", []),
        **diffuse_files(keys.child("model"), folder),
        **_selection(selection, energy),
        **_binning(keys.child("binning"), energy),
    }


def _joined(analyses: list[dict[str, Any]]) -> tuple[dict[str, Any], list[str]]:
    """One configuration for the components, and remarks on it."""
    result, remarks = dict(analyses[0]), []
    differing = [key for key in result if any(other[key] != result[key] for other in analyses)]
    if shared := [key for key in differing if key not in (*_OF_COMPONENTS, *_PIXELS)]:
        raise InputError(
            f"components: they differ in {', '.join(shared)}, which skycounts has once for all. "
            "They may differ in data, cuts, bins, pixels and isodiff."
        )
    result |= {key: pick(other[key] for other in analyses) for key, pick in _PIXELS.items()}
    if _PIXELS.keys() & differing:
        remarks.append(
            f"All components have the finest pixels of any, {result['pixel_size']:g} deg, and the "
            f"widest field, {result['width']:g} x {result['height']:g} deg."
        )
    types, isotropic = result.pop("event_types"), result.pop("isotropic")
    if len(analyses) == 1:
        result["selection"] |= given(event_types=types)
    else:
        keys = [key for key in _OF_COMPONENTS if key in differing or key == "event_types"]
        result["components"] = [given(**{key: one[key] for key in keys}) for one in analyses]
        for key in {"data", "selection"} & set(differing):  # a component inherits what is left
            pairs = result[key].items()
            result[key] = {k: v for k, v in pairs if all(o[key].get(k) == v for o in analyses)}
    shared_table = None if "isotropic" in differing else isotropic
    galactic, others = result.pop("galactic"), result.pop("others")
    diffuse = given(galactic=galactic, isotropic=shared_table, others=others)
    return given(**result, diffuse=diffuse), remarks


def _data(data: Keys, irfs: Any) -> dict[str, Any]:
    caldb = None
    if not data_sets()["caldb"].installed(""):  # $CALDB is not set, or is another mission's
        installed = Path(read_variable("FERMI_DIR"), "data/caldb")
        caldb = installed if installed.is_absolute() and installed.is_dir() else "data:caldb"
    return given(
        events=data.take("evfile"),
        spacecraft=data.take("scfile"),
        livetime=data.take("ltcube") or data.take("ltfile"),  # as fermipy's manual once spelt it
        irfs=None if str(irfs).upper() == "CALDB" else irfs,
        caldb=caldb,
    ) | data.some(*_OUR_DATA)


def _energy(selection: Keys, key: str) -> float:
    plain, logarithm = selection.number(key), selection.number(f"log{key}")
    if plain is None and logarithm is not None and abs(logarithm) < 10:
        return float(10**logarithm)
    if plain is None or plain <= 0:
        raise InputError(f"selection: give either {key} in MeV, above 0, or log{key}.")
    if logarithm is not None and abs(math.log10(plain) - logarithm) > 1e-3:
        raise InputError(f"{selection.name(key)} and log{key} disagree. Remove one.")
    return float(plain)


def _selection(selection: Keys, energy: list[float]) -> dict[str, Any]:
    position, target = selection.some("ra", "dec", "glon", "glat"), selection.take("target")
    start, stop = selection.number("tmin"), selection.number("tmax")
    types, conversion = selection.take("evtype"), selection.number("convtype", -1)
    if conversion != -1:
        if conversion not in (0, 1) or types not in (None, 3, conversion + 1):
            raise InputError(f"{selection.name('convtype')}: it contradicts evtype. Remove it.")
        types = int(conversion) + 1
    cuts = given(
        energy=[f"{end!r} MeV" for end in energy],
        time=[start or 0.0, stop or 1e10] if start or stop else None,
        max_zenith=selection.number("zmax", 180),
        event_class=selection.take("evclass"),
        filter=selection.take("filter", "none"),
        roi_cut=selection.flag("roicut", False),
    )
    return {
        "selection": cuts | selection.some(*_OUR_SELECTION),
        "event_types": selection.take("event_types", types),
        "target": target,
        "center": None if target else position or None,  # as in fermipy, a target comes first
        "photon_radius": selection.number("radius"),
    }


def _binning(binning: Keys, energy: list[float]) -> dict[str, Any]:
    size, width = binning.number("binsz", 0.1), binning.number("roiwidth", 10)
    sides = [pixels * size for pixels in binning.numbers("npix")] or [width]
    if len(sides) > 2:
        raise InputError(f"{binning.name('npix')}: expected one number, or those in x and y.")
    count = round(binning.number("binsperdec", 8) * math.log10(energy[1] / energy[0]))
    if (system := str(binning.take("coordsys", "CEL")).upper()) not in ("CEL", "GAL"):
        raise unknown("binning.coordsys", system, ["CEL", "GAL"])
    return {
        "width": sides[0],
        "height": sides[-1],
        "pixel_size": size,
        "frame": "galactic" if system == "GAL" else "icrs",
        "projection": binning.take("proj", "AIT"),
        "energy_bins": binning.number("enumbins", max(count, 1)),
    }


def _procedure(roiopt: Keys, sourcefind: Keys) -> dict[str, Any]:
    names = "npred_frac", "npred_threshold", "max_free_sources", "shape_ts_threshold", "skip"
    trial = sourcefind.child("model")
    for key, usual in ("SpatialModel", "PointSource"), ("SpectrumType", "PowerLaw"):
        if trial.take(key, usual) != usual:
            raise InputError(f"{trial.name(key)}: skycounts searches only for a {usual}.")
    search = {
        "min_ts": sourcefind.number("sqrt_ts_threshold", 5) ** 2,
        "min_separation": sourcefind.number("min_separation", 1),
        "index": trial.number("Index", 2),
    }
    return {"optimize": roiopt.some(*names), "find_sources": search}
