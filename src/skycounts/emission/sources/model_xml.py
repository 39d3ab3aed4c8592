"""Read and write the Fermitools' model XML."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import ParseError, parse

from skycounts.core.errors import InputError, about, unknown
from skycounts.emission.diffuse.cubes import MapCube, read_map_cube, read_spectrum_table
from skycounts.emission.sources.source import Source, find_file, require_distinct_names
from skycounts.emission.sources.spatial_forms import (
    Disk,
    Isotropic,
    Placed,
    Point,
    RadialGaussian,
    Spatial,
    SpatialMap,
    read_template,
)
from skycounts.emission.sources.spectral_forms import Parameter, Spectrum, parameter_names
from skycounts.sky.io.filelists import resolve_path

FORMAT_VERSION = 1
_MAX_BYTES = 50_000_000
_BY_POSITION: dict[str, tuple[type[Placed], tuple[str, ...]]] = {
    "SkyDirFunction": (Point, ("RA", "DEC")),
    "RadialDisk": (Disk, ("RA", "DEC", "Radius")),
    "RadialGaussian": (RadialGaussian, ("RA", "DEC", "Sigma")),
}
_BY_FACTOR = {
    "SpatialMap": (SpatialMap, "Prefactor"),
    "MapCubeFunction": (MapCube, "Normalization"),
    "ConstantValue": (Isotropic, "Value"),
}
_NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def read_model_xml(
    path: str | Path,
    *,
    galactic: Path | None = None,
    isotropic: Path | None = None,
    templates: Path | None = None,
) -> list[Source]:
    """The sources of a model file.

    `galactic` and `isotropic` replace the files of the Galactic and the isotropic source. Any
    other file that is not where the XML says is looked for beside the XML and in `templates`.
    """
    with about(path):
        try:
            if Path(path).stat().st_size > _MAX_BYTES:
                raise InputError(f"a model file is limited to {_MAX_BYTES:,} bytes.")
            root = parse(path).getroot()
        except OSError as error:
            raise InputError(f"{error.strerror}. Check the path.") from error
        except (ParseError, DefusedXmlException, LookupError) as error:
            raise InputError(f"not valid model XML ({error}).") from error
        if root is None or root.tag != "source_library" or root.find("source") is None:
            raise InputError("expected a <source_library> with at least one <source>.")
        elements = root.findall("source")
        for element, file in _replaced_files(elements, galactic, isotropic):
            element.set("file", str(file.resolve()))
        folders = [Path(path).parent, *([templates] if templates else [])]
        sources = [_source(element, folders) for element in elements]
        require_distinct_names(sources)
        return sources


def _replaced_files(
    sources: list[Element], galactic: Path | None, isotropic: Path | None
) -> Iterable[tuple[Element, Path]]:
    cube = "spatialModel[@type='MapCubeFunction']"
    table = "spatialModel[@type='ConstantValue']/../spectrum[@type='FileFunction']"
    kinds = (
        (cube, galactic, "galdiff", "gal|gll_iem"),
        (table, isotropic, "isodiff", "iso|extragal"),
    )
    for query, file, name, hints in kinds:
        found = {s.get("name", ""): part for s in sources if (part := s.find(query)) is not None}
        if file and found:
            files = {key: Path(part.get("file", "")).name for key, part in found.items()}
            likely = [key for key in found if re.search(hints, f"{key} {files[key]}", re.I)]
            if name not in found and len(likely) != 1:
                raise InputError(
                    f"it is unclear which of {list(found)}, if any, {file} should replace. Name "
                    f"that source '{name}', or give the file in the XML alone."
                )
            yield found[name if name in found else likely[0]], file


def _source(element: Element, folders: Sequence[Path]) -> Source:
    name = element.get("name", "").strip()
    with about(f"source '{name}'"):
        spectral, spatial = element.findall("spectrum"), element.findall("spatialModel")
        if not name or len(spectral) != 1 or len(spatial) != 1:
            raise InputError("a source needs a name, one <spectrum> and one <spatialModel>.")
        form = spectral[0].get("type", "")
        parameters = _parameters(spectral[0], parameter_names(form))
        table = read_spectrum_table(_file(spectral[0], folders)) if form == "FileFunction" else None
        if missing := [key for key in parameter_names(form) if key not in parameters]:
            raise InputError(f"{form} needs the parameters {', '.join(missing)}.")
        shape, factor = _spatial_form(spatial[0], folders)
        norm = parameters[key := parameter_names(form)[0]]
        value, low, high = (factor * x for x in (norm.value, max(norm.low, 0), norm.high))
        parameters[key] = Parameter(value, low, high, norm.free, factor * norm.error)
        # An official isotropic table is in measured energy, whatever the attribute says.
        measured = isinstance(shape, Isotropic) and table is not None
        wanted = spectral[0].get("apply_edisp", "true").strip().lower() not in ("false", "0")
        return Source(name, shape, Spectrum.of(form, table, **parameters), wanted and not measured)


def _parameters(element: Element, names: Sequence[str]) -> dict[str, Parameter]:
    known, parameters = {name.lower(): name for name in names}, {}
    for child in element.findall("parameter"):
        name = known.get(child.get("name", "").strip().lower())
        if name is None:
            raise unknown(f"parameter of {element.get('type')}", child.get("name"), names)
        with about(name):
            if name in parameters:
                raise InputError("it is given twice. Keep one.")
            parameters[name] = _parameter(child.attrib)
    return parameters


def _parameter(given: Mapping[str, str]) -> Parameter:
    defaults = {"value": "", "scale": "1", "min": "-inf", "max": "inf", "error": "nan"}
    try:
        value, scale, low, high, error = (float(given.get(k, v)) for k, v in defaults.items())
    except ValueError as problem:
        raise InputError(f"value, scale, min, max and error must be numbers ({problem}).") from None
    free = given.get("free", "0").strip().lower()
    if free not in ("0", "1", "false", "true"):
        raise InputError(f"free must be 0 or 1, not '{free}'.")
    if free in ("0", "false") or math.isclose(value, low) or math.isclose(value, high):
        low, high = min(low, value), max(high, value)  # only a fit can break a bound
    low, high = sorted((low * scale, high * scale))
    return Parameter(value * scale, low, high, free in ("1", "true"), abs(error * scale))


def _spatial_form(element: Element, folders: Sequence[Path]) -> tuple[Spatial, float]:
    """The form, and the factor that the XML puts on it."""
    kind = element.get("type", "")
    if kind not in _BY_POSITION | _BY_FACTOR:
        raise unknown("spatial type", kind, [*_BY_POSITION, *_BY_FACTOR])
    names = _BY_POSITION[kind][1] if kind in _BY_POSITION else (_BY_FACTOR[kind][1],)
    given = _parameters(element, names)
    if free := [name for name, parameter in given.items() if parameter.free]:
        raise InputError(f'spatial parameters cannot be fitted. Set free="0" for {free[0]}.')
    if kind in _BY_POSITION:
        if len(given) < len(names):
            raise InputError(f"{kind} needs the parameters {', '.join(names)}.")
        return _BY_POSITION[kind][0](*(given[name].value for name in names)), 1.0  # type: ignore[return-value]
    factor = given[names[0]].value if given else 1.0
    if factor <= 0:
        raise InputError(f"{names[0]} of {kind} must be above 0.")
    if kind == "ConstantValue":
        return Isotropic(), factor
    file = _file(element, folders)
    return read_template(file) if kind == "SpatialMap" else read_map_cube(file), factor


def _file(element: Element, folders: Sequence[Path]) -> Path:
    name = element.get("file", "").strip()
    stated = resolve_path(re.sub(r"\$\((\w+)\)", r"${\1}", name), folders[0])
    if file := stated if stated.is_file() else find_file(name, folders):
        return file.resolve()
    raise InputError(
        f"its file '{name}' is missing. Set the path's variables, put the file beside the XML, "
        "or give it in the configuration (diffuse, extended_sources)."
    )


def write_model_xml(sources: Iterable[Source], path: str | Path, remark: str = "") -> None:
    """Write a model that `read_model_xml` and the Fermitools read. Files get absolute paths."""
    title = f"skycounts model, format {FORMAT_VERSION}. {remark}".strip()
    root = Element("source_library", title=title)
    for source in sources:
        kind = "PointSource" if isinstance(source.spatial, Point) else "DiffuseSource"
        element = SubElement(root, "source", name=_NOT_IN_XML.sub("?", source.name), type=kind)
        spectrum = SubElement(element, "spectrum", type=source.spectrum.form)
        if source.spectrum.table:
            spectrum.set("file", str(source.spectrum.table.path.resolve()))
        if not source.dispersed:
            spectrum.set("apply_edisp", "false")
        for name, parameter in source.spectrum.parameters.items():
            _add_parameter(spectrum, name, parameter)
        _add_spatial_form(SubElement(element, "spatialModel"), source.spatial)
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def _add_spatial_form(element: Element, spatial: Spatial) -> None:
    for kind, (form, names) in _BY_POSITION.items():
        if isinstance(spatial, form):
            element.set("type", kind)
            for name in names:
                value = getattr(spatial, name.lower())
                _add_parameter(element, name, Parameter(value, min(value, -360), max(value, 360)))
    for kind, (wide_form, name) in _BY_FACTOR.items():
        if isinstance(spatial, wide_form):
            element.set("type", kind)
            _add_parameter(element, name, Parameter(1.0, 0.0, 10.0))
    if isinstance(spatial, SpatialMap | MapCube):
        element.set("file", str(spatial.path.resolve()))


def _add_parameter(element: Element, name: str, parameter: Parameter) -> None:
    # The Fermitools' optimisers want values near 1, and finite bounds.
    size = abs(parameter.value) or min(parameter.high, 1e-12)
    tiny = parameter.low >= 0 < size < 1e-4
    scale = float(f"1e{math.floor(math.log10(size))}") if tiny else 1.0
    value, low, high = (x / scale for x in (parameter.value, parameter.low, parameter.high))
    wide = 1e6 * max(abs(value), 1)
    numbers = {"value": value, "scale": scale, "min": max(low, -wide), "max": min(high, wide)}
    if math.isfinite(parameter.error):
        numbers["error"] = parameter.error / scale
    texts = {key: repr(float(number)) for key, number in numbers.items()}
    SubElement(element, "parameter", {"name": name, **texts, "free": str(int(parameter.free))})
