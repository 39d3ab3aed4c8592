"""A region cut into square tiles of HEALPix pixels, each taken as a flat lattice."""

import numpy as np

from skycounts.core.arrays import Floats, Ints
from skycounts.sky.maps.healpix import HealpixGrid

BLOCKS = 4  # along a tile's side: the scatter between blocks gives the error of bright sources
_SHAPE_STEP = 0.15  # tiles whose stretch and shear agree to this share their filters


def nested_index(nside: int, vectors: Floats) -> Ints:
    from astropy_healpix import xyz_to_healpix

    return np.asarray(xyz_to_healpix(*vectors, nside, order="nested"))


def nested_order(side: int) -> Ints:
    """The NESTED number within a tile of each of its cells, shape (side, side)."""
    steps = np.arange(side)
    spread = sum((steps >> bit & 1) << 2 * bit for bit in range(side.bit_length()))
    return np.asarray(2 * np.asarray(spread)[:, None] + spread)


class Tiles:
    """The tiles of `side` x `side` pixels that hold `pixels`.

    Attributes
    ----------
    numbers
        Of the tiles, as NESTED pixels of a coarser grid.
    slots
        Shape (tiles, side, side): each pixel's place in `pixels`, or -1.
    shapes, shape_of
        The distinct (stretch, shear) of the tiles' pixels, and which one each tile has.
    """

    def __init__(self, grid: HealpixGrid, pixels: Ints, side: int) -> None:
        from astropy_healpix import healpix_to_xyz

        self.grid, self.side = grid, side
        tile, within = np.divmod(nested_index(grid.nside, grid.vectors(pixels)), side**2)
        self.numbers, index = np.unique(tile, return_inverse=True)
        slots = np.full((len(self.numbers), side**2), -1)
        slots[index, within] = np.arange(len(pixels))
        self.slots: Ints = slots[:, nested_order(side)]
        parts = 16 * self.numbers[:, None, None] + nested_order(4)
        centers = np.array(healpix_to_xyz(parts, 4 * grid.nside // side, order="nested"))
        up, across = np.diff(centers, axis=2)[..., 1:], np.diff(centers, axis=3)[:, :, 1:]
        uu, aa, ua = (np.sum(x, axis=(0, 2, 3)) for x in (up**2, across**2, up * across))
        exact = np.c_[np.log(uu / aa) / 2, ua / np.sqrt(uu * aa - ua**2)]
        steps, self.shape_of = np.unique(np.rint(exact / _SHAPE_STEP), axis=0, return_inverse=True)
        self.shapes: Floats = steps * _SHAPE_STEP

    def __len__(self) -> int:
        return len(self.numbers)

    def laid(self, values: Floats, tiles: Ints | slice = slice(None)) -> Floats:
        """Values (..., pixels) as images (..., tiles, side, side), with 0 outside the region."""
        slots = self.slots[tiles]
        return np.asarray(values[..., slots] * (slots >= 0))


def metric(shape: Floats) -> Floats:
    """The products of a cell's two sides with each other, for a cell of unit area."""
    stretch, shear = np.exp(shape[0]), shape[1]
    length = np.hypot(1, shear)
    return np.array([[length * stretch, shear], [shear, length / stretch]])


def lag_sums(images: Floats) -> Floats:
    """The sum of f(x) f(x + lag) over each image. Lags are in FFT order, twice the side."""
    from scipy import fft

    padded = (2 * images.shape[-1],) * 2
    return np.asarray(fft.irfft2(np.abs(fft.rfft2(images, padded)) ** 2, padded))


def block_sums(images: Floats) -> Floats:
    """Over each block of images (..., side, side), shape (..., BLOCKS^2)."""
    side = images.shape[-1]
    member = np.equal.outer(np.arange(BLOCKS), np.arange(side) * BLOCKS // side) * 1.0
    return np.asarray(member @ images @ member.T).reshape(*images.shape[:-2], -1)
