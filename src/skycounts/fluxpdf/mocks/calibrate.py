"""Simulate under each hypothesis, and compute the evidences of every mock sky."""

from collections.abc import Mapping, Sequence

from skycounts.core.errors import InputError, about
from skycounts.core.parallel.jobs import Workers
from skycounts.core.parallel.threads import pieces
from skycounts.fluxpdf.likelihoods.joint import JointModel
from skycounts.fluxpdf.likelihoods.kinds import Histogram, LikelihoodKind, likelihood_kind
from skycounts.fluxpdf.mocks.calibration import Calibration, MockEvidences
from skycounts.fluxpdf.mocks.jobs import QuickFits, Study, TableJob, WholeFits, with_max_counts
from skycounts.fluxpdf.mocks.simulate import Truth
from skycounts.fluxpdf.model.sky_model import SkyModel
from skycounts.inference.sampler.evidence import EFFORT, MAX_CALLS

MAX_MOCKS = 10_000_000


def calibrate(
    truths: Mapping[str, Truth],
    models: Mapping[str, SkyModel | JointModel],
    mocks: int,
    likelihood: LikelihoodKind | str | None = None,
    *,
    plain: bool | None = None,
    max_count: int | None = None,
    fitted_to: Mapping[str, Sequence[str]] | None = None,
    effort: float = EFFORT,
    max_calls: int = MAX_CALLS,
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
        `Pixels`, `Histogram`, or the name of one. Default: pixels, unless you give `max_count`.
    plain
        True for the method as published, with a rigid background. Default: that of `likelihood`.
    max_count
        The histogram's last count. Default: from the observed counts, as in a fit, or else from
        a mock of the first truth.
    fitted_to
        For each truth, the models to fit to it. Default: all.
    effort, max_calls
        Of the sampler in each pixel fit. A greater `effort` makes ln Z more precise.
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
    kind = likelihood_kind(likelihood, plain=plain, max_count=max_count)
    if not (truths and models and 1 <= mocks <= MAX_MOCKS):
        raise InputError(f"give a truth, a model, and between 1 and {MAX_MOCKS:,} mocks.")
    joint = {name: JointModel.of(model) for name, model in models.items()}
    require_same_pixels(truths, joint)
    pool, results = workers or Workers(), {}
    if isinstance(kind, Histogram):
        kind = with_max_counts(kind, next(iter(joint.values())), next(iter(truths.values())), seed)
    for index, (name, truth) in enumerate(truths.items()):
        chosen = {model: joint[model] for model in (fitted_to or {}).get(name, joint)}
        study = Study(truth, chosen, kind, mocks, (seed, index), effort, max_calls)
        with about(f"truth '{name}'"):
            chunks = _run(study, pool, f"Mocks of {name}")
        results[name] = MockEvidences.joined(chunks)
    return Calibration(results)


def _run(study: Study, pool: Workers, description: str) -> list[MockEvidences]:
    pixel_job = WholeFits if study.kind.plain else QuickFits
    job = (TableJob if isinstance(study.kind, Histogram) else pixel_job)(study, pool)
    tasks = pieces(study.mocks, job.CHUNK)
    return pool.map(f"truth-{study.seed[1]}", lambda: job, tasks, description)


def require_same_pixels(truths: Mapping[str, Truth], models: Mapping[str, JointModel]) -> None:
    def pixels(model: JointModel) -> dict[str, bytes]:
        return {label: sky.observation.pixels.tobytes() for label, sky in model.bins.items()}

    for name, truth in truths.items():
        if any(pixels(model) != pixels(truth.model) for model in models.values()):
            raise InputError(f"truth '{name}': its bins or pixels differ from the fitted models'.")
