"""The sources' spectrum, from the pairs between each energy and all the others."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from skycounts.core.arrays import Floats
from skycounts.fluxpdf.pairs.solve import Solution

_PLAIN = 4.0  # sigma: sources that are seen this well have a spectrum that can be trusted
# In sigma, between the measured and the assumed share of one label:
REFUTED, SETTLED = 2.5, 0.5
_MOST_CUT = 0.1  # the least share that one pass leaves of an assumed one


class MeasuredSpectrum(NamedTuple):
    shares: Floats
    errors: Floats
    plain: bool
    error: float  # of the sum of S^2, if it rests on these shares


def measured_spectrum(
    solution: Solution, index: int, shares: Mapping[str, float]
) -> MeasuredSpectrum:
    """Pairs with one photon under a label sum (S under that label) x (S as the filter sees it)."""
    value, assumed = solution.values[index] or np.nan, np.array(list(shares.values()))
    parts = assumed * solution.by_label[:, index]
    deviations = assumed[:, None] * solution.deviations_by_label[:, index]
    whole, whole_deviations = parts.sum() or np.nan, deviations.sum(axis=0)
    measured, gain = parts / whole, whole / value
    errors = np.linalg.norm(deviations - measured[:, None] * whole_deviations, axis=1) / abs(whole)
    changes = 2 * gain * whole_deviations - gain**2 * solution.deviations[index]
    error = max(gain**2 * np.sqrt(solution.covariance[index, index]), np.linalg.norm(changes))
    plain = bool(value > _PLAIN * solution.null_errors[index] and whole > 0)
    return MeasuredSpectrum(measured, errors, plain, float(error))


def better_shares(
    solution: Solution, shares: Mapping[str, float], sigmas: float
) -> dict[str, float] | None:
    """Those of the population that is seen best, if any is `sigmas` from the assumed one.

    The spectrum sets the width of a source's image, so a wrong one makes points look like clouds.
    """
    index = int(np.argmax(solution.values / solution.null_errors))
    found, assumed = measured_spectrum(solution, index, shares), np.array(list(shares.values()))
    matters = np.abs(found.shares - assumed) > np.maximum(sigmas * found.errors, 0.01)
    if not (found.plain and matters.any()):
        return None
    better = np.maximum(found.shares, _MOST_CUT * assumed)
    return dict(zip(shares, (better / better.sum()).tolist(), strict=True))
