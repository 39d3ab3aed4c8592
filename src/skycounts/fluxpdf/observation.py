"""The pixels of a region: their counts, exposure and PSF."""

import copy
import re
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from skycounts.core.arrays import Bools, Floats, Ints, frozen
from skycounts.core.errors import InputError, about
from skycounts.core.units import QuantityLike, degrees, parse_unit, unit_factor
from skycounts.fluxpdf.checks.map_slips import require_likely_layout, require_likely_mask
from skycounts.fluxpdf.kernels.fractions import FluxFractions, flux_fractions
from skycounts.sky.maps.flat import FlatGrid
from skycounts.sky.maps.healpix import HealpixGrid, HealpixMap, require_healpix
from skycounts.sky.psf import RadialPSF
from skycounts.sky.regions import Region


class LazyMap(ABC):
    """A map that is computed only at the pixels where it is needed."""

    @abstractmethod
    def values_at(self, pixels: Ints) -> Floats: ...


Map = HealpixMap | LazyMap | ArrayLike
"""A `HealpixMap`, an array of the counts' shape, or one number for all pixels."""


class Observation:
    """Counts in the pixels of a region, with all that is needed to model them.

    Parameters
    ----------
    counts
        A `HealpixMap`, or an array of any shape. To simulate without data, give a grid instead.
    psf
        A `RadialPSF`, ready-made `FluxFractions`, or None if each source lies within one pixel.
    exposure
        In cm2 s, unless the map or `Quantity` states its unit. Default: the same everywhere.
    region
        A `Region`, or an array that is true for the pixels to use. Default: all pixels.
    pixel_size
        For a 2-D array of counts with a `RadialPSF`: the side of its square pixels.
    check_maps
        Refuse maps that are plainly in another ordering or frame than stated, and masks of sources
        that are the wrong way round.

    Attributes
    ----------
    pixels
        The numbers of the region's pixels, rising: RING numbers, or indices of the flat array.
        All other arrays of an observation and its models are in this order.
    relative_exposure
        Each pixel's exposure over the region's mean.

    Examples
    --------
    >>> import numpy as np
    >>> from skycounts import fluxpdf, sky
    >>> counts = sky.HealpixMap(np.ones(12 * 16**2), frame="galactic", ordering="ring")
    >>> observation = fluxpdf.Observation(
    ...     counts, psf=sky.GaussianPSF("0.2 deg"), exposure=4e10, region=sky.Region(radius=10)
    ... )
    >>> len(observation), observation.mean_exposure
    (28, 40000000000.0)
    """

    def __init__(
        self,
        counts: Map | HealpixGrid | FlatGrid,
        *,
        psf: RadialPSF | FluxFractions | None,
        exposure: Map | None = None,
        region: Region | ArrayLike | None = None,
        pixel_size: QuantityLike = None,
        check_maps: bool = True,
    ) -> None:
        self.grid, self.shape = _grid_of(counts, pixel_size)
        self.psf = psf
        if isinstance(psf, RadialPSF) and self.grid is None:
            raise InputError("a PSF needs a HealpixMap of counts, or a 2-D array and pixel_size.")
        with about("exposure"):
            self.exposure_map = None if exposure is None else map_in("cm2 s", exposure)
        with about("counts"):
            has_counts = not isinstance(counts, HealpixGrid | FlatGrid)
            self._counts_map = map_in("", counts) if has_counts else None
        self._check_maps = check_maps
        self._select(region)

    def _select(self, region: Region | ArrayLike | None) -> None:
        self.pixels: Ints = frozen(np.flatnonzero(self._mask(region)))
        if not len(self.pixels):
            raise InputError("the region holds no pixel. Widen it, or mask less.")
        self._counts = None
        if self._counts_map is not None:
            with about("counts"):
                self._counts = _whole_numbers(self.take(self._counts_map))
        if isinstance(region, Region):
            self._check_masks(region)
        with about("exposure"):
            values = self.take(1.0 if self.exposure_map is None else self.exposure_map)
            self._require(values > 0, "zero")
        self._mean_exposure = float(values.mean())
        self.relative_exposure: Floats = frozen(values / self._mean_exposure)

    def _check_layout(self, source: Map) -> None:
        if isinstance(source, HealpixMap) and self._check_maps:
            require_likely_layout(source)

    def _check_masks(self, region: Region) -> None:
        if not self._check_maps or not (region.exclude or region.include):
            return
        area = without_masks(region).mask(self.healpix)
        for key, masks in ("exclude", region.exclude), ("include", region.include):
            for number, mask in enumerate(masks, 1):
                with about(f"mask {number} of {key}"):
                    self._check_layout(mask)
                    if isinstance(self._counts_map, HealpixMap):
                        keeps = (mask.values == 0) == (key == "exclude")
                        require_likely_mask(keeps, area, self._counts_map)

    def __len__(self) -> int:
        return len(self.pixels)

    @property
    def healpix(self) -> HealpixGrid:
        """The grid, for jobs that need to know where on the sky each pixel is."""
        return require_healpix(self.grid, "this")

    @property
    def has_counts(self) -> bool:
        """False for an observation that is only there to simulate."""
        return self._counts is not None

    @property
    def counts(self) -> Ints:
        """In the region's pixels."""
        if self._counts is None:
            raise InputError("this needs a map of counts, and none was given.")
        return self._counts

    @property
    def counts_map(self) -> Map | None:
        """The counts as they were given, in and beyond the region; None after `with_counts`."""
        return self._counts_map

    @property
    def mean_exposure(self) -> float:
        """Over the region, in cm2 s."""
        if self.exposure_map is None:
            raise InputError("flux units need an exposure. Give one, or work in counts.")
        return self._mean_exposure

    def exposure_relative_to(self, other: "Observation") -> Floats:
        """The exposure of these pixels, over the mean exposure of `other`."""
        return self.relative_exposure * (self._mean_exposure / other._mean_exposure)

    def elsewhere(self, region: Region | ArrayLike) -> "Observation":
        """Another region of the same maps."""
        other = copy.copy(self)
        other.__dict__.pop("fractions", None)
        other._select(region)
        return other

    @cached_property
    def fractions(self) -> FluxFractions:
        """rho(f), for the shapes of the region's own pixels."""
        if isinstance(self.psf, RadialPSF) and self.grid is not None:
            return flux_fractions(self.psf, self.grid, self.pixels)
        return self.psf if isinstance(self.psf, FluxFractions) else FluxFractions.without_psf()

    def with_counts(self, counts: ArrayLike) -> Self:
        """The same region with other counts, one for each of its pixels."""
        values = np.array(counts, dtype=float)
        if values.shape != self.pixels.shape:
            raise InputError(f"the region has {len(self)} pixels, not {values.shape}.")
        self.fractions  # noqa: B018  (computed once, for all copies)
        other = copy.copy(self)
        other._counts, other._counts_map = _whole_numbers(values), None
        return other

    def values_at(self, source: Map, pixels: Ints) -> Floats:
        """A map's values at any pixels, unchecked."""
        if isinstance(source, LazyMap):
            return source.values_at(pixels)
        if isinstance(source, HealpixMap):
            if source.grid != self.grid:
                raise InputError(
                    f"the map has {source.grid}, but the counts have {self.grid or self.shape}. "
                    "Use maps of one size and frame."
                )
            return source.values[pixels]
        values: Floats = np.ma.filled(np.ma.asarray(source, dtype=float), np.nan)
        if values.ndim == 0:
            return np.full(len(pixels), values)
        if values.shape != self.shape:
            raise InputError(
                f"the map has shape {values.shape}, but the counts have {self.shape}. "
                "Use maps of one size."
            )
        return values.ravel()[pixels]

    def take(self, source: Map) -> Floats:
        """A map's values in the region, which must be finite and not negative."""
        values = self.values_at(source, self.pixels)
        self._check_layout(source)
        self._require(np.isfinite(values), "NaN, infinite or without data")
        self._require(values >= 0, "negative")
        return values

    def _require(self, good: Bools, fault: str) -> None:
        if not good.all():
            raise InputError(
                f"{np.sum(~good)} of the region's {len(self)} pixels are {fault}, the first being "
                f"pixel {self.pixels[np.argmin(good)]}. Mend the map, or leave those pixels out."
            )

    def _mask(self, region: Region | ArrayLike | None) -> Bools:
        if region is None:
            return np.ones(self.shape, dtype=bool)
        if isinstance(region, Region):
            return region.mask(require_healpix(self.grid, "a Region"))
        mask = np.asarray(region)
        if mask.dtype != bool or mask.shape != self.shape:
            raise InputError(f"the region must be booleans of shape {self.shape}, true to keep.")
        return mask


def without_masks(region: Region) -> Region:
    bare = copy.copy(region)
    bare.exclude = bare.include = ()
    return bare


def map_in(unit: str, source: Any) -> Any:
    """A map as plain values in `unit` in each pixel. One that states no unit is in that already."""
    if not (stated := str(getattr(source, "unit", "") or "")):
        return source
    if not isinstance(source, HealpixMap):
        return source.value * unit_factor(stated, unit)
    per_sr, parsed = f"{unit} sr-1".strip(), parse_unit(stated)
    if parsed is not None and parsed.is_equivalent(per_sr):
        factor = unit_factor(stated, per_sr) * 4 * np.pi / source.grid.size
    else:
        factor = unit_factor(re.sub(r"(?i)\s*(/|per)\s*pix(el)?\b|pix(el)?\^?-1", "", stated), unit)
    values, frame = source.values * factor, source.grid.frame
    return HealpixMap(values, frame=frame, ordering="ring", simulated=source.simulated)


def _grid_of(
    counts: Any, pixel_size: QuantityLike
) -> tuple[HealpixGrid | FlatGrid | None, tuple[int, ...]]:
    grid = counts.grid if isinstance(counts, HealpixMap) else counts
    if isinstance(grid, HealpixGrid | FlatGrid):
        return grid, grid.shape
    shape: Any = np.shape(counts)
    return None if pixel_size is None else FlatGrid(shape, degrees(pixel_size)), shape


def _whole_numbers(counts: Floats) -> Ints:
    wrong = ~((counts == np.floor(counts)) & (counts >= 0) & (counts < 2**53))
    if wrong.any():
        raise InputError(
            f"{wrong.sum()} pixels of the region are not whole numbers of photons, such as "
            f"{counts[wrong][0]:g}. Use a map of counts, not of flux or of a model."
        )
    return frozen(counts.astype(np.int64))
