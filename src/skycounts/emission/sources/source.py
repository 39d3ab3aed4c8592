"""The sources of a sky model, and those that a 4FGL catalogue describes."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from skycounts.core.errors import InputError, about, unknown
from skycounts.emission.diffuse.cubes import MapCube, SpectrumTable
from skycounts.emission.sources.spatial_forms import (
    Diffuse,
    Disk,
    Isotropic,
    Point,
    RadialGaussian,
    Spatial,
    read_template,
)
from skycounts.emission.sources.spectral_forms import Parameter, Spectrum
from skycounts.sky.catalog import Catalog
from skycounts.sky.sphere import Cone, PositionLike, directions_of, lon_lat, separation

_RADIUS_68_IN_SIGMA = 1.5151729  # sqrt(-2 ln(1 - 0.6827))


@dataclass(frozen=True, eq=False)
class Source:
    """One part of a sky model. It never changes: `dataclasses.replace` makes an altered copy.

    Attributes
    ----------
    spatial
        A `Point`, `Disk`, `RadialGaussian`, `SpatialMap`, `MapCube` or `Isotropic`.
    spectrum
        The flux; for `Isotropic` the brightness per sr, and for a `MapCube` a factor on it.
    dispersed
        Without it, the spectrum is in measured energy.

    Examples
    --------
    >>> source = Source("Mrk 421", Point(166.12, 38.21), Spectrum.of("PowerLaw", Prefactor=2e-11))
    >>> source.spectrum["Index"]
    -2.0
    """

    name: str
    spatial: Spatial
    spectrum: Spectrum
    dispersed: bool = True

    @property
    def is_diffuse(self) -> bool:
        return isinstance(self.spatial, Diffuse)

    @property
    def position(self) -> tuple[float, float]:
        """RA and Dec in deg; NaN for a diffuse source."""
        if isinstance(self.spatial, Diffuse):
            return math.nan, math.nan
        ra, dec = lon_lat(self.spatial.center)
        return float(ra), float(dec)

    def offset(self, center: PositionLike) -> float:
        """The angle from a position, in deg; 0 for a diffuse source."""
        if isinstance(self.spatial, Diffuse):
            return 0.0
        return float(separation(self.spatial.center, directions_of(center)))


def require_distinct_names(sources: Iterable[Source]) -> None:
    for name, count in Counter(source.name for source in sources).items():
        if count > 1:
            raise InputError(f"{count} sources are named '{name}'. Keep one, or rename them.")


def galactic_source(cube: MapCube) -> Source:
    """The cube times Prefactor (E / 1 GeV)^Index, with fermipy's name and bounds."""
    norm, index = Parameter(1.0, 0.1, 10.0), Parameter(0.0, -1.0, 1.0)
    return Source("galdiff", cube, Spectrum.of("PowerLaw", Prefactor=norm, Index=index))


def isotropic_source(table: SpectrumTable) -> Source:
    """The table times Normalization. The official tables are already in measured energy."""
    spectrum = Spectrum.of("FileFunction", table, Normalization=Parameter(1.0, 1e-3, 1e3))
    return Source("isodiff", Isotropic(), spectrum, dispersed=False)


def find_file(name: str, folders: Iterable[Path]) -> Path | None:
    """The file with the last part of `name`, gzipped or not, in `folders` or their Templates."""
    last = name.replace("\\", "/").rpartition("/")[2]
    places = (folder / inner / last for folder in folders for inner in ("", "Templates"))
    files = (Path(f"{place}{ending}") for place in places for ending in ("", ".gz"))
    return next((file for file in files if file.is_file()), None)


def catalog_sources(
    catalog: Catalog, within: Cone | Sequence[int], templates: Path | None = None
) -> list[Source]:
    """The sources with their centres in a cone, or those in some rows, as the catalogue fits them.

    Parameters
    ----------
    catalog
        From `sky.read_catalog`.
    within
        A `sky.Cone`, or row numbers.
    templates
        The folder of the catalogue's extended-source archive.
    """
    rows = (
        np.flatnonzero(within.contains(catalog.directions)) if isinstance(within, Cone) else within
    )
    sources = []
    for row in rows:
        with about(f"source '{catalog.names[row]}'"):
            spatial = _spatial_form(catalog, int(row), templates)
            sources.append(Source(catalog.names[row], spatial, _spectrum(catalog, int(row))))
    return sources


def _spectrum(catalog: Catalog, row: int) -> Spectrum:
    def value(column: str) -> float:
        return float(catalog.column(column)[row])

    kind, pivot = str(catalog.column("SpectrumType")[row]), value("Pivot_Energy")
    if kind == "PowerLaw":
        norm, index = value("PL_Flux_Density"), -value("PL_Index")
        return Spectrum.of(kind, Prefactor=norm, Index=index, Scale=pivot)
    if kind == "LogParabola":
        norm, alpha, beta = value("LP_Flux_Density"), value("LP_Index"), value("LP_beta")
        return Spectrum.of(kind, norm=norm, alpha=alpha, beta=beta, Eb=pivot)
    if kind not in ("PLSuperExpCutoff", "PLSuperExpCutoff2", "PLSuperExpCutoff4"):
        raise unknown("spectral type", kind, ["PowerLaw", "LogParabola", "PLSuperExpCutoff"])
    # The label is the same in all releases, but DR3 changed the formula and its columns.
    norm, b = value("PLEC_Flux_Density"), value("PLEC_Exp_Index")
    if "PLEC_INDEXS" in catalog.columns:
        index, d = -value("PLEC_IndexS"), value("PLEC_ExpfactorS")
        return Spectrum.of(
            "PLSuperExpCutoff4", Prefactor=norm, IndexS=index, Scale=pivot, ExpfactorS=d, Index2=b
        )
    index, a = -value("PLEC_Index"), value("PLEC_Expfactor")
    norm *= math.exp(a * pivot**b)
    return Spectrum.of(
        "PLSuperExpCutoff2", Prefactor=norm, Index1=index, Scale=pivot, Expfactor=a, Index2=b
    )


def _spatial_form(catalog: Catalog, row: int, templates: Path | None) -> Spatial:
    label = str(catalog.column("Extended_Source_Name")[row])
    if not label:
        return Point.at(catalog.directions[:, row])
    try:
        shape = catalog.shapes[label]
        kind, ra, dec = shape["SPATIAL_FUNCTION"], shape["RAJ2000"], shape["DEJ2000"]
        radius = math.sqrt(shape["MODEL_SEMIMAJOR"] * shape["MODEL_SEMIMINOR"])
        name = shape["SPATIAL_FILENAME"]
    except KeyError as error:
        raise InputError(
            f"it is extended, but the catalogue's table ExtendedSources lacks {error}."
        ) from None
    if kind == "RadialDisk":
        return Disk(ra, dec, radius)
    if kind in ("RadialGauss", "RadialGaussian"):
        return RadialGaussian(ra, dec, radius / _RADIUS_68_IN_SIGMA)
    if kind != "SpatialMap":
        raise unknown("spatial type", kind, ["RadialDisk", "RadialGauss", "SpatialMap"])
    if file := find_file(name, [templates] if templates else []):
        return read_template(file)
    raise InputError(
        f"its template {name} is missing{f' from {templates}' if templates else ''}. "
        "Set extended_sources to the folder of the catalogue's extended-source archive."
    )
