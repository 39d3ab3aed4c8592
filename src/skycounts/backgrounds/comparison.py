"""Compare background models on one target."""

import json
from collections.abc import Mapping
from dataclasses import asdict, astuple, dataclass, fields
from itertools import combinations
from typing import Any, Self

import numpy as np
from astropy import units as u

from skycounts.backgrounds.models.empirical import E1, E2, BackgroundModel, Score
from skycounts.backgrounds.models.recommended import Recommended
from skycounts.backgrounds.sampling import ApertureSamples
from skycounts.core.arrays import Floats, Ints
from skycounts.core.display import html_summary
from skycounts.core.parallel.replay import Arrays
from skycounts.inference import criteria
from skycounts.sky.energy import EnergyBins
from skycounts.sky.sphere import Cone

_FEW_APERTURES = 30


@dataclass(frozen=True)
class PairComparison:
    """Differences are first minus second, so a negative `delta_bic` favours the first."""

    first: str
    second: str
    delta_log_likelihood: float
    delta_bic: float
    delta_aic: float
    preferred_by_bic: str | None
    preferred_by_aic: str | None
    bic_strength: str
    aic_strength: str


@dataclass(frozen=True, eq=False)
class BackgroundComparison:
    """The scores of several models for one target, with a summary of its samples."""

    field: Cone
    aperture_radius: float
    bins: EnergyBins
    observed: Ints
    mean: Floats
    covariance: Floats
    histograms: Ints
    total_histogram: Ints
    n_samples: int
    kept_fraction: float
    independent_apertures: float
    scores: Mapping[str, Score]

    def bic(self, model: str) -> float:
        """With n the number of energy bins."""
        score = self.scores[model]
        return criteria.bic(score.log_likelihood, score.n_free, len(self.bins))

    def aic(self, model: str) -> float:
        return criteria.aic(self.scores[model].log_likelihood, self.scores[model].n_free)

    def pair(self, first: str, second: str) -> PairComparison:
        def preferred(difference: float) -> str | None:
            return first if difference < 0 else second if difference > 0 else None

        bic, aic = self.bic(first) - self.bic(second), self.aic(first) - self.aic(second)
        return PairComparison(
            first,
            second,
            self.scores[first].log_likelihood - self.scores[second].log_likelihood,
            bic,
            aic,
            preferred(bic),
            preferred(aic),
            criteria.criterion_strength(bic),
            criteria.criterion_strength(aic),
        )

    @property
    def pairs(self) -> list[PairComparison]:
        return [self.pair(*names) for names in combinations(self.scores, 2)]

    @property
    def winner(self) -> str | None:
        """The model with the lowest BIC, unless all rule the counts out."""
        best = min(self.scores, key=self.bic)
        return best if np.isfinite(self.bic(best)) else None

    @property
    def largest_delta_bic(self) -> float:
        """Between any two models; infinite if one rules the counts out."""
        values = [self.bic(model) for model in self.scores]
        return max(values) - min(values) if self.winner else np.inf

    @property
    def converged(self) -> bool:
        return all(score.details.get("converged", True) for score in self.scores.values())

    @property
    def notes(self) -> list[str]:
        notes = [note for score in self.scores.values() for note in score.notes]
        if self.independent_apertures < _FEW_APERTURES:
            notes.append(
                f"The samples cover only about {self.independent_apertures:.0f} independent "
                "apertures, so the tails of the empirical models are poorly known."
            )
        return notes

    @property
    def verdict(self) -> str:
        """The answer in a sentence."""
        best, *others = sorted(self.scores, key=self.bic)
        if np.isinf(self.bic(best)):
            return "No model allows the observed counts."
        if not others:
            return f"{best} gives ln L = {self.scores[best].log_likelihood:.2f}."
        pair = self.pair(others[0], best)
        if np.isinf(pair.delta_bic):
            return f"Only {best} allows the observed counts."
        return (
            f"{best} describes the counts best, with {pair.bic_strength} evidence over "
            f"{others[0]} (BIC lower by {pair.delta_bic:.1f})."
        )

    def __str__(self) -> str:
        return self.verdict

    def _repr_html_(self) -> str:
        rows = [(n, s.log_likelihood, self.bic(n), self.aic(n)) for n, s in self.scores.items()]
        return html_summary(self.verdict, ("Model", "ln L", "BIC", "AIC"), rows, self.notes)

    def to_dict(self) -> dict[str, Any]:
        models = {
            name: {
                "log_likelihood": score.log_likelihood,
                "n_free": score.n_free,
                "bic": self.bic(name),
                "aic": self.aic(name),
                **score.details,
            }
            for name, score in self.scores.items()
        }
        return {
            "ra_deg": self.field.ra,
            "dec_deg": self.field.dec,
            "verdict": self.verdict,
            "notes": self.notes,
            "observed": self.observed,
            "mean": self.mean,
            "variance": np.diag(self.covariance),
            "variance_of_total": self.covariance.sum(),
            "n_samples": self.n_samples,
            "kept_fraction": self.kept_fraction,
            "independent_apertures": self.independent_apertures,
            "models": models,
            "pairs": [asdict(pair) for pair in self.pairs],
        }

    def to_arrays(self) -> Arrays:
        """All but the scores' marginals and predictions, for `from_arrays`."""
        scores = {
            name: (score.log_likelihood, score.n_free, score.notes, score.details)
            for name, score in self.scores.items()
        }
        text = json.dumps(scores, default=lambda value: value.tolist())
        own = {"field": astuple(self.field), "bins": self.bins.edges, "scores": text.encode()}
        return {key: np.asarray(value) for key, value in (vars(self) | own).items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        values: dict[str, Any] = {each.name: arrays[each.name][()] for each in fields(cls)}
        scores = {
            name: Score(log_likelihood, n_free, tuple(notes), details)
            for name, (log_likelihood, n_free, notes, details) in json.loads(
                values["scores"]
            ).items()
        }
        field, bins = Cone(*values["field"].tolist()), EnergyBins(values["bins"] * u.MeV)
        values.update(field=field, bins=bins, scores=scores)
        return cls(**values)


def compare_backgrounds(
    samples: ApertureSamples, models: Mapping[str, BackgroundModel] | None = None
) -> BackgroundComparison:
    """Score the target's counts with each model (default: E1, E2 and recommended)."""
    chosen = models or {"E1": E1(), "E2": E2(), "recommended": Recommended()}
    return BackgroundComparison(
        samples.field,
        samples.sampling.aperture_radius,
        samples.bins,
        samples.observed,
        samples.mean,
        samples.covariance,
        samples.histograms,
        samples.total_histogram,
        len(samples.counts),
        samples.kept_fraction,
        samples.independent_apertures,
        {name: model.score(samples) for name, model in chosen.items()},
    )
