"""The matched filter for a point source, cut into bands of spatial frequency.

Wavenumbers are in radians per deg. The channels' photons are summed, with weights, into a few
*layers* that keep nearly all the information. Each layer has white noise, independent of the
others', and a transfer function that plays the part of its PSF.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy import fft
from scipy.special import j0

from skycounts.core.arrays import Floats, Ints
from skycounts.fluxpdf.pairs.channels import Channel
from skycounts.fluxpdf.pairs.tiles import metric

SHAPES = POINTS, CLOUDS, STEEP_CLOUDS, FITTED_POINTS, FITTED_NOISE = range(5)

# The power of diffuse structure falls as wavenumber^-index. The differences between diffuse
# models are the hardest case: they fall slowly, down to the resolution of the gas maps.
_INDEX = {CLOUDS: 1.1, STEEP_CLOUDS: 3.0}
_GAS_RESOLUTION = 0.46  # deg

_WAVENUMBERS = np.r_[0, np.geomspace(1e-2, 1e3, 255)]
_RADII = np.r_[0, np.geomspace(1e-4, 90, 1500)]
_KEPT_INFORMATION = 0.99
_TILE_IN_WAVES = 25.0  # a tile's side times the median wavenumber of the information
_CELL_IN_WAVES = 0.5  # the same, at most, for the cells into which photons are binned
_LEAST_SIDE, _MOST_CELLS = 8, 512
_BAND_RATIO = 1.6
_NEAR = 12  # cells: pairs farther apart than this add nothing to the skewness


@cache
def _ring_transforms() -> Floats:
    return np.asarray(j0(np.outer((_RADII[1:] + _RADII[:-1]) / 2, _WAVENUMBERS)))


def _at(tables: Floats, wavenumbers: Floats) -> Floats:
    """Tables (..., _WAVENUMBERS), interpolated."""
    place = np.interp(wavenumbers, _WAVENUMBERS, np.arange(len(_WAVENUMBERS)))
    below = np.minimum(place.astype(int), len(_WAVENUMBERS) - 2)
    values, step = np.float32(tables), np.float32(place - below)
    return np.asarray(values[..., below] * (1 - step) + values[..., below + 1] * step)  # type: ignore[index]


class Filters:
    """The layers, the size of tiles and cells, and the bands.

    Parameters
    ----------
    channels, background
        With each one's mean counts in a pixel.
    pixel_size
        In deg.
    binned
        Whether photons are known only by their pixel.
    most_side
        Of a tile, in pixels.
    """

    def __init__(
        self,
        channels: Sequence[Channel],
        background: Floats,
        pixel_size: float,
        binned: bool,
        most_side: int,
    ) -> None:
        rings = -np.diff([channel.psf.outside(_RADII) for channel in channels], axis=1)
        transforms = rings @ _ring_transforms()
        shares = np.array([channel.share for channel in channels])
        whitened = transforms * (shares / np.sqrt(background))[:, None]
        modes = _WAVENUMBERS * np.gradient(_WAVENUMBERS)
        finest = pixel_size if binned else pixel_size * _LEAST_SIDE / _MOST_CELLS
        modes *= np.exp(-((_WAVENUMBERS * finest) ** 2) / 6)
        gain = np.sum(whitened**2, axis=0)
        information = np.cumsum(modes * gain**2)
        self.median = float(np.interp(information[-1] / 2, information, _WAVENUMBERS))
        side = 2 ** np.rint(np.log2(_TILE_IN_WAVES / self.median / pixel_size))
        self.side = int(min(max(side, _LEAST_SIDE), most_side))
        cells = 2 ** np.ceil(np.log2(pixel_size * self.median / _CELL_IN_WAVES))
        self.cells = 1 if binned else int(np.clip(cells, 1, max(_MOST_CELLS // self.side, 1)))
        self.cell_size, self.pixel_size = pixel_size / self.cells, pixel_size

        weighted = whitened * np.sqrt(modes * gain)
        self.importance = np.sum(weighted**2, axis=1) / np.sum(weighted**2)  # of each channel
        axes, sizes, _ = np.linalg.svd(weighted, full_matrices=False)
        n_layers = 1 + np.searchsorted(np.cumsum(sizes**2) / np.sum(sizes**2), _KEPT_INFORMATION)
        axes = axes[:, :n_layers] * np.sign(axes[:, 0].sum())
        self.weights: Floats = axes / np.sqrt(background)[:, None]  # (channels, layers)
        self.background = background

        self.labels = list(dict.fromkeys(channel.label for channel in channels))
        self.label_of = np.array([self.labels.index(channel.label) for channel in channels])
        # (labels, layers, channels): each label's part of each layer.
        self.mixing = (
            np.equal.outer(range(len(self.labels)), self.label_of)[:, None] * self.weights.T
        )
        blur = np.exp(-(_WAVENUMBERS**2) * max(_GAS_RESOLUTION**2 - self.cell_size**2, 0) / 24)
        points, diffuse = (self.mixing @ (x[:, None] * transforms) for x in (shares, background))
        self.transfers = np.array([points, diffuse * blur, diffuse])

        self.lowest = 2 * np.pi / (self.side * pixel_size)
        n_bands = max(int(np.log(2 * self.median / self.lowest) / np.log(_BAND_RATIO)) + 2, 3)
        self.centers = self.lowest * _BAND_RATIO ** np.arange(n_bands)

    def bands(self, wavenumbers: Floats) -> Floats:
        """Triangles in ln(wavenumber) that sum to 1 from `lowest` up, shape (bands, ...)."""
        place = np.log(np.maximum(wavenumbers, 1e-9) / self.lowest) / np.log(_BAND_RATIO)
        distance = np.subtract.outer(
            np.arange(len(self.centers)), np.minimum(place, len(self.centers) - 1)
        )
        return np.asarray(np.maximum(1 - np.abs(distance), 0), np.float32)

    def power(self, shape: int, wavenumbers: Floats) -> Floats:
        """Between each label's layers and the whole layers, shape (labels, layers, layers, ...)."""
        left = _at(self.transfers[shape], wavenumbers)
        right = left.sum(axis=0)
        if shape != POINTS:  # each tile's level and slope are fitted, which takes the longest waves
            relative = np.maximum(wavenumbers / self.lowest, 1e-3)
            right *= relative ** -_INDEX[shape] * -np.expm1(-((1.5 * relative) ** 4))
        return np.asarray(left[:, :, None] * right)


class Lattice:
    """The filters on tiles of one shape, and what they make of each kind of correlation.

    A sum over pairs with weights that are constant in each pixel is a sum over the lags between
    pixels, so `responses` and `covariances` are kept for those lags only.

    Attributes
    ----------
    matched, bands
        On the grid of a real FFT of twice the tile's side: (layers, ...) and (bands, ...).
    own_terms
        What one photon adds by pairing with itself, shape (channels, bands).
    responses
        Shape (SHAPES, labels, bands, lags).
    covariances
        Between bands, for unit noise, shape (bands, bands, lags).
    separations, profiles
        For the lags between cells: in deg; and the first layer's correlation for points and clouds.
    """

    def __init__(self, filters: Filters, shape: Floats) -> None:
        self._filters, self._metric, cells = filters, metric(shape), filters.cells
        size = 2 * filters.side * cells
        self._up, self._across = fft.fftfreq(size)[:, None], fft.rfftfreq(size)
        wavenumbers = self._wavenumbers(self._up, self._across)
        window = np.float32(np.sinc(self._up) * np.sinc(self._across))
        self.matched = _at(filters.transfers[POINTS].sum(axis=0), wavenumbers) * window
        self.bands = filters.bands(wavenumbers)
        kernels = fft.irfft2(self.bands[:, None, None] * (self.matched[:, None] * self.matched))
        weights, n_bands = filters.weights, len(self.bands)
        self.own_terms = np.einsum("cm,bmn,cn->cb", weights, kernels[..., 0, 0], weights)

        lags = fft.fftfreq(size, 1 / size)
        between_pixels = fft.fftfreq(size // cells, cells / size)
        self.spread = np.maximum(1 - np.abs(lags[:, None] / cells - between_pixels), 0)
        correlations = [fft.irfft2(self._aliased(kind)) for kind in (POINTS, CLOUDS, STEEP_CLOUDS)]
        source = filters.transfers[POINTS][..., 0]
        flat = (
            source[:, :, None] * source.sum(axis=0),
            filters.mixing * filters.background @ weights,
        )
        terms = [np.einsum("bmnxy,lmnxy->lbxy", kernels, c) for c in correlations]
        terms += [np.tensordot(np.float32(f), kernels, ((1, 2), (1, 2))) / cells**2 for f in flat]
        self.responses = self._by_pixel(np.array(terms))
        products = np.einsum("amnxy,bmnxy->abxy", kernels, kernels)
        self.covariances = 2 * self._by_pixel(products) / cells**2

        up, across, (g, h) = lags[:, None], lags, self._metric
        squares = g[0] * up**2 + 2 * g[1] * up * across + h[1] * across**2
        self.separations = filters.cell_size * np.sqrt(squares)
        self.profiles = np.array([c[:, 0, 0].sum(axis=0) for c in correlations])
        near: Ints = np.flatnonzero(np.abs(lags) <= _NEAR)
        self._near_kernels = kernels[..., near[:, None], near].reshape(
            n_bands, len(source[0]), len(source[0]), -1
        )

    def _wavenumbers(self, up: Floats, across: Floats) -> Floats:
        (a, b), (_, c) = self._metric
        squares = c * up**2 - 2 * b * up * across + a * across**2
        return np.asarray(2 * np.pi / self._filters.cell_size * np.sqrt(squares))

    def _aliased(self, shape: int) -> Floats:
        """The power of the counts in cells. Waves shorter than a cell fold into it."""
        reach = 3 if self._filters.cells == 1 and self._filters.side <= 32 else 0
        folds = np.arange(-reach, reach + 1)[:, None, None]
        up, across = (self._up + folds)[:, None], self._across + folds
        windows = np.float32((np.sinc(up) * np.sinc(across)) ** 2)
        power = self._filters.power(shape, self._wavenumbers(up, across))
        beyond = self._filters.power(
            shape, self._wavenumbers(np.full((1, 1), 1.5 * reach + 0.75), np.zeros(1))
        )
        rest = np.float32(1 - np.sum(windows, axis=(0, 1)))
        return np.asarray(np.sum(power * windows, axis=(3, 4)) + beyond * rest)

    def _by_pixel(self, images: Floats) -> Floats:
        spread = np.float32(self.spread)
        return np.asarray(spread.T @ images @ spread, float).reshape(*images.shape[:-2], -1)

    def third_cumulant(self, coefficients: Floats, weights: Floats, noise: Floats) -> float:
        """Of the sum of the bands times `coefficients`, without sources and far from edges."""
        filters, cells = self._filters, self._filters.cells
        gain = np.tensordot(coefficients, self.bands, 1) * np.sum(self.matched**2, axis=0)
        triangles = fft.irfft2(gain**3)[0, 0] * np.sum((weights**2 * noise) ** 3) / cells**4
        kernel = np.tensordot(coefficients, self._near_kernels, 1)
        pairs = np.einsum("cm,mnx,dn->cdx", filters.weights, kernel, filters.weights, optimize=True)
        cubes = filters.background @ np.sum(pairs**3, axis=2) @ filters.background
        return float(8 * triangles + 4 * cubes * np.sum(weights**6 * noise**2) / cells**2)
