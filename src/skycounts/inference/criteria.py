"""Information criteria, and words for the strength of evidence."""

import math
from bisect import bisect_right


def bic(log_likelihood: float, n_free: int, n_data: int) -> float:
    """The Bayesian information criterion, k ln n - 2 ln L. Smaller is better."""
    return n_free * math.log(n_data) - 2 * log_likelihood


def aic(log_likelihood: float, n_free: int) -> float:
    """The Akaike information criterion, 2 k - 2 ln L. Smaller is better."""
    return 2 * n_free - 2 * log_likelihood


def criterion_strength(difference: float) -> str:
    """The strength of evidence for a difference in BIC or AIC, of either sign."""
    if math.isnan(difference):
        return "undecided"
    return ("weak", "positive", "strong", "very strong")[bisect_right((2, 6, 10), abs(difference))]


def jeffreys_strength(log_bayes_factor: float) -> str:
    """Jeffreys' scale, in half decades of the Bayes factor, for a natural log of either sign."""
    if math.isnan(log_bayes_factor):
        return "undecided"
    words = "barely worth mentioning", "substantial", "strong", "very strong", "decisive"
    return words[bisect_right((0.5, 1, 1.5, 2), abs(log_bayes_factor) / math.log(10))]
