"""A sky model on a field's counts: the state that a staged fit moves step by step."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from skycounts.core.arrays import Floats
from skycounts.core.errors import InputError, unknown
from skycounts.core.parallel.threads import single_threaded_blas, thread_map
from skycounts.emission.sources.source import Source, require_distinct_names
from skycounts.emission.sources.spatial_forms import Point
from skycounts.emission.sources.spectral_forms import parameter_names
from skycounts.inference.newton import minimize
from skycounts.lat.folding.cells import Cells
from skycounts.lat.folding.fold import counts_in_cells
from skycounts.templatefit.field import BinnedField
from skycounts.templatefit.poisson_cost import SpectralCost, Term

# The names of some parameters, by the name of their source.
FreeSet = Mapping[str, Sequence[str]]

MAX_TEMPLATE_SIZE = 500_000_000  # sources times voxels with photons
_REFOLDS = 4


class FitState:
    """The binned Poisson likelihood of `sources`. Fits, `add` and `remove` change the model."""

    def __init__(self, field: BinnedField, sources: Iterable[Source]) -> None:
        self.field = field
        self.terms: dict[str, Term] = {}
        self.expected = np.zeros(len(field.voxels.counts))  # in the voxels that hold photons
        self.adjusted: dict[str, tuple[str, ...]] = {}  # what any fit has moved so far
        self.add(*sources)

    def copy(self) -> "FitState":
        """A state that moves on its own. Terms and arrays are shared: none is changed in place."""
        twin = copy(self)
        twin.terms, twin.adjusted = dict(self.terms), dict(self.adjusted)
        return twin

    @single_threaded_blas()
    def add(self, *sources: Source) -> None:
        require_distinct_names([*self.sources, *sources])
        if (size := (len(self.terms) + len(sources)) * len(self.expected)) > MAX_TEMPLATE_SIZE:
            raise InputError(
                f"sources times voxels with photons are limited to {MAX_TEMPLATE_SIZE:,}, not "
                f"{size:,}. Use larger pixels, a smaller field or a higher least energy."
            )
        _ = self.field.fitted_cells.size, self.field.voxels.cells.size  # once, not in each thread
        points = [source for source in sources if isinstance(source.spatial, Point)]
        # The others bring threads of their own, and their errors should come first.
        made = {s.name: Term.of(s, self.field) for s in sources if not isinstance(s.spatial, Point)}
        if points:
            places = np.transpose([source.spatial.center for source in points])  # type: ignore[union-attr]
            exposures = np.moveaxis(self.field.response.exposure(places), -1, 0)
            pairs = zip(points, exposures, strict=True)
            terms = thread_map(lambda pair: Term.of(pair[0], self.field, pair[1]), pairs)
            made |= {term.source.name: term for term in terms}
        for source in sources:
            self.put(made[source.name])

    def remove(self, name: str) -> None:
        self.expected = self.without(name)
        del self.terms[name]
        self.adjusted.pop(name, None)

    def put(self, term: Term) -> None:
        """Add a term, or replace that of the same name."""
        rest = self.without(term.source.name) if term.source.name in self.terms else self.expected
        self.expected = term.added_to(rest, self.field.voxels)
        self.terms[term.source.name] = term

    def change(self, source: Source) -> None:
        """Replace the source of this name. Its image is made again only if it has to be."""
        term = self.term(source.name)
        old = term.source
        same = source.spatial is old.spatial and source.spectrum.table is old.spectrum.table
        if same and source.dispersed == old.dispersed and not term.folded.outdated(source.spectrum):
            self.put(replace(term, source=source))
        else:
            self.put(Term.of(source, self.field))

    def term(self, name: str) -> Term:
        if name not in self.terms:
            raise unknown("source", name, self.terms)
        return self.terms[name]

    def without(self, name: str) -> Floats:
        """The counts that the other sources put in the voxels that hold photons."""
        return self.term(name).added_to(self.expected, self.field.voxels, -1)

    @property
    def sources(self) -> list[Source]:
        return [term.source for term in self.terms.values()]

    @property
    def log_likelihood(self) -> float:
        """The sum of n ln(mu) - mu. As in the Fermitools, ln(n!) is left out."""
        with np.errstate(divide="ignore"):
            logs = np.sum(self.field.voxels.counts * np.log(self.expected))
        return float(logs - sum(term.npred for term in self.terms.values()))

    def ts(self, name: str) -> float:
        """Twice the fall of ln L when the source is taken out, with no refit."""
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = self.without(name)
            np.log(np.divide(self.expected, logs, out=logs), out=logs)
            gain = np.einsum("v,v", self.field.voxels.counts, logs)
        return float(2 * (gain - self.term(name).npred))

    def counts_in(self, cells: Cells, names: Iterable[str] | None = None) -> Floats:
        """The counts of all sources, or of some, shape (planes, cells)."""
        terms = self.terms.values() if names is None else map(self.term, names)
        images = [(term.folded.image, term.counts) for term in terms]
        return counts_in_cells(images, cells, self.field.response.n_planes).T  # type: ignore[return-value]

    def require_photons_explained(self) -> None:
        if not self.expected.all():
            raise InputError(
                "the model predicts no counts where there are photons. Add the diffuse emission, "
                "or check that the exposure covers the field."
            )

    def _cost(self, free: FreeSet) -> SpectralCost:
        chosen = [(self.term(name), names) for name, names in free.items()]
        for term, names in chosen:
            known = parameter_names(term.source.spectrum.form)
            if wrong := set(names) - set(known):
                raise unknown(f"parameter of '{term.source.name}'", min(wrong), known)
        return SpectralCost(self.field.voxels, self.expected, chosen)

    @single_threaded_blas()
    def fit(self, free: FreeSet) -> bool:
        """Move the parameters `free` to their joint best values. Returns whether that converged."""
        free = {name: names for name, names in free.items() if names}
        norms = {name: self.term(name).source.spectrum.norm for name in free}
        faint = [name for name in free if norms[name] in free[name] and self.terms[name].npred < 1]
        if any(len(free[name]) > 1 for name in faint):  # a shape cannot be fitted from no counts
            self.fit({name: [norms[name]] for name in faint})
        for _ in range(_REFOLDS if free else 0):
            cost = self._cost(free)
            best = minimize(cost, cost.start, cost.low, cost.high)
            self.expected, _ = cost.model(best.point)
            stale = []
            for name, spectrum in zip(free, cost.spectra(best.point), strict=True):
                term = self.terms[name]
                self.terms[name] = replace(term, source=replace(term.source, spectrum=spectrum))
                self.adjusted[name] = tuple(sorted({*self.adjusted.get(name, ()), *free[name]}))
                if set(free[name]) != {spectrum.norm} and term.folded.outdated(spectrum):
                    stale.append(self.terms[name].source)
            if not (stale and best.converged):
                return best.converged
            for source in stale:
                self.put(Term.of(source, self.field))
        return not free

    @single_threaded_blas()
    def covariance(self, free: FreeSet) -> tuple[list[tuple[str, str]], Floats, Floats]:
        """The source and name of each parameter, the inverse Hessian of -ln L, and their overlaps.

        An overlap is the correlation of two parameters with all others held, without its sign.

        A parameter on a bound is held there: it has no covariance with the others, and its variance
        is that of a step away from the bound. One that the data do not constrain has NaN.
        """
        free = {name: sorted(names) for name, names in free.items() if names}
        if not free:
            return [], np.empty((0, 0)), np.empty((0, 0))
        cost = self._cost(free)
        pairs = zip(free, cost.variables, strict=True)
        labels = [(source, name) for source, block in pairs for name in block.names]
        hessian = cost.information()
        on_bound = (cost.start <= cost.low) | (cost.start >= cost.high)
        scale = np.sqrt(hessian.diagonal()) + 1e-150
        scaled = hessian / scale / scale[:, None]
        overlaps = np.abs(scaled)
        scaled[(on_bound | on_bound[:, None]) & ~np.eye(len(scale), dtype=bool)] = 0
        curvatures, axes = np.linalg.eigh(scaled)
        flat = curvatures < 1e-10
        inverse = (axes[:, ~flat] / curvatures[~flat]) @ axes[:, ~flat].T
        unconstrained = (axes[:, flat] ** 2).sum(axis=1) > 1e-6
        units = np.where(unconstrained, np.nan, cost.units(cost.start) / scale)
        return labels, inverse * units * units[:, None], overlaps
