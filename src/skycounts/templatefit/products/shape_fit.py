"""Fits of one source at trial positions and sizes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, TypeVar

import numpy as np

from skycounts.core.arrays import Floats
from skycounts.emission.sources.source import Source
from skycounts.emission.sources.spatial_forms import Placed, Point
from skycounts.inference.newton import minimize
from skycounts.inference.optimize import BestFit
from skycounts.lat.folding.point_images import PointImage
from skycounts.sky.sphere import lon_lat, separation
from skycounts.templatefit.poisson_cost import SpectralCost, Term
from skycounts.templatefit.profiles.position import PositionMap, map_position
from skycounts.templatefit.profiles.radial import spread
from skycounts.templatefit.result import TemplateFit
from skycounts.templatefit.source_fit import DETECTION_TS

LEAST_TS = 10.0  # a fainter peak is too likely a fluctuation to have a position or a size
_ELSEWHERE = 9.21  # the gain in TS that 1% of true positions allow
_MOVES = 4


@dataclass(frozen=True, eq=False)
class Trial:
    """The best spectra for one position and shape. `best.log_likelihood` is the field's."""

    best: BestFit
    terms: Sequence[Term]  # the source's first
    expected: Floats

    @property
    def source(self) -> Source:
        return self.terms[0].source

    @property
    def shape(self) -> Placed:
        assert isinstance(self.source.spatial, Placed)
        return self.source.spatial

    def in_place_of(self, given: Source) -> Source:
        """The source for the next fit. A scan needs a free norm, but what the user fixed stays."""
        fixed = {key: given.spectrum[key] for key in given.pinned}
        return replace(self.source, spectrum=self.source.spectrum.changed("value", fixed))


def moved(shape: Placed, direction: Floats) -> Placed:
    ra, dec = lon_lat(direction)
    return replace(shape, ra=float(ra), dec=float(dec))


class ShapeFitter:
    """Refits a source, and the sources that hang together with it, for any round shape.

    The new sources within `reach` deg are among those.
    """

    def __init__(self, fit: TemplateFit, source: Source, reach: float) -> None:
        self._state = state = fit.likelihood
        self._field = fit.field
        self._free = fit._solution.refitted_with(source.name, all_final=True)
        for new in fit.new_sources:  # any of them may stand in for this one
            if new.source.offset(Point(*source.position).center) < reach:
                self._free.setdefault(new.source.name, fit._solution.movable(new.source.name))
        self._others = [state.term(name) for name in list(self._free)[1:]]
        self._rest = state.without(source.name)
        self._fixed = sum(t.npred for name, t in state.terms.items() if name not in self._free)
        point = Point(*source.position)
        self._point = Term.of(replace(source, spatial=point), fit.field)
        if self._point.npred < 1:  # a shape cannot be fitted from no counts
            self._free[source.name] = [source.spectrum.norm]

    def follows(self, trial: Trial) -> bool:
        """Whether the PSF, which mixes true energies as the spectrum does, still suits `trial`."""
        return not self._point.folded.outdated(trial.source.spectrum)

    def fit(self, shape: Placed, start: Floats | None = None) -> Trial:
        field, point = self._field, self._point
        assert isinstance(point.folded.image, PointImage)
        image = spread(point.folded.image, shape, field.response.core)
        term = Term(
            replace(point.source, spatial=shape),  # type: ignore[arg-type]
            replace(point.folded, image=image),
            image.at(field.voxels.cells, field.voxels.planes),
            image.total(field.fitted_cells),
        )
        terms = [term, *self._others]
        free = list(zip(terms, self._free.values(), strict=True))
        cost = SpectralCost(field.voxels, term.added_to(self._rest, field.voxels), free)
        best = minimize(cost, cost.start if start is None else start, cost.low, cost.high)
        pairs = zip(terms, cost.spectra(best.point), strict=True)
        fitted = [replace(t, source=replace(t.source, spectrum=spectrum)) for t, spectrum in pairs]
        whole = replace(best, log_likelihood=best.log_likelihood - self._fixed)
        return Trial(whole, fitted, cost.model(best.point)[0])

    @cached_property
    def _without(self) -> float:
        """ln L with the source taken out, and the others refitted."""
        state = self._state.copy()
        state.remove(name := self._point.source.name)
        if state.expected.all():
            state.fit({other: state.adjusted[other] for other in self._free if other != name})
        return state.log_likelihood

    def ts(self, trial: Trial) -> float:
        """Of the source itself, with the others refitted."""
        return max(2 * (trial.best.log_likelihood - self._without), 0.0)

    def ts_of_other(self, trial: Trial, name: str) -> float:
        """Of a refitted source in `trial`, with no further refit."""
        [term] = [term for term in trial.terms if term.source.name == name]
        with np.errstate(divide="ignore"):
            logs = np.log(trial.expected / term.added_to(trial.expected, self._field.voxels, -1))
        return float(2 * (np.einsum("v,v", self._field.voxels.counts, logs) - term.npred))

    def locate(self, trial: Trial, nodes: int = 11) -> tuple[Trial, PositionMap]:
        """Move the source to its best position. It stays if the photons do not confine it."""
        for _ in range(_MOVES):
            term, voxels = trial.terms[0], self._field.voxels
            assert isinstance(term.folded.image, PointImage)
            unit = term.folded.weights @ trial.source.spectrum.shape(term.folded.energies)
            rest = term.added_to(trial.expected, voxels, -1)
            scan = map_position(
                self._field, term.folded.image, unit / unit.sum(), rest, free_norm=True, nodes=nodes
            )
            if not scan.fits_the_source:
                break
            step = np.radians(
                separation(direction := scan.direction(scan.peak), trial.shape.center)
            )
            trial = self.fit(moved(trial.shape, direction))
            if step < scan.radius(scan.peak, 0.68) * scan.half_width:
                break
        return trial, scan


class _Measured(Protocol):
    @property
    def fitter(self) -> ShapeFitter: ...

    @property
    def trial(self) -> Trial: ...


_Result = TypeVar("_Result", bound=_Measured)


def without_stand_ins(
    fit: TemplateFit, source: Source, reach: float, measure: Callable[[TemplateFit], _Result]
) -> tuple[_Result, tuple[str, ...]]:
    """Measure a source, and name the new sources within `reach` deg that only stood in for it.

    Where a source is misplaced or extended, the search fills the gap with new ones. They are kept
    only as far as each adds a TS of 25 to the best position and shape.
    """
    center = Point(*source.position).center
    near = [new.source for new in fit.new_sources if new.source.name != source.name]
    names = tuple(other.name for other in near if other.offset(center) < reach)
    results = {tuple[str, ...](): measure(fit)}
    dropped, result = tuple[str, ...](), results[()]
    while True:
        refitted = [t.source.name for t in result.trial.terms if t.source.name in names]
        weak = [
            name
            for name in refitted
            if result.fitter.ts_of_other(result.trial, name) < DETECTION_TS
        ]
        if not weak:
            break
        dropped = (*dropped, *weak)
        result = results[dropped] = measure(fit.remove(*dropped))
    if len(dropped) < len(names):
        results[names] = measure(fit.remove(*names))
    scores = {
        k: 2 * r.trial.best.log_likelihood + DETECTION_TS * len(k) for k, r in results.items()
    }
    chosen = max(scores, key=scores.__getitem__)
    return results[chosen], chosen


def other_source_sentence(ts_in_model: float, ts: float) -> str:
    """For a source that is seen only once it has moved."""
    text = f" At the model's position its TS is only {ts_in_model:.1f}: this may be another source."
    return text if ts_in_model < LEAST_TS and ts - ts_in_model > _ELSEWHERE else ""


def stand_in_notes(name: str, dropped: Sequence[str]) -> list[str]:
    text = f"The search had added {', '.join(dropped)}, whose photons {name} explains: left out."
    return [text] if dropped else []
