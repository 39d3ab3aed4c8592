"""The sum of S^2 of each population, from pairs of photons."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from skycounts.core.arrays import Floats, Ints
from skycounts.core.errors import InputError
from skycounts.core.parallel.threads import single_threaded_blas, thread_map
from skycounts.fluxpdf.likelihoods.joint import JointModel
from skycounts.fluxpdf.model.sky_model import SkyModel
from skycounts.fluxpdf.pairs.channels import PhotonGroup, SmoothFit, channels_of, common_pixels
from skycounts.fluxpdf.pairs.filters import Filters
from skycounts.fluxpdf.pairs.solve import Solution, solve
from skycounts.fluxpdf.pairs.sums import PairSums, PlacedPhotons, Sums
from skycounts.fluxpdf.pairs.tiles import Tiles, nested_index
from skycounts.fluxpdf.pairs.wings import in_wings
from skycounts.sky.frames import rotate
from skycounts.sky.maps.healpix import require_healpix

_FEWEST_PHOTONS = 10  # a channel with fewer is weighted as if it had these
_FINEST = 2**15  # the nside at which photons are placed
_LEAST_AREA = 500  # of the region, times the square of the filter's median wavenumber
_MOST_ALIKE = 0.99  # the overlap of two populations' windows


class PairEstimator:
    def __init__(
        self,
        model: SkyModel | JointModel,
        photons: Sequence[PhotonGroup] | None = None,
        *,
        shares: Mapping[str, float] | None = None,
        clouds: bool = True,
    ) -> None:
        self.model, self.clouds = JointModel.of(model), clouds
        bins = self.model.bins
        self.names = list(dict.fromkeys(t.name for sky in bins.values() for t in sky.populations))
        if not self.names:
            raise InputError("pairs need a population, whose map says where its sources lie.")
        self.grid = require_healpix(next(iter(bins.values())).observation.grid, "counting pairs")
        if photons is None and shares is None:
            shares = {label: float(sky.observation.counts.sum()) + 1e-9 for label, sky in bins.items()}
        self.channels = channels_of(self.model, photons, shares or {})
        self._binned = photons is None
        self._use(common_pixels(self.model))
        self.n_region_pixels = len(self.pixels)
        with single_threaded_blas():
            counts_at = self._maps_at if photons is None else self._counter(self._places(photons))
            self._design(counts_at)

    def _use(self, pixels: Ints) -> None:
        if not len(pixels):
            raise InputError("no pixel is left for pairs. Widen the region, or mask less.")
        self.pixels = pixels
        self._fits = {label: SmoothFit(sky, pixels) for label, sky in self.model.bins.items()}

    def _design(self, counts_at: Callable[[Ints], Floats]) -> None:
        def smooth() -> tuple[Floats, Filters]:
            counts = counts_at(self.pixels)
            if not counts.any():
                raise InputError("the region holds no photon. Check the counts and the region.")
            means = self._fit(counts)[1]
            background = np.maximum(means.mean(axis=1), _FEWEST_PHOTONS / len(self.pixels))
            size, nside = self.grid.pixel_size, self.grid.nside
            return means, Filters(self.channels, background, size, self._binned, nside)

        means, filters = smooth()
        lit = in_wings(self.grid, self.pixels, counts_at, self.channels, means, filters.importance)
        if lit.any():
            self._use(self.pixels[~lit])
            means, filters = smooth()
        area = len(self.pixels) * self.grid.pixel_size**2
        if area * filters.median**2 < _LEAST_AREA or self.grid.nside < 8:
            raise InputError(
                f"the region, of {area:.3g} deg2 in {len(self.pixels)} pixels, is too small for "
                f"this PSF and these pixels. Pairs need {_LEAST_AREA / filters.median**2:.3g} deg2, "
                "and an nside of 8 or more. Widen the region, or use sharper photons."
            )
        noise = filters.importance / filters.background @ means
        noise = np.maximum(noise, 1e-2 * noise.mean())
        self._densities, exposure = np.zeros((len(self.names), len(noise))), 0 * noise
        for channel, weight in zip(self.channels, filters.importance, strict=True):
            fit = self._fits[channel.energy_bin]
            exposure += weight * fit.exposure
            self._densities += weight * np.array([self._density(fit, name) for name in self.names])
        sources = self._densities * exposure**2
        self._require_distinct(sources / noise)
        self._sums = PairSums(Tiles(self.grid, self.pixels, filters.side), filters, noise, sources)

    def _density(self, fit: SmoothFit, name: str) -> Floats:
        if name not in fit.densities:
            raise InputError(f"'{name}' is missing from an energy bin. Give it in all of them.")
        return fit.densities[name]

    def _require_distinct(self, signals: Floats) -> None:
        lengths = np.linalg.norm(signals, axis=1)
        for name in np.array(self.names)[lengths == 0]:
            raise InputError(f"the map of '{name}' is zero in all the pixels that pairs can use.")
        overlaps = (signals / lengths[:, None]) @ (signals / lengths[:, None]).T
        values, vectors = np.linalg.eigh(overlaps)
        if values[0] < 1 - _MOST_ALIKE:
            alike = ", ".join(f"'{n}'" for n, x in zip(self.names, vectors[:, 0], strict=True) if abs(x) > 0.1)
            raise InputError(
                f"the populations {alike} cannot be told apart: pairs see only where sources lie, "
                "and in this region those maps are too much alike. Leave one out, or widen the region."
            )

    def _maps_at(self, pixels: Ints) -> Floats:
        """The model's own counts: 0 outside its region, if they are not known there."""
        rows = []
        for sky in self.model.bins.values():
            observation, whole = sky.observation, np.zeros(self.grid.size)
            if (everywhere := observation._counts_map) is not None:
                whole = np.array(observation.values_at(everywhere, np.arange(self.grid.size)))
            whole[observation.pixels] = observation.counts
            rows.append(whole[pixels])
        return np.array(rows)

    def _places(self, photons: Sequence[PhotonGroup]) -> list[Ints]:
        frame = self.grid.frame
        return thread_map(lambda g: nested_index(_FINEST, rotate(g.directions, "icrs", frame)), photons)

    def _counter(self, places: Sequence[Ints]) -> Callable[[Ints], Floats]:
        """Gives the counts (channels, pixels) in any RING pixels."""
        nested = [place // (_FINEST // self.grid.nside) ** 2 for place in places]
        lit = np.flatnonzero(np.bincount(np.concatenate(nested), minlength=self.grid.size))
        slots = np.full(self.grid.size, len(lit))
        slots[lit] = np.arange(len(lit))
        table = np.array([np.bincount(slots[x], minlength=len(lit) + 1) for x in nested], float)
        slots[:] = len(lit)
        slots[self.grid.ring_index(lit, "nested")] = np.arange(len(lit))
        return lambda pixels: table[:, slots[pixels]]

    def _placed(self, places: Sequence[Ints]) -> PlacedPhotons:
        tiles, cells = self._sums.tiles, self._sums.filters.cells
        tile_of = np.full(self.grid.size, len(tiles), np.min_scalar_type(len(tiles)))
        nested = nested_index(self.grid.nside, self.grid.vectors(self.pixels))
        tile_of[nested] = np.searchsorted(tiles.numbers, nested // tiles.side**2)
        cell = np.concatenate(places) // (_FINEST // (self.grid.nside * cells)) ** 2
        tile = tile_of[cell // cells**2]
        order = np.argsort(tile, kind="stable")
        channel = np.repeat(np.arange(len(places), dtype=np.int16), [len(x) for x in places])
        starts = np.r_[0, np.cumsum(np.bincount(tile, minlength=len(tiles)))]
        return PlacedPhotons(starts, (cell % (tiles.side * cells) ** 2)[order], channel[order])

    def _fit(self, counts: Floats) -> tuple[list[Floats], Floats]:
        """The photons of each map in each channel, and their sums in each pixel."""
        fits = [self._fits[channel.energy_bin] for channel in self.channels]
        photons = [fit.photons(row) for fit, row in zip(fits, counts, strict=True)]
        return photons, np.array([n @ fit.maps for n, fit in zip(photons, fits, strict=True)])

    def quick(self, counts):
        sums = self._sums.measure(counts, self._fit(counts)[1], None)
        return solve(self._sums, sums, self.clouds), sums
