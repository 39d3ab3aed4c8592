"""From the template model of a dwarf's field to its likelihood, and those of blank positions."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from skycounts.core.arrays import Floats
from skycounts.core.parallel.threads import single_threaded_blas
from skycounts.emission.sources.source import Source
from skycounts.emission.sources.spatial_forms import Point
from skycounts.lat.folding.fold import counts_in_cells
from skycounts.lat.folding.local_response import RADII, RING_AREAS
from skycounts.lat.folding.point_images import PointImage
from skycounts.limits.dwarfs import Counts, Dwarf, Response
from skycounts.limits.likelihood.blanks import RATIOS, FittedPhotons, count_ratios
from skycounts.limits.response import all_counted, guard_radius, halo_within
from skycounts.sky.sphere import separation
from skycounts.templatefit.field import BinnedField
from skycounts.templatefit.result import TemplateFit
from skycounts.templatefit.tsmap import trial_source

_SPACING = 0.5  # deg, of the blank positions; they keep as far from every point source
_MARGIN = 1.5  # deg, to the pixels that are not fitted
_MOST_BLANKS = 1000


@single_threaded_blas()
def dwarf_from_fit(
    dwarf: Dwarf,
    fit: TemplateFit,
    *,
    without: Iterable[str] = (),
    decay: bool = False,
    blanks: bool = True,
) -> FittedPhotons:
    """The likelihood of a dwarf at the centre of a fitted field, for `likelihood_limits`.

    The background stays as it was fitted, as in the collaboration's analyses.

    Parameters
    ----------
    dwarf
        Its J-factor and extent.
    fit
        From `templatefit.fit_template_model`, without its search for new sources: the blank
        positions must meet those as the dwarf does.
    without
        The sources of the model that stand for the dwarf, and are no background.
    decay
        Whether the halo shines by decay, which makes it wider.
    blanks
        Also measure the blank positions. Only ``plain=True`` does without them.
    """
    field, state = fit.field, fit.likelihood
    for name in without:
        state.remove(name)
    voxels, cells, planes = field.voxels, field.fitted_cells, field.response.n_planes
    image, places = _image(dwarf, field, decay), field.center[:, None]
    if blanks:
        places = np.c_[places, _blank_positions(field, state.sources, guard_radius(dwarf))]

    def histogram(ratios: Iterable[Floats], weights: Iterable[Floats]) -> Floats:
        counted = np.empty((planes, len(RATIOS), 1))
        for plane, values, photons in zip(counted, ratios, weights, strict=True):
            count_ratios(values, photons[:, None], RATIOS, plane)
        return counted[..., 0]

    histograms, totals = np.empty((len(places.T), planes, len(RATIOS)), np.float32), []
    by_plane = [slice(*ends) for ends in pairwise(voxels.starts)]
    for index, place in enumerate(places.T):
        moved = image.moved(place.copy())
        ratios = moved.at(voxels.cells, voxels.planes) / state.expected
        histograms[index] = histogram(*([x[s] for s in by_plane] for x in (ratios, voxels.counts)))
        totals.append(moved.total(cells))
    background = np.maximum(state.counts_in(cells), 1e-30).astype(float, order="C")
    shares = counts_in_cells([(image, np.ones(planes))], cells, planes).T.astype(float, order="C")

    near = separation(cells.centers, field.center) < _SPACING
    observed = field.by_bin(field.counts.reshape(planes, -1)[:, field.fitted][:, near]).sum(axis=1)
    expected = field.by_bin(background[:, near]).sum(axis=1)
    responses = [
        all_counted(field.bins.edges, c.instrument, field.center) for c in field.response.channels
    ]
    return FittedPhotons(
        dwarf,
        field.bins.edges,
        Response(responses[0].true_edges, np.hstack([response.matrix for response in responses])),
        places,
        histograms,
        np.array(totals),
        histogram(shares / background, shares),
        Counts(observed, expected, float(np.sqrt(expected.sum()))),
        tuple(
            f"{dwarf.name}: {source.name} lies {offset:.2f} deg away and counts as background. "
            "No blank position is so near a source, so the calibration does not cover that."
            for source in state.sources
            if not source.is_diffuse and (offset := source.offset(field.center)) < _SPACING
        ),
    )


def _image(dwarf: Dwarf, field: BinnedField, decay: bool) -> PointImage:
    """As a share of the photons that the halo emits within `j_angle`."""
    from scipy.interpolate import PchipInterpolator

    point = field.folding.fold(trial_source(field, "", field.center, 1.0)).image
    assert isinstance(point, PointImage)
    if dwarf.scale_angle is None:
        return point
    radii = np.geomspace(0.01, 20, 48)
    within = (point.density * RING_AREAS) @ halo_within(dwarf, decay, RADII, radii)
    logs = np.log(np.clip(RADII, radii[0], radii[-1]))
    core = np.minimum(RADII / radii[0], 1) ** 2
    inside = np.exp(PchipInterpolator(np.log(radii), np.log(within), axis=1)(logs)) * core
    shares = np.maximum(np.gradient(inside, axis=1), 0).astype(np.float32)
    return PointImage(field.center, shares, field.response.core)


def _blank_positions(field: BinnedField, sources: Iterable[Source], guard: float) -> Floats:
    """On a square grid, clear of the field's edge, the dwarf and the sources."""
    from scipy import ndimage

    size = field.grid.pixel_size
    room = ndimage.distance_transform_edt(np.pad(field.fitted.reshape(field.grid.shape), 1))
    usable = room[1:-1, 1:-1] * size > _MARGIN
    stride = max(round(_SPACING / size), int(np.ceil(np.sqrt(usable.sum() / _MOST_BLANKS))), 1)
    places = field.pixels.centers[
        :, (usable & (np.indices(usable.shape) % stride == 0).all(0)).ravel()
    ]
    clear = separation(places, field.center) > guard
    for source in sources:
        if not source.is_diffuse:  # further from an extended one, whose size is not known here
            gap = _SPACING if isinstance(source.spatial, Point) else 3 * _SPACING
            clear &= separation(places, source.spatial.center) > gap  # type: ignore[union-attr]
    return places[:, clear]
