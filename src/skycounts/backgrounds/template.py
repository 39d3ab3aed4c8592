"""The Fermi template model as a model of the background in an aperture."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, xlogy

from skycounts.backgrounds.models import Score
from skycounts.backgrounds.sampling import FieldSamples
from skycounts.core.arrays import Floats, Ints
from skycounts.core.errors import InputError
from skycounts.inference import criteria
from skycounts.templatefit.result import TemplateFit


def poisson_log_probability(counts: Ints, expected: Floats) -> Floats:
    return np.asarray(xlogy(counts, expected) - expected - gammaln(counts + 1))


@dataclass(frozen=True, eq=False)
class FT:
    """Poisson counts about what `fit` expects in the exact aperture (Eq. 6 of the paper).

    As in the paper, `n_free` counts the parameters of the final fit without the diffuse ones.
    The details hold the criteria with them too.
    """

    fit: TemplateFit

    def score(self, samples: FieldSamples) -> Score:
        fit, edges = self.fit, self.fit.field.bins.edges
        if edges.shape != samples.bins.edges.shape or not np.allclose(edges, samples.bins.edges):
            raise InputError("FT was fitted in other energy bins than those of the samples.")
        [expected] = fit.expected_counts(samples.field.center, samples.sampling.aperture_radius)
        log_likelihood = float(poisson_log_probability(samples.observed, expected).sum())
        all_free = fit.n_free(diffuse=True)
        details = {
            "expected": expected,
            "converged": fit.converged,
            "n_free_with_diffuse": all_free,
            "bic_with_diffuse": criteria.bic(log_likelihood, all_free, len(expected)),
            "aic_with_diffuse": criteria.aic(log_likelihood, all_free),
            "free_sources": [name for name in fit.free if not fit[name].source.is_diffuse],
            "n_new_sources": len(fit.new_sources),
            "masked_pixel_share": fit.field.masked_share,
        }
        counts = np.arange(max(samples.histograms.shape[1], samples.observed.max() + 1))
        marginals = np.exp(poisson_log_probability(counts, expected[:, None]))
        return Score(log_likelihood, fit.n_free(), tuple(fit.notes), details, marginals)
