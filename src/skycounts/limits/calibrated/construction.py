"""One mass: a Neyman construction for the score, with J-factors drawn from their uncertainty.

In the mocks, a J-factor falls below its central value as its lower error says, and never rises
above it. Rises would tighten a stacked limit, by banking on some dwarf being far brighter than
measured.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from skycounts.core.arrays import Floats
from skycounts.core.errors import InputError
from skycounts.limits.calibrated.score import STEP, Summary, add_scores, add_scores_with_signal

_PROCESS = 2**18  # photons in the Poisson process that all mocks of one dwarf read from
_WIDER = math.log(20)


@dataclass(frozen=True, eq=False)
class Construction:
    """Rows are skies: the observed ones first, then the mocks without a signal."""

    limits: Floats  # before the power constraint; 0 where even no signal is excluded
    discovery: Floats  # a statistic that grows with the signal
    shares: Floats  # of the sensitivity, for each dwarf
    pulls: Floats  # of each dwarf's first observed sum, in standard deviations


def construct(
    summaries: Sequence[Summary],
    sums: Sequence[Floats],
    n_observed: int,
    n_tests: int,
    confidence: float,
    rng: np.random.Generator,
) -> Construction:
    """`sums[dwarf]` holds its weighted counts on each sky.

    The first `n_tests` mocks give the expected limits, and the last ones get a signal added.
    """
    information = np.array([dwarf.gain**2 / (dwarf.background + 1) for dwarf in summaries])
    # Centred on about the limit of the dwarf that is the most sensitive if its J-factor is low.
    center = np.min(-0.5 * np.log(information) + [dwarf.log_errors[0] for dwarf in summaries])
    low = -0.5 * math.log(information.sum()) - 2
    for high in center + 3 + _WIDER * np.arange(8):
        strengths = np.exp(np.arange(low, high, STEP))
        found = _scan(summaries, sums, strengths, n_observed, n_tests, confidence, rng)
        if (
            np.isfinite(found.limits[:n_observed]).all()
            and np.isfinite(found.limits).mean() > 0.995
        ):
            return found
    raise InputError("the counts are so far above the background that no limit was found.")


def _scan(
    summaries: Sequence[Summary],
    sums: Sequence[Floats],
    strengths: Floats,
    n_observed: int,
    n_tests: int,
    confidence: float,
    rng: np.random.Generator,
) -> Construction:
    plain, with_signal = (
        np.zeros((len(strengths), n_observed + n_tests)),
        np.zeros((len(strengths), n_tests)),
    )
    tables = []
    for summary, values in zip(summaries, sums, strict=True):
        highest = 1.5 * max(
            values.max(), summary.background + 10 * math.sqrt(summary.background) + 10
        )
        table, shares = summary.score_table(strengths, highest), values / highest
        tables.append((table, shares))
        add_scores(plain, table, shares)
        brightness = np.exp(np.minimum(rng.standard_normal(n_tests), 0) * summary.log_errors[0])
        needed = 2 * highest * summary.signal.sum() / summary.gain + 100  # to fill the table
        length = int(
            min(_PROCESS, 4 * n_tests + n_tests * strengths[-1] * summary.signal.sum())
            + min(needed, 1e7)
        )
        bins = np.repeat(
            summary.weights / highest,
            rng.multinomial(length, summary.signal / summary.signal.sum()),
        )
        add_scores_with_signal(
            with_signal,
            table,
            shares[-n_tests:],
            strengths * summary.signal.sum(),
            brightness,
            np.cumsum(rng.standard_exponential(length)),
            np.cumsum(rng.permutation(bins)),
            rng.integers(max(length - int(needed), 1), size=n_tests),
        )
    with_signal.sort(axis=1)
    pulls = np.array([_probit(mocks, row) for mocks, row in zip(with_signal, plain, strict=True)])
    limits = _last_allowed(strengths, pulls - ndtri(1 - confidence))

    # Looking for a signal, the score is taken at half of the median limit.
    node = int(np.searchsorted(strengths[:-1], np.median(limits[n_observed:]) / 2))
    by_dwarf = np.zeros((len(tables), 1, len(sums[0])))
    for scores, (table, shares) in zip(by_dwarf, tables, strict=True):
        add_scores(scores, table[node : node + 1], shares)
    variances = by_dwarf[:, 0, n_observed:].var(axis=1)
    excesses = [
        (row[0] - row[n_observed:].mean()) / max(row[n_observed:].std(), 1e-9) for row in sums
    ]
    return Construction(
        limits,
        by_dwarf.sum(axis=0)[0],
        variances / max(variances.sum(), 1e-300),
        np.array(excesses),
    )


def _probit(mocks: Floats, scores: Floats) -> Floats:
    """The chance of a mock as low as each score, in standard deviations. Goes on past the mocks."""
    below = np.searchsorted(mocks, scores + 1e-12 * abs(scores), "right")
    beyond = (scores - np.clip(scores, mocks[0], mocks[-1])) / (mocks.std() + 1e-12)
    return np.asarray(ndtri(np.clip(below, 0.5, len(mocks) - 0.5) / len(mocks)) + beyond)


def _last_allowed(strengths: Floats, margins: Floats) -> Floats:
    """Where each column of `margins` turns negative for good. It is linear in the root between."""
    allowed, roots = margins > 0, np.sqrt(strengths)
    last = len(strengths) - 1 - np.argmax(allowed[::-1], axis=0)
    below, skies = np.minimum(last, len(strengths) - 2), np.arange(margins.shape[1])
    here, there = margins[below, skies], margins[below + 1, skies]
    share = np.clip(here / np.maximum(here - there, 1e-12), 0, 1)
    limits = (roots[below] + share * np.diff(roots)[below]) ** 2
    return np.where(allowed.any(axis=0), np.where(allowed[-1], np.inf, limits), 0)
