"""Simulate under each hypothesis, and compute the evidences of every mock sky."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from skycounts.core.arrays import Floats, Ints
from skycounts.core.errors import InputError, about
from skycounts.core.parallel.jobs import Workers
from skycounts.core.parallel.replay import Arrays
from skycounts.core.parallel.threads import pieces, single_threaded_blas
from skycounts.fluxpdf.fit import in_bin
from skycounts.fluxpdf.likelihoods.histogram import count_histogram, default_max_count
from skycounts.fluxpdf.likelihoods.joint import JointLikelihood, JointModel, Kind
from skycounts.fluxpdf.mocks.calibration import Calibration, MockEvidences
from skycounts.fluxpdf.mocks.evidence_table import EvidenceTable
from skycounts.fluxpdf.mocks.simulate import Truth
from skycounts.fluxpdf.model.sky_model import SkyModel
from skycounts.inference.sampler.evidence import compute_evidence

MAX_MOCKS = 10_000_000
_CHUNK = {"histogram": 250, "pixels": 1}
_PILOTS = 1000
_PIXEL_ERROR = 0.1

Task = tuple[int, int]  # the chunk's number and size


def calibrate(
    truths: Mapping[str, Truth],
    models: Mapping[str, SkyModel | JointModel],
    mocks: int,
    likelihood: Kind = "histogram",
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
    max_count
        Default: from the observed counts, as in a fit, or else from a mock of the first truth.
    fitted_to
        For each truth, the models to fit to it. Default: all.
    effort, max_calls
        Of the sampler in each pixel fit.
    workers
        From `skycounts.workers`, for a cluster or to resume. Default: all local cores.
    """
    if not (truths and models and 1 <= mocks <= MAX_MOCKS):
        raise InputError(f"give a truth, a model, and between 1 and {MAX_MOCKS:,} mocks.")
    joint = {name: JointModel.of(model) for name, model in models.items()}
    for name, truth in truths.items():
        with about(f"truth '{name}'"):
            _require_same_pixels(truth.model, list(joint.values()))
    limits = _max_counts(next(iter(joint.values())), next(iter(truths.values())), max_count, seed)
    tasks = [(i, at.stop - at.start) for i, at in enumerate(pieces(mocks, _CHUNK[likelihood]))]
    results = {}
    for index, (name, truth) in enumerate(truths.items()):
        chosen = {model: joint[model] for model in (fitted_to or {}).get(name, joint)}
        job = (
            partial(_HistogramJob, truth, chosen, (seed, index), limits, mocks)
            if likelihood == "histogram"
            else partial(_PixelJob, truth, chosen, (seed, index), effort, max_calls)
        )
        with about(f"truth '{name}'"):
            chunks = (workers or Workers()).map(f"truth-{index}", job, tasks, f"Mocks of {name}")
        arrays = {key: np.concatenate([chunk[key] for chunk in chunks]) for key in chunks[0]}
        compared = _compared(truth, chosen) if likelihood == "pixels" else []
        results[name] = MockEvidences(
            dict(zip(chosen, arrays["log_evidence"].T, strict=True)),
            np.asarray(arrays["converged"].all(axis=1)),
            {
                (m, in_bin(c, label)): arrays["rank"][:, i]
                for i, (m, label, c) in enumerate(compared)
            },
        )
    return Calibration(results)


def _require_same_pixels(truth: JointModel, models: list[JointModel]) -> None:
    for model in models:
        same = truth.bins.keys() == model.bins.keys() and all(
            np.array_equal(part.observation.pixels, truth.bins[label].observation.pixels)
            for label, part in model.bins.items()
        )
        if not same:
            raise InputError("its energy bins or pixels differ from those of the fitted models.")


def _max_counts(model: JointModel, null: Truth, given: int | None, seed: int) -> dict[str, int]:
    def default(label: str) -> int:
        seen = model.bins[label].observation
        return default_max_count(seen.counts if seen.has_counts else null.simulate(1, seed)[label])

    return {label: given or default(label) for label in model.bins}


def _histograms(
    truth: Truth, max_counts: Mapping[str, int], size: int, seed: tuple[int, ...]
) -> Floats:
    def of(bins: Mapping[str, Ints]) -> Floats:
        return np.hstack([count_histogram(bins[label], k) for label, k in max_counts.items()])

    return np.vstack([of(truth.draw(*batch).bins) for batch in truth.batches(size, seed)])


def mock_histogram(
    truth: Truth, max_counts: Mapping[str, int], seed: tuple[int, int], number: int, mocks: int
) -> Floats:
    """Mock `number` of `mocks` again. `seed` is the calibration's seed and the truth's number."""
    chunk, row = divmod(number, _CHUNK["histogram"])
    part = pieces(mocks, _CHUNK["histogram"])[chunk]
    return np.asarray(
        _histograms(truth, max_counts, part.stop - part.start, (*seed, 2, chunk))[row]
    )


class _HistogramJob:
    def __init__(
        self,
        truth: Truth,
        models: Mapping[str, JointModel],
        seed: tuple[int, int],
        max_counts: Mapping[str, int],
        mocks: int,
    ) -> None:
        self.truth, self.seed, self.max_counts = truth, seed, max_counts
        pilots = _histograms(truth, max_counts, min(max(mocks, 32), _PILOTS), (*seed, 0))
        rng = np.random.default_rng((*seed, 1))
        with single_threaded_blas():
            self.tables = [
                EvidenceTable(m, max_counts, pilots, mocks, rng) for m in models.values()
            ]

    def __call__(self, task: Task) -> Arrays:
        number, size = task
        histograms = _histograms(self.truth, self.max_counts, size, (*self.seed, 2, number))
        rng = np.random.default_rng((*self.seed, 3, number))
        logs, converged = zip(*(t.log_evidences(histograms, rng) for t in self.tables), strict=True)
        return {"log_evidence": np.transpose(logs), "converged": np.transpose(converged)}


def _compared(truth: Truth, models: Mapping[str, JointModel]) -> list[tuple[str, str, str]]:
    """The model, bin and name of each free component that the truth has too."""
    return [
        (name, label, component)
        for name, model in models.items()
        for label, part in model.bins.items()
        for component in part.free_components
        if component in truth.model.bins[label].components
    ]


@dataclass(frozen=True)
class _PixelJob:
    """A whole fit for each mock. It also finds where the true photons lie in each posterior."""

    truth: Truth
    models: Mapping[str, JointModel]
    seed: tuple[int, int]
    effort: float
    max_calls: int

    def __call__(self, task: Task) -> Arrays:
        rng = np.random.default_rng((*self.seed, 2, task[0]))
        counts = {label: maps[0] for label, maps in self.truth.draw(1, rng).bins.items()}
        evidences = {}
        for name, model in self.models.items():
            likelihood = JointLikelihood(model.with_counts(counts), "pixels")
            evidences[name] = compute_evidence(
                likelihood,
                model.parameters,
                error=_PIXEL_ERROR,
                effort=self.effort,
                max_calls=self.max_calls,
                seed=rng,
            )
        ranks = []
        for name, label, component in _compared(self.truth, self.models):
            posterior = evidences[name].posterior
            fitted = _photons(self.models[name], posterior.points, label, component)
            true = _photons(self.truth.model, self.truth.point, label, component)
            ranks.append(np.average(fitted < true, weights=posterior.weights))
        return {
            "log_evidence": np.array([[each.log_evidence for each in evidences.values()]]),
            "converged": np.array([[each.converged for each in evidences.values()]]),
            "rank": np.array([ranks]),
        }


def _photons(model: JointModel, points: Floats, label: str, name: str) -> Floats:
    part = model.bins[label]
    scale = part.scales(points[..., model.columns(label)])[name]
    return np.asarray(scale * part.counts_map(name, part.observation).sum())
