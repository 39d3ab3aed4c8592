"""What a fit found about its background."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from skycounts.core.arrays import Floats
from skycounts.fluxpdf.likelihoods.joint import JointModel

SKIES = 100


class FittedSky(NamedTuple):
    """A point of a model with the bends that go with it, as `Simulator.at` takes them."""

    point: Floats
    correction: Mapping[str, Floats]  # for each energy bin, the counts added to each pixel
    scatter: float

    def mean_maps(self, model: JointModel) -> dict[str, Floats]:
        """The expected counts of each pixel, for each energy bin."""
        return {
            label: sum(sky.mean_maps(point).values()) + self.correction.get(label, 0)  # type: ignore[misc]
            for label, sky, point in model.at(self.point)
        }


@dataclass(frozen=True, eq=False)
class Bends:
    """How a fit corrected its smooth emission.

    Attributes
    ----------
    width, scatter
        Quantiles of the bends' size and of the scatter from pixel to pixel, as fractions.
    n_modes
        The effective number of bends that the data set.
    inflation
        The largest factor by which pixels that share sources raised a variance.
    best, draws
        The best fit, and points of the posterior, each with its own correction.
    log_p
        In a pixel fit, ln p of each pixel at the best fit, for each energy bin.
    """

    width: Mapping[str, float]
    scatter: Mapping[str, float]
    n_modes: float
    inflation: float
    best: FittedSky
    draws: Sequence[FittedSky]
    log_p: Mapping[str, Floats]

    def to_dict(self) -> dict[str, Any]:
        """The numbers, without the maps."""
        return {key: getattr(self, key) for key in ("width", "scatter", "n_modes", "inflation")}
