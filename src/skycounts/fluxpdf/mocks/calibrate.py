"""Simulate under each hypothesis, and compute the evidences of every mock sky."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from skycounts.core.arrays import Floats
from skycounts.core.errors import InputError, about
from skycounts.core.parallel.jobs import Workers
from skycounts.core.parallel.threads import pieces, single_threaded_blas
from skycounts.fluxpdf.likelihoods.histogram import count_histogram, default_max_count
from skycounts.fluxpdf.likelihoods.joint import JointLikelihood, JointModel, in_bin
from skycounts.fluxpdf.likelihoods.kinds import Histogram, LikelihoodKind, likelihood_kind
from skycounts.fluxpdf.mocks.calibration import Calibration, MockEvidences
from skycounts.fluxpdf.mocks.evidence_table import EvidenceTable
from skycounts.fluxpdf.mocks.simulate import Truth
from skycounts.fluxpdf.model.sky_model import SkyModel
from skycounts.inference.sampler.evidence import compute_evidence

MAX_MOCKS = 10_000_000
_PILOTS = 1000
_MOCK_ERROR = 0.1  # in ln Z, of a whole fit


def calibrate(
    truths: Mapping[str, Truth],
    models: Mapping[str, SkyModel | JointModel],
    mocks: int,
    likelihood: LikelihoodKind | str = "histogram",
    *,
    max_count: int | None = None,
    fitted_to: Mapping[str, Sequence[str]] | None = None,
    effort: float = 1.0,
    max_calls: int = 2_000_000,
    seed: int = 0,
    workers: Workers | None = None,
) -> Calibration:
    """The evidence of each model for `mocks` skies of each truth.

    Parameters
    ----------
    truths
        From `Simulator(model).at(point)`. The first is the null hypothesis.
    models
        Bayes factors are against the first. They may differ from the simulated ones.
    mocks
        The number of skies of each truth.
    likelihood
        `Pixels`, `Histogram`, or the name of one.
    max_count
        The histogram's last count. Default: from the observed counts, as in a fit, or else from
        a mock of the first truth.
    fitted_to
        For each truth, the models to fit to it. Default: all.
    effort, max_calls
        Of the sampler in each pixel fit.
    seed
        Of the skies and the sampler.
    workers
        From `skycounts.workers`, for a cluster or to resume. Default: all local cores.

    Examples
    --------
    >>> from skycounts import fluxpdf
    >>> sky = fluxpdf.Observation([2] * 400, psf=None)
    >>> sources = fluxpdf.Population(total_counts=400, breaks=[8], slopes=[5, 0])
    >>> models = {
    ...     "smooth": fluxpdf.SkyModel(sky, {"flat": fluxpdf.Template(None, 2)}),
    ...     "sources": fluxpdf.SkyModel(sky, {"flat": fluxpdf.Template(None), "ps": sources}),
    ... }
    >>> truths = {name: fluxpdf.Simulator(model).at() for name, model in models.items()}
    >>> calibration = fluxpdf.calibrate(truths, models, 20, "histogram", max_count=30)
    >>> calibration.false_positive_rate(threshold=2.3).value
    0.0
    """
    kind = likelihood_kind(likelihood, max_count=max_count)
    if not (truths and models and 1 <= mocks <= MAX_MOCKS):
        raise InputError(f"give a truth, a model, and between 1 and {MAX_MOCKS:,} mocks.")
    joint = {name: JointModel.of(model) for name, model in models.items()}
    require_same_pixels(truths, joint)
    job: partial[_TableJob] | partial[_FitJob] = partial(_FitJob, kind, effort, max_calls)
    results, tasks = {}, pieces(mocks, 1)
    if isinstance(kind, Histogram):
        limits = _max_counts(kind, next(iter(joint.values())), next(iter(truths.values())), seed)
        job, tasks = partial(_TableJob, limits, mocks), pieces(mocks, _TableJob.CHUNK)
    for index, (name, truth) in enumerate(truths.items()):
        chosen = {model: joint[model] for model in (fitted_to or {}).get(name, joint)}
        prepare = partial(job, truth, chosen, (seed, index))
        with about(f"truth '{name}'"):
            done = (workers or Workers()).map(f"truth-{index}", prepare, tasks, f"Mocks of {name}")
        results[name] = MockEvidences.joined(done)
    return Calibration(results)


def require_same_pixels(truths: Mapping[str, Truth], models: Mapping[str, JointModel]) -> None:
    def pixels(model: JointModel) -> dict[str, bytes]:
        return {label: sky.observation.pixels.tobytes() for label, sky in model.bins.items()}

    for name, truth in truths.items():
        if any(pixels(model) != pixels(truth.model) for model in models.values()):
            raise InputError(f"truth '{name}': its bins or pixels differ from the fitted models'.")


def _max_counts(kind: Histogram, model: JointModel, null: Truth, seed: int) -> Mapping[str, int]:
    if isinstance(kind.max_count, Mapping):
        return kind.max_count
    mock = null.simulate(1, seed)
    return {
        label: kind.max_count
        or default_max_count(sky.observation.counts if sky.observation.has_counts else mock[label])
        for label, sky in model.bins.items()
    }


def histograms(truth: Truth, limits: Mapping[str, int], size: int, seed: tuple[int, ...]) -> Floats:
    """Of `size` mock skies, with all energy bins side by side."""
    batches = (truth.draw(*batch).bins for batch in truth.batches(size, seed))
    return np.block([[count_histogram(bins[b], k) for b, k in limits.items()] for bins in batches])


class _TableJob:
    """Histograms, whose evidences come from one table for each model."""

    CHUNK = 250

    def __init__(
        self,
        limits: Mapping[str, int],
        mocks: int,
        truth: Truth,
        models: Mapping[str, JointModel],
        seed: tuple[int, int],
    ) -> None:
        self.truth, self.seed, self.limits = truth, seed, limits
        pilots = histograms(truth, limits, min(max(mocks, 32), _PILOTS), (*seed, 0))
        rng = np.random.default_rng((*seed, 1))
        with single_threaded_blas():
            self.tables = {n: EvidenceTable(models[n], limits, pilots, mocks, rng) for n in models}

    def __call__(self, mocks: slice) -> MockEvidences:
        number, size, tables = mocks.start // self.CHUNK, mocks.stop - mocks.start, self.tables
        data = histograms(self.truth, self.limits, size, (*self.seed, 2, number))
        rng = np.random.default_rng((*self.seed, 3, number))
        logs, converged = zip(*(t.log_evidences(data, rng) for t in tables.values()), strict=True)
        return MockEvidences(dict(zip(tables, logs, strict=True)), np.all(converged, axis=0), {})


@dataclass(frozen=True)
class _FitJob:
    """A whole fit for each mock. It also finds where the true photons lie in each posterior."""

    kind: LikelihoodKind
    effort: float
    max_calls: int
    truth: Truth
    models: Mapping[str, JointModel]
    seed: tuple[int, int]

    def __call__(self, mock: slice) -> MockEvidences:
        rng = np.random.default_rng((*self.seed, 2, mock.start))
        counts = {label: maps[0] for label, maps in self.truth.draw(1, rng).bins.items()}
        true, logs, converged, ranks = _photons(self.truth.model, self.truth.point), {}, True, {}
        for name, model in self.models.items():
            evidence = compute_evidence(
                JointLikelihood(model.with_counts(counts), self.kind),
                model.parameters,
                error=_MOCK_ERROR,
                effort=self.effort,
                max_calls=self.max_calls,
                seed=rng,
            )
            logs[name], posterior = np.array([evidence.log_evidence]), evidence.posterior
            converged &= evidence.converged
            for (label, component), fitted in _photons(model, posterior.points).items():
                if component in model.bins[label].free_components and (label, component) in true:
                    rank = np.average(fitted < true[label, component], weights=posterior.weights)
                    ranks[name, in_bin(component, label)] = np.array([rank])
        return MockEvidences(logs, np.array([converged]), ranks)


def _photons(model: JointModel, points: Floats) -> dict[tuple[str, str], Floats]:
    """Of each energy bin and component, at each point."""
    return {
        (label, name): scale * sky.counts_map(name, sky.observation).sum()
        for label, sky, columns in model.at(points)
        for name, scale in sky.scales(columns).items()
    }
