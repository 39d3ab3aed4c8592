"""Sample the background around a target with apertures like its own."""

import dataclasses
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from skycounts.backgrounds.apertures import Counts, count_in_apertures
from skycounts.backgrounds.models.source_light import SourceLight
from skycounts.core.arrays import Bools, Floats, Ints
from skycounts.core.errors import InputError
from skycounts.core.kernels import kernel
from skycounts.core.parallel.threads import pieces, thread_map
from skycounts.core.units import QuantityLike, degrees
from skycounts.sky.catalog import Catalog
from skycounts.sky.energy import EnergyBins
from skycounts.sky.photons.photon_list import Photons
from skycounts.sky.sphere import Cone, separation

if TYPE_CHECKING:
    from astropy.coordinates import SkyCoord

    from skycounts.lat.response.instrument import Instrument

MAX_DRAWS = 20_000_000
MAX_SAMPLED_COUNTS = 500_000_000  # draws times energy bins
_PIECE = 2**15
_SUMMARIES = "histograms", "mean", "covariance"


class Sampling:
    """Where the sample apertures lie.

    A centre is kept if its aperture is wholly inside the field, does not overlap the target's,
    and stays `source_mask_radius` clear of every source (of its edge, if it is extended).
    With `max_source_light`, a mask also reaches as far as its source adds that share to the
    background of an aperture, in any bin: it then follows the source's brightness and the PSF.
    `draws` counts the centres before those that overlap the target or a source are dropped.
    """

    def __init__(
        self,
        aperture_radius: QuantityLike = 0.5,
        field_radius: QuantityLike = 10,
        source_mask_radius: QuantityLike = 0.8,
        draws: int = 1_000_000,
        max_source_light: float | None = None,
    ) -> None:
        self.aperture_radius = degrees(aperture_radius)
        self.field_radius = degrees(field_radius)
        self.source_mask_radius = degrees(source_mask_radius)
        self.draws = int(draws)
        self.max_source_light = max_source_light
        if max_source_light is not None and not max_source_light > 0:
            raise InputError(f"max_source_light is a share above 0, not {max_source_light}.")
        if self.aperture_radius <= 0 or self.source_mask_radius < 0:
            raise InputError("aperture_radius must be above 0, and source_mask_radius at least 0.")
        if not 3 * self.aperture_radius < self.field_radius <= 90:
            raise InputError(
                f"a field_radius of {self.field_radius:g} deg leaves no room for samples, or is "
                f"above 90 deg. It must exceed 3 aperture radii, {3 * self.aperture_radius:g} deg."
            )
        if not 1000 <= self.draws <= MAX_DRAWS:
            raise InputError(f"draws must be between 1,000 and {MAX_DRAWS:,}, not {draws:,}.")


@dataclass(frozen=True, eq=False)
class ApertureSamples:
    """The counts in a target's aperture, and in the sample apertures around it."""

    field: Cone
    sampling: Sampling
    bins: EnergyBins
    photons: Photons  # those in the field and in the bins
    observed: Ints  # in the target's aperture, for each bin
    centers: Floats  # ICRS unit vectors of the kept apertures, shape (3, samples)
    counts: Counts  # shape (samples, bins)
    catalog: Catalog | None = None
    instrument: "Instrument | None" = None  # for the exposure and the PSF, where they are known
    # The centres of the apertures whose photons were taken out.
    left_out: Floats = dataclasses.field(default_factory=lambda: np.empty((3, 0)))

    def without(self, centers: Floats) -> Self:
        """With no photon of the apertures at `centers`, (3, n), and no sample that overlaps one."""
        radius = np.full(centers.shape[1], self.sampling.aperture_radius)
        # As wide as the rounding of a cosine, so that no photon of an aperture is left behind.
        photons = self.photons.where(clear_of(self.photons.directions, centers, radius + 1e-9))
        changed = replace(self, photons=photons, left_out=np.c_[self.left_out, centers])
        if (clear := clear_of(self.centers, centers, 2 * radius)).all():
            shared = {key: value for key, value in vars(self).items() if key in _SUMMARIES}
            vars(changed).update(shared)
            return changed
        if not clear.any():
            raise InputError("the apertures that are left out overlap all samples. Use more folds.")
        counts = np.compress(clear, self.counts, axis=0)
        return replace(changed, centers=np.compress(clear, self.centers, axis=1), counts=counts)

    def some(self, count: int) -> Ints:
        """The rows of at most `count` samples, from all over the field."""
        rows = np.arange(min(count, total := len(self.counts)))
        starts = np.r_[rows * total // len(rows), total]
        # A fixed stride along the spiral of the centres could line them up in spokes.
        return np.asarray(np.random.default_rng(0).integers(starts[:-1], starts[1:]))

    @cached_property
    def labels(self) -> Ints:
        """The bin of each photon."""
        return self.bins.index(self.photons.energy)

    def count(self, centers: Floats) -> Counts:
        """The photons in apertures at `centers`, (3, n), shape (n, bins)."""
        radius = self.sampling.aperture_radius
        return count_in_apertures(
            self.photons.directions, self.labels, len(self.bins), centers, radius
        )

    @cached_property
    def source_light(self) -> SourceLight:
        """The catalogue's point sources, as bright as the photons show them."""
        holes = self.left_out, self.sampling.aperture_radius
        return SourceLight.measured(
            self.photons, self.bins, self.field, self.catalog, self.instrument, *holes
        )

    @property
    def kept_fraction(self) -> float:
        return len(self.counts) / self.sampling.draws

    @property
    def independent_apertures(self) -> float:
        """The area of the kept centres, in apertures: about how many samples are independent."""
        drawn = _resized(self.field, self.field.radius - self.sampling.aperture_radius)
        aperture = _resized(self.field, self.sampling.aperture_radius)
        return self.kept_fraction * drawn.solid_angle / aperture.solid_angle

    @cached_property
    def histograms(self) -> Ints:
        """How many samples hold each count, shape (bins, highest count + 1)."""
        return _histograms(self.counts, int(self.counts.max()) + 1)

    @property
    def total_histogram(self) -> Ints:
        """How many samples hold each count in all bins together."""
        return np.bincount(np.einsum("sb->s", self.counts))

    @cached_property
    def mean(self) -> Floats:
        totals = self.histograms @ np.arange(self.histograms.shape[1])
        return np.asarray(totals / len(self.counts))

    @cached_property
    def covariance(self) -> Floats:
        """Between the bins, with ddof = 0."""
        # Products of whole numbers are exact, so the sum is the same in any order.
        origin = np.round(self.mean)
        products = np.zeros((len(origin), len(origin)))
        for part in pieces(len(self.counts), 4096):
            offsets = self.counts[part] - origin
            products += offsets.T @ offsets
        return products / len(self.counts) - np.outer(self.mean - origin, self.mean - origin)


def sample_field(
    photons: Photons,
    target: "SkyCoord",
    bins: EnergyBins,
    catalog: Catalog | None,
    sampling: Sampling | None = None,
    *,
    seed: int = 0,
    instrument: "Instrument | None" = None,
) -> ApertureSamples:
    """Count the photons at `target` and in apertures spread evenly over the field around it.

    Raises `InputError` if the photons do not cover the field and the bins, or if the masks leave
    no room. With `catalog=None` no source is masked.
    """
    sampling = sampling or Sampling()
    if sampling.draws * len(bins) > MAX_SAMPLED_COUNTS:
        raise InputError(f"draws times energy bins is limited to {MAX_SAMPLED_COUNTS:,}.")
    field = Cone.around(target, sampling.field_radius)
    photons.require_coverage(field, bins.range)
    if any(file.cuts.cone is None for file in photons.coverage):
        _require_no_blank_sky(photons, field)
    inside = photons.where(field.contains(photons.directions))
    inside = inside.where(bins.index(inside.energy) >= 0)
    if not len(inside):
        raise InputError(f"no photon is in the field ({field}). Check the position and the cuts.")

    nothing = np.empty((0, len(bins)), np.int32)
    unsampled = ApertureSamples(
        field,
        sampling,
        bins,
        inside,
        np.empty(0, int),
        np.empty((3, 0)),
        nothing,
        catalog,
        instrument,
    )
    centers = _draw_centers(unsampled, np.random.default_rng(seed))
    observed = unsampled.count(field.center[:, None])[0].astype(np.int64)
    samples = replace(
        unsampled, observed=observed, centers=centers, counts=unsampled.count(centers)
    )
    if samples.independent_apertures < 1:
        raise InputError(
            f"the source masks leave no room for samples in the field ({field}). "
            "Widen field_radius, or narrow source_mask_radius."
        )
    return samples


def _resized(cone: Cone, radius: float) -> Cone:
    return Cone(cone.ra, cone.dec, radius)


def clear_of(points: Floats, centers: Floats, radii: Floats) -> Bools:
    """Whether each of `points`, (3, n), lies outside all circles of `radii` deg at `centers`."""
    cosines = np.cos(np.radians(np.minimum(radii, 180)))
    return _clear_of(np.ascontiguousarray(points), np.ascontiguousarray(centers.T), cosines)


def _draw_centers(samples: ApertureSamples, rng: np.random.Generator) -> Floats:
    field, sampling, catalog = samples.field, samples.sampling, samples.catalog
    radius = sampling.aperture_radius
    masks, reach = field.center[:, None], np.array([2 * radius])
    if catalog is not None:
        masks = np.c_[masks, catalog.directions]
        reach = np.r_[reach, radius + sampling.source_mask_radius + catalog.extent]
    if share := sampling.max_source_light:
        light = samples.without(field.center[:, None]).source_light
        masks = np.c_[masks, light.directions]
        reach = np.r_[reach, light.reach(radius, share)]
    distance = separation(masks, field.center)
    drawn, shift = _resized(field, field.radius - radius), rng.random(2)

    def draw(part: slice) -> Floats:
        centers = drawn.spiral(sampling.draws, shift, part)  # a ring, from the inside outward
        inner, outer = separation(centers[:, [0, -1]], field.center)
        near = (distance + reach >= inner) & (distance - reach <= outer)
        return np.compress(clear_of(centers, masks[:, near], reach[near]), centers, axis=1)

    return np.concatenate(thread_map(draw, pieces(sampling.draws, _PIECE)), axis=1)


def _require_no_blank_sky(photons: Photons, field: Cone) -> None:
    """Catch a list that was cut to a patch of sky by a tool that left no trace in the header.

    Probes large enough to hold about 100 photons are laid over the field and its rim. Real sky
    leaves none of them empty.
    """
    near = photons.directions[:, _resized(field, field.radius + 12).contains(photons.directions)]
    for radius in np.geomspace(0.125, 8, 13):
        probes = _resized(field, field.radius + radius / 2).spiral(4096, np.full(2, 0.5))
        counts = count_in_apertures(near, np.zeros(near.shape[1], int), 1, probes, radius)[:, 0]
        if counts.any() and np.median(counts[counts > 0]) >= 100:
            if counts.all():
                return
            room = separation(probes[:, counts == 0], field.center).min() - radius
            remedy = f"A radius of {room:.1f} deg would fit" if room > 0 else "Move the target"
            raise InputError(
                f"the field ({field}) reaches sky without any photon, although no cone is stated "
                f"for the list: it was cut some other way. {remedy}, or get the whole field."
            )


@kernel
def _clear_of(points: Floats, masks: Floats, cosines: Floats) -> Bools:
    clear = np.ones(points.shape[1], np.bool_)
    for mask in range(len(masks)):
        x, y, z, limit = masks[mask, 0], masks[mask, 1], masks[mask, 2], cosines[mask]
        for point in range(len(clear)):
            cosine = x * points[0, point] + y * points[1, point] + z * points[2, point]
            clear[point] &= cosine < limit
    return clear


@kernel
def _histograms(counts: Counts, length: int) -> Ints:
    histograms = np.zeros((counts.shape[1], length), np.int64)
    for sample in range(len(counts)):
        for label in range(counts.shape[1]):
            histograms[label, counts[sample, label]] += 1
    return histograms
