"""Draw the centres of blank-sky regions, as section V of the background paper does."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from skycounts.backgrounds.sampling import clear_of
from skycounts.core.arrays import Floats
from skycounts.core.errors import InputError
from skycounts.core.units import degrees
from skycounts.sky.catalog import Catalog
from skycounts.sky.frames import rotate
from skycounts.sky.sphere import ALL_SKY, Cone, local_axes

_BATCH = 2**14
# Drawing is given up after this many tries, and so many more for each centre that was found.
_TRIES, _TRIES_EACH = 500_000, 5000
_REFUSALS, _REFUSALS_EACH = 1000, 200


@dataclass(frozen=True)
class BlankSky:
    """The cuts on the centre of a blank-sky region. Each is an angle; a plain number is in deg.

    Parameters
    ----------
    min_source_distance
        From every source of the catalogue.
    min_latitude
        The least |b|.
    min_extended_distance
        From the edge of every extended source.
    """

    min_source_distance: float
    min_latitude: float
    min_extended_distance: float = 10.0

    def __post_init__(self) -> None:
        vars(self).update({cut: degrees(angle) for cut, angle in vars(self).items()})

    def draw(
        self,
        count: int,
        catalog: Catalog | None,
        rng: np.random.Generator,
        within: Cone = ALL_SKY,
        usable: Callable[[Floats], bool] | None = None,
    ) -> Floats:
        """`count` ICRS unit vectors, (3, count), uniform over the sky that passes the cuts.

        They lie `within` a cone, and `usable` may refuse any.
        """
        from scipy.spatial import KDTree

        tree = KDTree(catalog.directions.T) if catalog else None
        chord = 2 * np.sin(np.radians(min(self.min_source_distance, 180)) / 2)
        found: list[Floats] = []
        passed, tried, refused = np.zeros(3, int), 0, 0

        def refused_often() -> bool:
            return refused > _REFUSALS + _REFUSALS_EACH * len(found)

        while tried < _TRIES + _TRIES_EACH * len(found) and not refused_often():
            points, tried = _uniform(within, rng), tried + _BATCH
            height = np.abs(rotate(points, "icrs", "galactic")[2])
            points = points[:, height >= np.sin(np.radians(self.min_latitude))]
            passed[0] += points.shape[1]
            if catalog and tree:
                points = points[:, np.isinf(tree.query(points.T, distance_upper_bound=chord)[0])]
            passed[1] += points.shape[1]
            if catalog:
                extended = catalog.extent > 0
                reach = catalog.extent[extended] + self.min_extended_distance
                points = points[:, clear_of(points, catalog.directions[:, extended], reach)]
            passed[2] += points.shape[1]
            for point in points.T:
                if usable is None or usable(point):
                    found.append(point)
                else:
                    refused += 1
                if len(found) == count:
                    return np.transpose(found)
                if refused_often():
                    break
        raise InputError(
            f"the cuts leave too little sky for {count} targets. Of {tried:,} random "
            f"places, {passed[0]:,} have |b| >= {self.min_latitude:g} deg, {passed[1]:,} of those "
            f"are {self.min_source_distance:g} deg from all sources, and {passed[2]:,} of those "
            f"{self.min_extended_distance:g} deg from extended ones. "
            + ("The data do not cover the fields of most of those. " if refused else "")
            + "Loosen the cuts, or narrow field_radius."
        )


SETS = {"A": BlankSky(1, 15), "B": BlankSky(3, 30)}


def _uniform(cone: Cone, rng: np.random.Generator) -> Floats:
    up = 1 - rng.random(_BATCH) * cone.solid_angle / (2 * np.pi)
    across = np.sqrt(1 - up**2) * np.exp(2j * np.pi * rng.random(_BATCH))
    return np.asarray(local_axes(cone.center).T @ [across.real, across.imag, up])
