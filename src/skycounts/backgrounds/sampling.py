"""Sample the background around a target with apertures like its own."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from skycounts.backgrounds.apertures import Counts, count_in_apertures
from skycounts.core.arrays import Bools, Floats, Ints
from skycounts.core.errors import InputError
from skycounts.core.kernels import kernel
from skycounts.core.threads import pieces, thread_map
from skycounts.core.units import QuantityLike, degrees
from skycounts.sky.catalog import Catalog
from skycounts.sky.energy import EnergyBins
from skycounts.sky.photons import Photons
from skycounts.sky.sphere import Cone, separation

if TYPE_CHECKING:
    from astropy.coordinates import SkyCoord

MAX_DRAWS = 20_000_000
MAX_SAMPLED_COUNTS = 500_000_000  # draws times energy bins
_PIECE = 2**15


class Sampling:
    """Where the sample apertures lie.

    A centre is kept if its aperture is wholly inside the field, does not overlap the target's,
    and stays `source_mask_radius` clear of every source (of its edge, if it is extended).
    `draws` counts the centres before those that overlap the target or a source are dropped.
    """

    def __init__(
        self,
        aperture_radius: QuantityLike = 0.5,
        field_radius: QuantityLike = 10,
        source_mask_radius: QuantityLike = 0.8,
        draws: int = 1_000_000,
    ) -> None:
        self.aperture_radius = degrees(aperture_radius)
        self.field_radius = degrees(field_radius)
        self.source_mask_radius = degrees(source_mask_radius)
        self.draws = int(draws)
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
class FieldSamples:
    """The counts in a target's aperture, and in the sample apertures around it."""

    field: Cone
    sampling: Sampling
    bins: EnergyBins
    photons: Photons  # those in the field and in the bins
    observed: Ints  # in the target's aperture, for each bin
    centers: Floats  # ICRS unit vectors of the kept apertures, shape (3, samples)
    counts: Counts  # shape (samples, bins)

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
) -> FieldSamples:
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

    def count(centers: Floats) -> Counts:
        labels = bins.index(inside.energy)
        radius = sampling.aperture_radius
        return count_in_apertures(inside.directions, labels, len(bins), centers, radius)

    centers = _draw_centers(field, sampling, catalog, np.random.default_rng(seed))
    observed = count(field.center[:, None])[0].astype(np.int64)
    samples = FieldSamples(field, sampling, bins, inside, observed, centers, count(centers))
    if samples.independent_apertures < 1:
        raise InputError(
            f"the source masks leave no room for samples in the field ({field}). "
            "Widen field_radius, or narrow source_mask_radius."
        )
    return samples


def _resized(cone: Cone, radius: float) -> Cone:
    return Cone(cone.ra, cone.dec, radius)


def _draw_centers(
    field: Cone, sampling: Sampling, catalog: Catalog | None, rng: np.random.Generator
) -> Floats:
    radius = sampling.aperture_radius
    masks, reach = field.center[:, None], np.array([2 * radius])
    if catalog is not None:
        masks = np.c_[masks, catalog.directions]
        reach = np.r_[reach, radius + sampling.source_mask_radius + catalog.extent]
    distance = separation(masks, field.center)
    drawn, shift = _resized(field, field.radius - radius), rng.random(2)

    def draw(part: slice) -> Floats:
        centers = drawn.spiral(sampling.draws, shift, part)  # a ring, from the inside outward
        inner, outer = separation(centers[:, [0, -1]], field.center)
        near = (distance + reach >= inner) & (distance - reach <= outer)
        nearby = np.ascontiguousarray(masks[:, near].T)
        clear = _clear_of(centers, nearby, np.cos(np.radians(np.minimum(reach[near], 180))))
        return np.compress(clear, centers, axis=1)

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
