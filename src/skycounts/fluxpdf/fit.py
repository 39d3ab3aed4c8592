"""Fit models of the sky, and compare their evidences."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from skycounts.core.arrays import Floats, frozen
from skycounts.core.display import html_summary
from skycounts.core.errors import InputError, about, unknown
from skycounts.core.parallel.replay import remembered
from skycounts.core.parallel.threads import single_threaded_blas
from skycounts.fluxpdf import summaries
from skycounts.fluxpdf.likelihoods.joint import JointLikelihood, JointModel, in_bin
from skycounts.fluxpdf.likelihoods.kinds import LikelihoodKind, likelihood_kind
from skycounts.fluxpdf.model.sky_model import SkyModel
from skycounts.inference.criteria import jeffreys_strength
from skycounts.inference.optimize import BestFit, maximize
from skycounts.inference.posterior import Posterior
from skycounts.inference.sampler.evidence import EFFORT, MAX_CALLS, Evidence, compute_evidence

_DRAWS = 2000
_GRAININESS_DRAWS = 100


@dataclass(frozen=True, eq=False, repr=False)
class ModelFit:
    """One model's fit: its `likelihood`, its `evidence` with the posterior, and its `best` fit."""

    likelihood: JointLikelihood
    evidence: Evidence
    best: BestFit

    @property
    def model(self) -> JointModel:
        return self.likelihood.model

    @property
    def log_evidence(self) -> float:
        return self.evidence.log_evidence

    @property
    def posterior(self) -> Posterior:
        return self.evidence.posterior

    @property
    def best_point(self) -> Floats:
        return self.best.point

    @cached_property
    def draws(self) -> Floats:
        """Equally weighted points of the posterior."""
        return frozen(self.posterior.draws(_DRAWS))

    def maps(self, label: str | None = None) -> dict[str, Floats]:
        """COUNTS, the best fit's MODEL, the RESIDUAL and, in a pixel fit, LOGLIKE.

        Each has one value for each of the region's pixels. Of several energy bins, name one.
        """
        parts = self.likelihood.parts
        label = next(iter(parts)) if label is None and len(parts) == 1 else label
        if label is None or label not in parts:
            raise unknown("energy bin", str(label), parts)
        return parts[label].maps(self.best_point[self.model.columns(label)])

    def components(self, region: Any = None) -> dict[str, Any]:
        """Medians and intervals of each component's photons and flux, here or in `region`."""
        found: dict[str, Any] = {}
        for label, model, points in self.model.at(self.draws):
            where = None if region is None else model.observation.elsewhere(region)
            draws = summaries.component_draws(model, points, where)
            found |= {in_bin(name, label): values for name, values in draws.items()}
        return summaries.summarize_components(found)

    @cached_property
    def graininess(self) -> dict[str, float]:
        """The posterior median of `summaries.graininess` of each population, over all bins."""
        squares: dict[str, Floats] = {}
        for _, part, points in self.model.at(self.draws[:_GRAININESS_DRAWS]):
            for name, values in summaries.graininess(part, points).items():
                squares[name] = squares.get(name, 0) + values**2
        return {name: math.sqrt(np.median(values)) for name, values in squares.items()}

    @property
    def notes(self) -> list[str]:
        notes = [
            f"the sources of '{name}' are too faint or too few to tell from smooth emission: "
            f"they raise the pixels' scatter by {value:.1f} sigma."
            for name, value in self.graininess.items()
            if value < summaries.DISTINGUISHABLE
        ]
        if not self.evidence.converged:
            notes.append(
                f"the sampler has NOT CONVERGED after {self.evidence.n_calls:,} calls, so its "
                "evidence and posterior are not to be used. Raise sampler.max_calls."
            )
        return notes

    def __repr__(self) -> str:
        return f"ln Z = {self.log_evidence:.2f} ± {self.evidence.error:.2f}"

    def _repr_html_(self) -> str:
        rows = [(name, *values.values()) for name, values in self.posterior.summary().items()]
        header = "Parameter", "2.5%", "16%", "median", "84%", "97.5%"
        return html_summary(repr(self), header, rows, self.notes)

    def to_arviz(self) -> Any:
        """The posterior for ArviZ: one chain, as long as its effective size.

        It is a `DataTree`, or before ArviZ 1 an `InferenceData`.
        """
        try:
            import arviz
        except ImportError:
            raise InputError("this needs ArviZ: install skycounts[arviz].") from None
        draws = self.posterior.draws(max(int(self.posterior.effective_size), 1))
        values = dict(zip(self.posterior.names, draws.T[:, None], strict=True))
        groups = {"posterior": values}
        tree = arviz.from_dict(**groups) if arviz.__version__ < "1" else arviz.from_dict(groups)
        tree.attrs["log_evidence"] = self.log_evidence
        return tree

    def to_dict(self) -> dict[str, Any]:
        return {
            "log_evidence": self.log_evidence,
            "log_evidence_error": self.evidence.error,
            "converged": self.evidence.converged,
            "n_likelihood_calls": self.evidence.n_calls,
            "effective_samples": self.posterior.effective_size,
            "best_fit": self.best.values,
            "max_log_likelihood": self.best.log_likelihood,
            "parameters": self.posterior.summary(),
            "components": self.components(),
            "graininess": self.graininess,
        }


@dataclass(frozen=True, eq=False, repr=False)
class ModelComparison:
    """Fits of several models to one set of counts. Bayes factors are against the first."""

    fits: Mapping[str, ModelFit]

    def __getitem__(self, name: str) -> ModelFit:
        return self.fits[name]

    @property
    def best(self) -> str:
        """The model with the highest evidence."""
        return max(self.fits, key=lambda name: self.fits[name].log_evidence)

    def log_bayes_factor(self, name: str, against: str | None = None) -> tuple[float, float]:
        """ln B and its standard error."""
        fit, other = self.fits[name], self.fits[against or next(iter(self.fits))]
        error = 0.0 if fit is other else math.hypot(fit.evidence.error, other.evidence.error)
        return fit.log_evidence - other.log_evidence, error

    @property
    def notes(self) -> list[str]:
        return [f"In '{name}', {note}" for name, fit in self.fits.items() for note in fit.notes]

    @property
    def verdict(self) -> str:
        """The answer in a sentence."""
        if not all(fit.evidence.converged for fit in self.fits.values()):
            return "No answer: the sampler has not converged."
        best, *others = sorted(self.fits, key=lambda name: -self.fits[name].log_evidence)
        if not others:
            evidence = self.fits[best].evidence
            return f"'{best}' has ln Z = {evidence.log_evidence:.2f} ± {evidence.error:.2f}."
        value, error = self.log_bayes_factor(best, others[0])
        return (
            f"The evidence for '{best}' over '{others[0]}' is {jeffreys_strength(value)}: "
            f"ln B = {value:.2f} ± {error:.2f}."
        )

    def __repr__(self) -> str:
        return self.verdict

    def _repr_html_(self) -> str:
        rows = [(n, fit.log_evidence, *self.log_bayes_factor(n)) for n, fit in self.fits.items()]
        return html_summary(self.verdict, ("Model", "ln Z", "ln B", "error"), rows, self.notes)

    def to_dict(self) -> dict[str, Any]:
        models = {}
        for name, fit in self.fits.items():
            value, error = self.log_bayes_factor(name)
            factor = {"log_bayes_factor": value, "log_bayes_factor_error": error}
            models[name] = {**factor, "strength": jeffreys_strength(value), **fit.to_dict()}
        return {"models": models}


def fit_model(
    likelihood: JointLikelihood,
    *,
    error: float | None = None,
    max_calls: int = MAX_CALLS,
    effort: float = EFFORT,
    seed: int | tuple[int, ...] = 0,
    checkpoints: Path | None = None,
) -> ModelFit:
    """See `compute_evidence`. With `checkpoints`, a folder of this fit's own, it can resume."""
    evidence = compute_evidence(
        remembered(likelihood, checkpoints) if checkpoints else likelihood,
        likelihood.parameters,
        error=error or likelihood.method.default_error,
        max_calls=max_calls,
        effort=effort,
        seed=np.random.default_rng(seed),
    )
    if evidence.log_evidence == -math.inf:
        raise InputError("the counts are impossible for all of its parameters. Add a component.")
    start = evidence.posterior.points[np.argmax(evidence.posterior.log_likelihood)]
    with single_threaded_blas():
        return ModelFit(likelihood, evidence, maximize(likelihood, start=start))


def compare_models(
    models: Mapping[str, SkyModel | JointModel],
    likelihood: LikelihoodKind | str = "histogram",
    *,
    max_count: int | None = None,
    error: float | None = None,
    max_calls: int = MAX_CALLS,
    effort: float = EFFORT,
    seed: int = 0,
    checkpoints: Path | None = None,
) -> ModelComparison:
    """Fit each model to the counts of its observation.

    Parameters
    ----------
    models
        By name. Bayes factors are against the first.
    likelihood
        `Pixels`, `Histogram`, or the name of one: "pixels" or "histogram".
    max_count
        Short for `Histogram(max_count=...)`.
    error
        Wanted in each ln Z. Default: 0.01 for histograms, 0.025 for pixels.
    max_calls, effort, seed
        As in `inference.compute_evidence`.
    checkpoints
        A folder from which a killed call resumes.

    Examples
    --------
    >>> from skycounts import fluxpdf, inference
    >>> sky = fluxpdf.Observation([3, 1, 2, 4, 2, 0, 40, 2, 1, 3], psf=None)
    >>> flat = {"flat": fluxpdf.Template(None, inference.Uniform(0, 10))}
    >>> sources = fluxpdf.Population(total_counts=50, breaks=[40], slopes=[5, 0])
    >>> models = {
    ...     "smooth": fluxpdf.SkyModel(sky, flat),
    ...     "sources": fluxpdf.SkyModel(sky, flat | {"sources": sources}),
    ... }
    >>> fluxpdf.compare_models(models, "pixels").best
    'sources'
    """
    kind, likelihoods, fits = likelihood_kind(likelihood, max_count=max_count), {}, {}
    for name, model in models.items():
        with about(f"model '{name}'"):
            likelihoods[name] = JointLikelihood(model, kind)
    data = {
        tuple(part.observation.counts.tobytes() for part in joint.model.bins.values())
        for joint in likelihoods.values()
    }
    if len(data) != 1:
        raise InputError("give at least one model, and the same counts and region to all.")
    for index, (name, joint) in enumerate(likelihoods.items()):
        with about(f"model '{name}'"):
            fits[name] = fit_model(
                joint,
                error=error,
                max_calls=max_calls,
                effort=effort,
                seed=(seed, index),
                checkpoints=checkpoints and checkpoints / f"model-{index}",
            )
    return ModelComparison(fits)
