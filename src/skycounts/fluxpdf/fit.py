"""Fit models of the sky, and compare their evidences."""

import math
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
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
from skycounts.fluxpdf.bends.fit import fit_bent
from skycounts.fluxpdf.bends.results import SKIES, Bends, FittedSky
from skycounts.fluxpdf.checks.robustness import check_comparison
from skycounts.fluxpdf.likelihoods.joint import JointLikelihood, JointModel, in_bin
from skycounts.fluxpdf.likelihoods.kinds import LikelihoodKind, likelihood_kind
from skycounts.fluxpdf.likelihoods.plausibility import require_plausible_templates
from skycounts.fluxpdf.model.sky_model import SkyModel
from skycounts.inference.criteria import jeffreys_strength
from skycounts.inference.optimize import BestFit, maximize
from skycounts.inference.parameters import Parameters
from skycounts.inference.posterior import Posterior
from skycounts.inference.sampler.evidence import (
    EFFORT,
    MAX_CALLS,
    Evidence,
    compute_evidence,
)
from skycounts.inference.sampler.pool import LogLikelihood

_DRAWS = 2000
_GRAININESS_DRAWS = 100


@dataclass(frozen=True, eq=False, repr=False)
class ModelFit:
    """One model's fit: its `likelihood`, its `evidence` with the posterior, and its `best` fit.

    Unless the fit is plain, `bends` tells how it corrected the smooth emission.
    If the sampler has not converged, `log_evidence` is NaN, and whatever needs the posterior
    raises an error that names the remedy.
    """

    likelihood: JointLikelihood
    evidence: Evidence
    best: BestFit
    bends: Bends | None = None

    @property
    def model(self) -> JointModel:
        return self.likelihood.model

    @property
    def log_evidence(self) -> float:
        return self.evidence.log_evidence if self.evidence.converged else math.nan

    @property
    def posterior(self) -> Posterior:
        if not self.evidence.converged:
            raise InputError(self.notes[0])
        return self.evidence.posterior

    @property
    def best_point(self) -> Floats:
        return self.best.point

    @cached_property
    def draws(self) -> Floats:
        """Equally weighted points of the posterior."""
        return frozen(self.posterior.draws(_DRAWS))

    @property
    def best_sky(self) -> FittedSky:
        """The best point, with its correction of the smooth emission and its scatter."""
        return self.bends.best if self.bends else FittedSky(self.best_point, {}, 0.0)

    @property
    def skies(self) -> Sequence[FittedSky]:
        """The same for 100 points of the posterior."""
        points = self.draws[:SKIES]
        return self.bends.draws if self.bends else [FittedSky(point, {}, 0.0) for point in points]

    def maps(self, label: str | None = None) -> dict[str, Floats]:
        """COUNTS, the best fit's MODEL, the RESIDUAL and, in a pixel fit, LOGLIKE.

        Unless the fit is plain, MODEL includes the CORRECTION, which is given too.
        Each has one value for each of the region's pixels. Of several energy bins, name one.
        """
        parts = self.likelihood.parts
        label = next(iter(parts)) if label is None and len(parts) == 1 else label
        if label is None or label not in parts:
            raise unknown("energy bin", str(label), parts)
        point = self.best_point[self.model.columns(label)]
        if not self.bends:
            return parts[label].maps(point)
        counts, mean = (
            parts[label].model.observation.counts * 1.0,
            self.best_sky.mean_maps(self.model)[label],
        )
        maps = {"COUNTS": counts, "MODEL": mean, "RESIDUAL": counts - mean}
        maps["CORRECTION"] = self.best_sky.correction[label]
        return maps | ({"LOGLIKE": self.bends.log_p[label]} if self.bends.log_p else {})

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
        if not self.evidence.converged:
            return [
                f"the sampler has NOT CONVERGED after {self.evidence.n_calls:,} calls, so there is "
                f"no evidence and no posterior. {self.evidence.remedy}"
            ]
        return [
            f"the sources of '{name}' are too faint or too few to tell from smooth emission: "
            f"they raise the pixels' scatter by {value:.1f} sigma."
            for name, value in self.graininess.items()
            if value < summaries.DISTINGUISHABLE
        ]

    def __repr__(self) -> str:
        if not self.evidence.converged:
            return "Not converged"
        return f"ln Z = {self.log_evidence:.2f} ± {self.evidence.error:.2f}"

    def _repr_html_(self) -> str:
        summary = self.posterior.summary() if self.evidence.converged else {}
        rows = [(name, *values.values()) for name, values in summary.items()]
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
        evidence = self.evidence
        run = {"converged": evidence.converged, "n_likelihood_calls": evidence.n_calls}
        if not evidence.converged:
            return {
                "log_evidence": None,
                "log_evidence_error": None,
                **run,
                "remedy": evidence.remedy,
            }
        return {
            "log_evidence": self.log_evidence,
            "log_evidence_error": evidence.error,
            **run,
            "effective_samples": self.posterior.effective_size,
            "best_fit": self.best.values,
            "max_log_likelihood": self.best.log_likelihood,
            "parameters": self.posterior.summary(),
            "components": self.components(),
            "graininess": self.graininess,
            "bends": self.bends and self.bends.to_dict(),
        }


@dataclass(frozen=True, eq=False, repr=False)
class ModelComparison:
    """Fits of several models to one set of counts. Bayes factors are against the first."""

    fits: Mapping[str, ModelFit]

    def __getitem__(self, name: str) -> ModelFit:
        return self.fits[name]

    @property
    def converged(self) -> bool:
        """Whether the sampler has converged for every model."""
        return all(fit.evidence.converged for fit in self.fits.values())

    @property
    def best(self) -> str:
        """The model with the highest evidence. All must have converged."""
        if not self.converged:
            raise InputError(" ".join(["no model is known to be the best.", *self.notes]))
        return max(self.fits, key=lambda name: self.fits[name].log_evidence)

    def log_bayes_factor(self, name: str, against: str | None = None) -> tuple[float, float]:
        """ln B and its standard error. Both are NaN unless both fits have converged."""
        fit, other = self.fits[name], self.fits[against or next(iter(self.fits))]
        if not (fit.evidence.converged and other.evidence.converged):
            return math.nan, math.nan
        error = 0.0 if fit is other else math.hypot(fit.evidence.error, other.evidence.error)
        return fit.log_evidence - other.log_evidence, error

    @property
    def notes(self) -> list[str]:
        return [f"In '{name}', {note}" for name, fit in self.fits.items() for note in fit.notes]

    @cached_property
    def verdict(self) -> str:
        """The answer in a sentence, with its own tests: see `check_comparison`."""
        return check_comparison(self).verdict

    def __repr__(self) -> str:
        return self.verdict

    def _repr_html_(self) -> str:
        rows = [(n, fit.log_evidence, *self.log_bayes_factor(n)) for n, fit in self.fits.items()]
        return html_summary(self.verdict, ("Model", "ln Z", "ln B", "error"), rows, self.notes)

    def to_dict(self) -> dict[str, Any]:
        models = {}
        for name, fit in self.fits.items():
            value, error = self.log_bayes_factor(name)
            factor = {
                "log_bayes_factor": value,
                "log_bayes_factor_error": error,
                "strength": jeffreys_strength(value),
            }
            models[name] = (dict.fromkeys(factor) if math.isnan(value) else factor) | fit.to_dict()
        return {"models": models}


def _fit_plain(likelihood: JointLikelihood, evidence: Evidence) -> ModelFit:
    start = evidence.posterior.points[np.argmax(evidence.posterior.log_likelihood)]
    with single_threaded_blas():
        return ModelFit(likelihood, evidence, maximize(likelihood, start=start))


def compare_models(
    models: Mapping[str, SkyModel | JointModel],
    likelihood: LikelihoodKind | str | None = None,
    *,
    plain: bool | None = None,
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
        `Pixels`, `Histogram`, or the name of one: "pixels" or "histogram". Default: pixels,
        unless you give `max_count`.
    plain
        True for the method as published. By default the smooth templates may bend, and the result
        allows for pixels that share sources.
    max_count
        Short for `Histogram(max_count=...)`.
    error
        Wanted in each ln Z. Default: 0.01 for histograms, 0.025 for pixels.
    max_calls, effort, seed
        As in `inference.compute_evidence`.
    checkpoints
        A folder from which a killed call resumes. Work on other data or models is never reused.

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
    >>> fluxpdf.compare_models(models).best
    'sources'
    """
    kind, likelihoods = likelihood_kind(likelihood, plain=plain, max_count=max_count), {}
    for name, model in models.items():
        with about(f"model '{name}'"):
            for label, bin_model in JointModel.of(model).bins.items():
                with about(f"energy bin '{label}'") if label else nullcontext():
                    require_plausible_templates(bin_model)
            likelihoods[name] = JointLikelihood(model, kind)
    data = {
        tuple(part.observation.counts.tobytes() for part in joint.model.bins.values())
        for joint in likelihoods.values()
    }
    if len(data) != 1:
        raise InputError("give at least one model, and the same counts and region to all.")

    def sample(name: str, function: LogLikelihood, parameters: Parameters) -> Evidence:
        with about(f"model '{name}'"):
            evidence = compute_evidence(
                remembered(function, Path(checkpoints)) if checkpoints else function,
                parameters,
                error=error or kind.default_error,
                max_calls=max_calls,
                effort=effort,
                seed=np.random.default_rng((seed, list(models).index(name))),
                coordinates=likelihoods[name].model.coordinates(parameters),
            )
            if evidence.log_evidence == -math.inf:
                raise InputError(
                    "the counts are impossible for all of its parameters. Add a component."
                )
        return evidence

    if kind.plain:
        fits = {n: _fit_plain(f, sample(n, f, f.parameters)) for n, f in likelihoods.items()}
    else:
        bent = fit_bent(likelihoods, sample, np.random.default_rng(seed))
        fits = {name: ModelFit(likelihoods[name], *bent[name]) for name in bent}
    return ModelComparison(fits)
