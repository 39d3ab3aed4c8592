"""The components that a model of the sky is made of. Any number in them may be a prior."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from skycounts.core.arrays import Floats
from skycounts.emission.galaxy.galactic_sources import GalacticSources
from skycounts.fluxpdf.observation import Map
from skycounts.inference.parameters import Value

Units = Literal["counts", "flux"]


@dataclass(frozen=True, eq=False)
class Template:
    """Smooth emission: `norm` times a map.

    With `units="counts"` the map has the exposure in it. With "flux" it is in photons / cm2 / s
    in each pixel, and is multiplied by the exposure. It must have the PSF in it either way.
    None is isotropic emission, with `norm` counts in a pixel of mean exposure.

    `norm` may be negative, as a test for oversubtraction. The likelihood is 0 wherever that makes
    the sum of the smooth components negative in some pixel. A Gaussian prior is cut at 0 unless
    you give it a lower bound.
    """

    map: Map | None
    norm: Value = 1.0
    _: KW_ONLY
    units: Units = "counts"


@dataclass(frozen=True, eq=False, kw_only=True)
class Blend(Template):
    """A template whose shape is free: `norm` times a weighted sum of `maps`.

    `weights` turns values of the parameters `shape`, (points, parameters), into (points, maps).
    `map` is a typical sum. `mixture` and `free_slope` make one.
    """

    maps: Sequence[Map]
    shape: Mapping[str, Value]
    weights: Callable[[Floats], Floats]
    names: Sequence[str] = ()  # of the maps, if each one's share is of interest


@dataclass(frozen=True, eq=False, kw_only=True)
class SourceShape:
    """The shape of dN/dS.

    Parameters
    ----------
    breaks
        From high to low: in counts at the region's mean exposure, or with `break_units="flux"`
        in photons / cm2 / s. With `relative_breaks`, each after the first is a fraction of the one
        before it.
    slopes
        From bright to faint, one more than the breaks. dN/dS falls as S^-slope.
    brightness
        Multiplies the counts of every source, and keeps their number. Across energy bins that
        share one dN/dS, it is the spectrum.
    """

    breaks: Sequence[Value]
    slopes: Sequence[Value]
    break_units: Units = "counts"
    relative_breaks: bool = False
    brightness: Value | None = None


@dataclass(frozen=True, eq=False)
class Population(SourceShape):
    """Unresolved point sources. Give one of `amplitude`, `total_counts` and `total_flux`.

    Parameters
    ----------
    map
        Where the sources are, up to a factor; None for uniform on the sky. With `units="counts"`
        it has the exposure in it, as a template has. With "flux" it is the density itself.
    amplitude
        dN/dS at the highest break, for all sources in the region, with S in counts at the
        region's mean exposure.
    total_counts, total_flux
        What all its sources give in the region: photons, or photons / cm2 / s.
    in_space
        Mock skies draw from this model, in place of the power law. See `galactic_population`.
    """

    map: Map | None = None
    _: KW_ONLY
    amplitude: Value | None = None
    total_counts: Value | None = None
    total_flux: Value | None = None
    units: Units = "counts"
    in_space: GalacticSources | None = None


@dataclass(frozen=True, eq=False)
class SplitTemplate(SourceShape):
    """A template of which the share `source_share` is point sources, and the rest is smooth.

    Its brightness and its graininess have separate priors, so neither prior favours the smooth or
    the point-like answer.
    """

    map: Map | None
    norm: Value = 1.0
    _: KW_ONLY
    source_share: Value
    units: Units = "counts"


Component = Template | Population | SplitTemplate
