"""The staged fit of the template model (FT), as fermipy's routines run it."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from skycounts.core.errors import InputError
from skycounts.core.parallel.threads import single_threaded_blas
from skycounts.core.progress import progress
from skycounts.emission.sources.source import Source
from skycounts.templatefit.field import BinnedField
from skycounts.templatefit.finding import find_sources
from skycounts.templatefit.fit_state import FitState, FreeSet
from skycounts.templatefit.result import TemplateFit


@dataclass(frozen=True)
class Optimization:
    """The settings of `optimize`, under fermipy's names."""

    npred_frac: float = 0.95
    npred_threshold: float = 1.0
    max_free_sources: int = 5
    shape_ts_threshold: float = 25.0
    skip: Collection[str] = ()


@dataclass(frozen=True)
class SourceSearch:
    """The settings of `find_sources`. `index` is the photon index of the trial source."""

    min_ts: float = 25.0
    min_separation: float = 0.2  # deg
    index: float = 2.0

    def __post_init__(self) -> None:
        if not (self.min_ts >= 9 and self.min_separation > 0):
            raise InputError("a search for sources needs min_ts >= 9 and min_separation > 0.")


@dataclass(frozen=True)
class Procedure:
    """The steps before the final fit, and what that fit frees. None leaves a step out.

    The final fit frees what the model marks as free, the norms of the sources within
    `free_radius` deg of the centre with a TS above `free_ts`, and with `free_diffuse` the norms
    and shapes of the diffuse sources.
    """

    optimize: Optimization | None = Optimization()
    find_sources: SourceSearch | None = SourceSearch()
    free_radius: float = 3.0
    free_ts: float = 20.0
    free_diffuse: bool = True


def optimize(likelihood: FitState, settings: Optimization | None = None) -> list[str]:
    """One sweep towards the best fit. Returns the sources whose last step did not converge.

    The norms of the brightest sources are fitted together, then each other norm alone, then norm
    and shape of each significant source alone.
    """
    settings = settings or Optimization()
    for name in settings.skip:
        likelihood.term(name)
    npred = {name: term.npred for name, term in likelihood.terms.items()}
    wanted = settings.npred_frac * sum(npred.values())
    order = [name for name in sorted(npred, key=lambda n: -npred[n]) if name not in settings.skip]
    spectra = {name: likelihood.term(name).source.spectrum for name in order}
    brightest: list[str] = []
    for name in order[: settings.max_free_sources]:
        brightest.append(name)
        if (
            sum(npred[each] for each in brightest) > wanted
            or npred[name] < settings.npred_threshold
        ):
            break
    converged = dict.fromkeys(
        brightest, likelihood.fit({name: [spectra[name].norm] for name in brightest})
    )
    for name in order[len(brightest) :]:
        if npred[name] >= settings.npred_threshold:
            converged[name] = likelihood.fit({name: [spectra[name].norm]})
    ts = {name: likelihood.ts(name) for name in converged}
    for name in sorted(ts, key=lambda name: -ts[name]):
        if ts[name] >= settings.shape_ts_threshold:
            converged[name] = likelihood.fit({name: spectra[name].norm_and_shape})
    return [name for name, done in converged.items() if not done]


def free_parameters(likelihood: FitState, procedure: Procedure) -> FreeSet:
    """What the final fit frees."""
    free = {}
    for source in likelihood.sources:
        spectrum = source.spectrum
        more: tuple[str, ...] = ()
        if source.is_diffuse:
            more = spectrum.norm_and_shape if procedure.free_diffuse else ()
        elif source.offset(likelihood.field.center) < procedure.free_radius:
            more = (spectrum.norm,) if likelihood.ts(source.name) > procedure.free_ts else ()
        if names := tuple(dict.fromkeys((*more, *spectrum.free))):
            free[source.name] = names
    return free


def fit_template_model(
    field: BinnedField, sources: Iterable[Source], procedure: Procedure | None = None
) -> TemplateFit:
    """Optimise, find sources, optimise again, and fit: the procedure of the model FT."""
    procedure = procedure or Procedure()
    if not len(field.voxels.counts):
        raise InputError("the fitted pixels hold no photons. Check the selection.")
    with single_threaded_blas(), progress("Fitting the template model", 5) as advance:
        likelihood = FitState(field, sources)
        likelihood.require_photons_explained()
        advance(1)
        failed = optimize(likelihood, procedure.optimize) if procedure.optimize else []
        advance(1)
        found = {}
        if search := procedure.find_sources:
            found = find_sources(likelihood, search.min_ts, search.min_separation, search.index)
            advance(1)
            failed = optimize(likelihood, procedure.optimize) if procedure.optimize else []
        advance(1)
        free = free_parameters(likelihood, procedure)
        if not likelihood.fit(free):
            failed = [*failed, *free]
        return TemplateFit.of(likelihood, free, found, tuple(dict.fromkeys(failed)))
