"""The sum of S^2 of each population, from pairs of photons."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from skycounts.core.arrays import Floats, Ints, frozen
from skycounts.core.errors import InputError
from skycounts.core.parallel.threads import single_threaded_blas
from skycounts.fluxpdf.likelihoods.joint import JointModel
from skycounts.fluxpdf.model.sky_model import SkyModel
from skycounts.fluxpdf.pairs.channels import PhotonGroup, SmoothFit, channels_of, common_pixels
from skycounts.fluxpdf.pairs.counts import FINEST, Counts, coarsened, place
from skycounts.fluxpdf.pairs.filters import Filters
from skycounts.fluxpdf.pairs.results import PairResult, correlation, summarize
from skycounts.fluxpdf.pairs.solve import solve
from skycounts.fluxpdf.pairs.sums import PairSums, PlacedPhotons
from skycounts.fluxpdf.pairs.tiles import Tiles, nested_index
from skycounts.fluxpdf.pairs.variability import Variability, close_in_time
from skycounts.fluxpdf.pairs.wings import in_wings
from skycounts.sky.maps.healpix import require_healpix

_FEWEST_PHOTONS = 10  # a channel with fewer is weighted as if it had these
_LEAST_AREA = 500  # of the region, times the square of the filter's median wavenumber
_TIME_CELL = 1.5  # the side of the cells of pairs in time, times that wavenumber
_MOST_ALIKE = 0.99  # the overlap of two populations' windows


class PairEstimator:
    """Measures the sum of S^2 of each population of a model, from pairs of photons.

    S is a source's expected counts at the region's mean exposure, in all energy bins together.
    Only the maps of the model's components are used. Their norms are fitted freely, and nothing is
    assumed about dN/dS. Building this makes the filters, and `measure` can then take many skies.

    Parameters
    ----------
    model
        On a HEALPix grid, with at least one `Population`. Several energy bins are used on the
        pixels that they all have.
    photons
        In groups that each have a PSF. Default: the model's own maps of counts, with their PSFs.
    shares
        For maps in several bins: a source's share of photons in each, by the bins' names. Default:
        guessed from all the counts.
    guessed
        Whether the shares of the bins or groups are only a guess. If so, the sum of S^2 of sources
        that are seen at 4 sigma is corrected to their measured spectrum.
    clouds
        Whether to allow for diffuse structure that the templates lack. Without that, errors are
        smaller, but right only if the background is known, as on a simulated sky.

    Attributes
    ----------
    pixels
        The RING numbers of the pixels in use: the region, less the wings of bright sources outside.

    Examples
    --------
    >>> from skycounts import fluxpdf, sky
    >>> observation = fluxpdf.Observation(
    ...     sky.HealpixGrid(128), psf=sky.GaussianPSF("0.2 deg"), region=sky.Region(radius=15)
    ... )
    >>> sources = fluxpdf.Population(total_counts=6000, breaks=[10], slopes=[10, -1])
    >>> model = fluxpdf.SkyModel(observation, {"flat": fluxpdf.Template(None, 10), "ps": sources})
    >>> mock = model.with_counts(fluxpdf.simulate_counts(model)[0])
    >>> found = fluxpdf.PairEstimator(mock).measure().populations["ps"]
    >>> true = float(model.emission([]).sources[0].moment(2)[0])
    >>> abs(found.sum_of_squares - true) < 3 * found.error, found.p_value < 1e-6
    (True, True)
    """

    def __init__(
        self,
        model: SkyModel | JointModel,
        photons: Sequence[PhotonGroup] | None = None,
        *,
        shares: Mapping[str, float] | None = None,
        guessed: bool = False,
        clouds: bool = True,
    ) -> None:
        self.model, self.clouds = JointModel.of(model), clouds
        bins = self.model.bins
        self.names = list(dict.fromkeys(t.name for sky in bins.values() for t in sky.populations))
        if not self.names:
            raise InputError("pairs need a population, whose map says where its sources lie.")
        self.grid = require_healpix(next(iter(bins.values())).observation.grid, "counting pairs")
        self._guessed = guessed or (photons is None and shares is None)
        if photons is None and shares is None:
            shares = {
                label: float(sky.observation.counts.sum()) + 1e-9 for label, sky in bins.items()
            }
        self.channels = channels_of(self.model, photons, shares or {})
        self._shares = dict.fromkeys((channel.label for channel in self.channels), 0.0)
        for channel in self.channels:
            self._shares[channel.label] += channel.share
        self._photons, self._binned = photons, photons is None
        self._own_places = place(photons or [], self.grid)
        self._region = common_pixels(self.model)
        self._use(self._region)
        with single_threaded_blas():
            if self._binned:
                self._design(Counts.of_maps(self.model, self.grid))
            else:
                self._design(Counts.of_places(self._own_places, self.grid))

    def _use(self, pixels: Ints) -> None:
        if not len(pixels):
            raise InputError("no pixel is left for pairs. Widen the region, or mask less.")
        self.pixels = pixels
        self._fits = {
            label: SmoothFit(sky, self._region, pixels) for label, sky in self.model.bins.items()
        }

    def _design(self, everywhere: Counts) -> None:
        def smooth() -> tuple[Floats, Filters]:
            self._counts = counts = everywhere.at(self.pixels)
            if not counts.any():
                raise InputError("the region holds no photon. Check the counts and the region.")
            means = self._fit(counts)
            background = np.maximum(means.mean(axis=1), _FEWEST_PHOTONS / len(self.pixels))
            size, nside = self.grid.pixel_size, self.grid.nside
            return means, Filters(self.channels, background, size, self._binned, nside)

        means, filters = smooth()
        lit = in_wings(self.grid, self.pixels, everywhere, self.channels, means, filters.importance)
        if lit.any():
            self._use(self.pixels[~lit])
            means, filters = smooth()
        area = len(self.pixels) * self.grid.pixel_size**2
        if area * filters.median**2 < _LEAST_AREA or self.grid.nside < 8:
            raise InputError(
                f"the region, of {area:.3g} deg2 in {len(self.pixels)} pixels, is too small for "
                f"this PSF and these pixels. Pairs need {_LEAST_AREA / filters.median**2:.3g} "
                "deg2, and an nside of 8 or more. Widen the region, or use sharper photons."
            )
        noise = filters.importance / filters.background @ means
        self._noise = noise = np.maximum(noise, 1e-2 * noise.mean())
        densities, exposure = np.zeros((len(self.names), len(noise))), 0 * noise
        for channel, weight in zip(self.channels, filters.importance, strict=True):
            fit = self._fits[channel.energy_bin]
            exposure += weight * fit.exposure
            densities += weight * np.array([self._density(fit, name) for name in self.names])
        self._sources = sources = densities * exposure**2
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
            alike = ", ".join(
                f"'{n}'" for n, x in zip(self.names, vectors[:, 0], strict=True) if abs(x) > 0.1
            )
            raise InputError(
                f"the populations {alike} cannot be told apart: pairs see only where sources lie, "
                "and in this region those maps are too much alike. Leave one out, or widen the "
                "region."
            )

    def _placed(self, places: Sequence[Ints]) -> PlacedPhotons:
        tiles, cells = self._sums.tiles, self._sums.filters.cells
        tile_of = np.full(self.grid.size, len(tiles), np.min_scalar_type(len(tiles)))
        nested = nested_index(self.grid.nside, self.grid.vectors(self.pixels))
        tile_of[nested] = np.searchsorted(tiles.numbers, nested // tiles.side**2)
        cell = coarsened(np.concatenate(places), self.grid.nside * cells)
        tile = tile_of[cell // cells**2]
        order = np.argsort(tile, kind="stable")
        channel = np.repeat(np.arange(len(places), dtype=np.int16), [len(x) for x in places])
        starts = np.r_[0, np.cumsum(np.bincount(tile, minlength=len(tiles)))]
        return PlacedPhotons(starts, (cell % (tiles.side * cells) ** 2)[order], channel[order])

    def _fit(self, counts: Floats) -> Floats:
        """The smooth emission of each channel in each pixel."""
        fits = [self._fits[channel.energy_bin] for channel in self.channels]
        return np.array([fit.mean(row) for fit, row in zip(fits, counts, strict=True)])

    def measure(
        self,
        counts: Mapping[str, ArrayLike] | ArrayLike | None = None,
        photons: Sequence[PhotonGroup] | None = None,
    ) -> PairResult:
        """Measure the sky that this was built for, or another one like it.

        Parameters
        ----------
        counts
            Other counts in the region's pixels: an array, or one for each energy bin's name.
        photons
            Other photons, in groups like those that this was built with.
        """
        if (photons if self._binned else counts) is not None or (
            photons is not None and len(photons) != len(self.channels)
        ):
            raise InputError("give counts, or as many groups of photons, as this was built with.")
        placed = None
        if self._binned:
            found = self._counts if counts is None else self._given(counts)
        else:
            places = self._own_places if photons is None else place(photons, self.grid)
            found, placed = (
                Counts.of_places(places, self.grid).at(self.pixels),
                self._placed(places),
            )
        with single_threaded_blas():
            means = self._fit(found)
            sums = self._sums.measure(found, means, placed)
            solution = solve(self._sums, sums, self.clouds)
            populations = {
                name: summarize(
                    solution,
                    index,
                    self._shares,
                    self._total(name, found, means, solution.values),
                    correlation(self._sums, sums, solution, index),
                    self._guessed,
                )
                for index, name in enumerate(self.names)
            }
        errors = np.array([population.error for population in populations.values()])
        scale = errors / np.sqrt(solution.covariance.diagonal())
        covariance = frozen(solution.covariance * np.outer(scale, scale))
        sizes = len(self._region), len(self._region) - len(self.pixels), int(found.sum())
        return PairResult(populations, covariance, *sizes)

    def _given(self, counts: Mapping[str, ArrayLike] | ArrayLike) -> Floats:
        by_bin = counts if isinstance(counts, Mapping) else dict.fromkeys([""], counts)
        if set(by_bin) != set(self.model.bins):
            raise InputError(f"give counts for each of the energy bins {list(self.model.bins)}.")
        rows = []
        for label, sky in self.model.bins.items():
            values, size = np.asarray(by_bin[label], float), len(sky.observation)
            if values.shape != (size,) or not ((values >= 0) & np.isfinite(values)).all():
                raise InputError(f"give {size} counts, none negative: one for each pixel.")
            rows.append(values[self._fits[label].places])
        return np.array(rows)

    def _total(
        self, name: str, counts: Floats, means: Floats, squares: Floats
    ) -> tuple[float, float]:
        """The sum of S of all emission that follows a population's map, and its error."""
        total, variance, (deviations, per_source) = 0.0, 0.0, np.zeros((2, len(self.pixels)))
        for channel, row, mean in zip(self.channels, counts, means, strict=True):
            fit = self._fits[channel.energy_bin]
            weights = fit.influence(name, mean) / (fit.densities[name] @ fit.exposure)
            total, variance = total + weights @ row, variance + weights**2 @ mean
            deviations += weights * (row - mean)
            per_source += weights * channel.share
        variance += np.maximum(squares, 0) @ self._sources @ per_source**2
        scatter = np.sum(self._sums.tiles.laid(deviations).sum(axis=(1, 2)) ** 2)
        return float(total), float(np.sqrt(max(variance, scatter)))

    def variability(self, seed: int = 0) -> Variability | None:
        """Pairs that are close in time too, against those of photons with shuffled times.

        Returns None unless all groups of photons have times.
        """
        times = [group.times for group in self._photons or () if group.times is not None]
        if len(times) < len(self.channels):
            return None
        filters = self._sums.filters
        cells = 2 ** np.rint(np.log2(self.grid.pixel_size * filters.median / _TIME_CELL))
        nside = int(np.clip(self.grid.nside * cells, 8, FINEST))
        size = self.grid.pixel_size * self.grid.nside / nside
        inside = np.array([1 - channel.psf.outside(0.6 * size) for channel in self.channels])
        weights = inside * [channel.share for channel in self.channels] / filters.background
        by_pixel = np.zeros(self.grid.size)
        by_pixel[nested_index(self.grid.nside, self.grid.vectors(self.pixels))] = 1 / self._noise
        places = np.concatenate(self._own_places)
        weight = weights.repeat([len(x) for x in self._own_places])
        weight *= by_pixel[coarsened(places, self.grid.nside)]
        used, cell = weight > 0, coarsened(places, nside)
        return close_in_time(cell[used], np.concatenate(times)[used], weight[used], size, seed)
