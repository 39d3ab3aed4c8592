"""What code may ask of a grid of pixels without knowing its kind."""

from typing import Protocol

from numpy.typing import ArrayLike

from skycounts.core.arrays import Bools, Floats, Ints
from skycounts.sky.frames import Frame
from skycounts.sky.sphere import Cone


class Grid(Protocol):
    """Pixels on the sky: a `WcsGrid` or a `HealpixGrid`.

    Pixels are numbered as in a flattened map. Directions are ICRS unit vectors of shape (3, ...),
    whatever the grid's own frame.
    """

    @property
    def frame(self) -> Frame:
        """The frame of the grid's own longitude and latitude."""

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one map."""

    @property
    def size(self) -> int:
        """The number of pixels."""

    @property
    def pixel_size(self) -> float:
        """The square root of a pixel's nominal area, in deg."""

    @property
    def cone(self) -> Cone:
        """A cone that holds all pixels; its radius is 180 deg for the whole sky."""

    @property
    def directions(self) -> Floats:
        """Of the pixels' centres, shape (3, *shape); NaN where a projection has no sky."""

    @property
    def rim(self) -> Floats:
        """The centres of the pixels that would frame the grid: none for the whole sky."""

    def directions_in(
        self, pixels: Ints, dx: ArrayLike = 0.5, dy: ArrayLike = 0.5, frame: str = "icrs"
    ) -> Floats:
        """Unit vectors in `frame` of the point (dx, dy) of each pixel's unit square."""

    def pixels_of(self, lon: Floats, lat: Floats) -> Ints:
        """The pixel of each position, in deg in the grid's own frame, or -1 off the grid."""

    def nearest_pixels(self, directions: Floats) -> Ints:
        """The pixel of each direction or, off the grid, the nearest one on its edge."""

    def contains(self, directions: Floats) -> Bools:
        """Whether each direction is on the grid, edges included."""

    def inside(self, cone: Cone | None) -> Bools:
        """Whether each pixel lies wholly inside `cone`, or on the sky at all."""
