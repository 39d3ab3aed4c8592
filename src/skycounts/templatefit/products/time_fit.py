"""The fit of one time bin.

The model of the whole time is not folded again. Each source is scaled by the bin's share of the
exposure where it lies, and the diffuse emission pixel by pixel. A point target gets the bin's PSF.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from skycounts.core.arrays import Floats, Ints
from skycounts.core.errors import InputError
from skycounts.emission.sources.source import Source
from skycounts.emission.sources.spatial_forms import Isotropic, Point
from skycounts.lat.folding.local_response import Channel
from skycounts.lat.folding.point_images import PointImage
from skycounts.lat.pointing.livetime import Livetime
from skycounts.lat.response.instrument import Instrument
from skycounts.lat.response.responses import Responses
from skycounts.sky.maps.healpix import HealpixGrid
from skycounts.templatefit.poisson_cost import Term
from skycounts.templatefit.products.time_bins import Lattice
from skycounts.templatefit.profiles.flux import FluxEstimate, FluxProfile
from skycounts.templatefit.profiles.patch import Patch
from skycounts.templatefit.result import TemplateFit

# Another source is refitted in a bin that would see it at this many sigma: a compact one may vary,
# and is refitted sooner. So is any that the bin shows 3 sigma too bright.
_DIFFUSE_SIGMAS, _COMPACT_SIGMAS, _FLARE_SIGMAS = 5.0, 1.0, 3.0
_FLOOR = 1e-3  # of the highest share: a photon may lie where interpolation finds no exposure


@dataclass(frozen=True, eq=False)
class Period:
    """The voxel of each photon, and for each channel the livetime on the lattice."""

    voxels: Ints
    seconds: Sequence[Floats]


@dataclass(frozen=True, eq=False)
class PeriodFit:
    estimate: FluxEstimate
    exposure: float
    falls: Floats  # of ln L, at the fluxes that were asked for


def _uniform(seconds: Floats) -> Livetime:
    return Livetime(HealpixGrid(1, "icrs"), np.repeat(seconds[:, None], 12, axis=1).astype(float))


def _light(term: Term) -> Term:
    """Without the maps and images, which a cluster's workers need not be sent."""
    source = term.source
    spatial = Isotropic() if source.is_diffuse else Point(*source.position)
    folded = replace(term.folded, image=None)  # type: ignore[arg-type]
    return replace(term, source=replace(source, spatial=spatial), folded=folded)


class PeriodFitter:
    """`whole` is each channel's livetime on the lattice, for all the times of `fit`."""

    def __init__(
        self, fit: TemplateFit, source: Source, lattice: Lattice, whole: Sequence[Floats]
    ) -> None:
        state, field = fit.likelihood, fit.field
        self._voxels, self._pixels, self._energy = (
            field.voxels,
            field.fitted_cells,
            field.bins.range,
        )
        self._channels, self._core = field.plane_channels, field.response.core
        self._responses: list[Responses] = []
        for channel in field.response.channels:
            if channel.instrument.responses is None:
                raise InputError("a light curve needs CALDB's responses, not an exposure file.")
            self._responses.append(channel.instrument.responses)
        target, self._point = state.term(source.name), isinstance(source.spatial, Point)
        mix = target.folded.weights * source.spectrum.shape(target.folded.energies) + 1e-300
        self._mix, self._target = mix / mix.sum(axis=1, keepdims=True), _light(target)
        self._areas = self._mean_areas(whole)
        self._whole = np.maximum(self._exposures(whole), 1e-300)
        self._weights = lattice.weights(field.voxels.cells.centers)
        others = [state.term(name) for name in list(fit._solution.refitted_with(source.name))[1:]]
        others = [t for t in others if t.source.spectrum.norm in state.adjusted[t.source.name]]
        self._rest, self._others = state.without(source.name), [_light(t) for t in others]
        self._information, self._totals = [], []
        for term in others:
            name, shares = term.source.name, term.counts[field.voxels.planes] * term.template
            self._rest = term.added_to(self._rest, field.voxels, -1)
            self._information.append(np.sum(field.voxels.counts * (shares / state.expected) ** 2))
            if term.source.is_diffuse:  # its total in each plane, shared out among the nodes
                cube = state.counts_in(self._pixels, [name]) / (term.counts[:, None] + 1e-300)
                self._totals.append(cube @ lattice.weights(self._pixels.centers))
            else:
                nodes = lattice.weights(Point(*term.source.position).center[:, None]).toarray()
                self._totals.append(term.total[:, None] * nodes)

    def _mean_areas(self, whole: Sequence[Floats]) -> Floats:
        """The effective area of each plane, up to a factor: shape (planes, 2, cos theta)."""
        energies, areas = self._target.folded.energies, []
        for responses, seconds in zip(self._responses, whole, strict=True):
            cos_theta = _uniform(seconds[:, -1]).cos_theta
            area = np.sum([kind.area(energies, cos_theta) for kind in responses.types], axis=0)
            exposure = np.einsum("ekc,kc->e", area, seconds[:, -1])
            areas.append(area / np.maximum(exposure, 1.0)[:, None, None])
        return np.asarray(np.einsum("pe,pekc->pkc", self._mix, np.array(areas)[self._channels]))

    def _exposures(self, seconds: Sequence[Floats]) -> Floats:
        """Up to a factor for each plane: shape (planes, the lattice's directions)."""
        return np.asarray(np.einsum("pkc,pkdc->pd", self._areas, np.array(seconds)[self._channels]))

    def _image(self, seconds: Sequence[Floats]) -> PointImage:
        center, energies = Point(*self._target.source.position).center, self._target.folded.energies
        rings = []
        for number, (responses, own) in enumerate(zip(self._responses, seconds, strict=True)):
            # The tiny livetime at all angles gives a PSF to a channel that has no exposure.
            channel = Channel(Instrument(responses, _uniform(own[:, -1] + 1e-9)))
            rings.append(
                self._mix[self._channels == number] @ channel.ring_shares(center, energies)
            )
        return PointImage(center, np.vstack(rings).astype(np.float32), self._core)

    def profile(self, period: Period) -> FluxProfile | None:
        """Of the target. None if it was not seen."""
        shares = self._exposures(period.seconds) / self._whole
        if not (own := shares[:, -1]).any():
            return None
        shares = np.maximum(shares, _FLOOR * shares.max())
        chosen, counts = np.unique(period.voxels, return_counts=True)
        planes = self._voxels.planes[chosen]
        starts = np.searchsorted(planes, np.arange(len(shares) + 1))
        local = (self._weights[chosen] @ shares.T)[np.arange(len(chosen)), planes]
        template, total = self._target.template[chosen], self._target.total
        if self._point:
            image = self._image(period.seconds)
            template, total = (
                image.at(self._voxels.cells.take(chosen), planes),
                image.total(self._pixels),
            )
        terms = [_scaled(self._target, template * own[planes], total * own)]
        for term, by_node in zip(self._others, self._totals, strict=True):
            total = (by_node * shares).sum(axis=1)
            scale = local if term.source.is_diffuse else (total / (term.total + 1e-300))[planes]
            terms.append(_scaled(term, term.template[chosen] * scale, total))
        means = [term.counts[planes] * term.template for term in terms]
        expected = self._rest[chosen] * local + np.sum(means, axis=0)
        free = terms[:1]
        for term, mean, information in zip(terms[1:], means[1:], self._information, strict=True):
            ratios = mean / expected
            excess, spread = counts @ ratios - term.npred, np.sqrt(counts @ ratios**2)
            least = _DIFFUSE_SIGMAS if term.source.is_diffuse else _COMPACT_SIGMAS
            measured = information * shares.mean() > least**2
            free += [term] * bool(measured or excess > _FLARE_SIGMAS * spread)
        patch = Patch(counts.astype(float), starts, expected, tuple(free))
        return FluxProfile(patch, [[t.source.spectrum.norm] for t in free], self._energy)

    def __call__(self, period: Period, fluxes: Floats, confidence: float) -> PeriodFit:
        if not (profile := self.profile(period)):
            return PeriodFit(FluxEstimate(), 0.0, np.zeros(len(fluxes)))
        falls = np.array([profile.fall(flux) for flux in fluxes])
        return PeriodFit(profile.estimate(confidence), profile.exposure, falls)


def _scaled(term: Term, template: Floats, total: Floats) -> Term:
    return replace(term, template=template.astype(np.float32), total=total)
