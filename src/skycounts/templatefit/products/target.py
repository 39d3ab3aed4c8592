"""What all products ask of their source."""

from skycounts.core.errors import InputError
from skycounts.emission.sources.source import Source
from skycounts.emission.sources.spatial_forms import Diffuse
from skycounts.sky.maps.wcs import WcsGrid
from skycounts.templatefit.result import TemplateFit


def target_of(fit: TemplateFit, name: str) -> Source:
    """The fitted source of this name. It must be a compact one, and lie in the field."""
    require_in_field(source := fit[name].source, fit.field.grid)
    return source


def require_in_field(source: Source, grid: WcsGrid) -> None:
    if isinstance(source.spatial, Diffuse):
        raise InputError(f"'{source.name}' is diffuse emission. Name a point or extended source.")
    if not grid.contains(source.spatial.center[:, None]).all():
        raise InputError(
            f"'{source.name}' lies outside the field, {source.offset(grid.center):.1f} deg from "
            "its centre. Make it the target."
        )


def require_confidence(confidence: float) -> None:
    if not 0.5 < confidence < 1:
        raise InputError(
            f"confidence must be above 0.5 and below 1, such as 0.95, not {confidence}."
        )
