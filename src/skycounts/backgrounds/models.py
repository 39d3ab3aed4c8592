"""Background models: each scores the counts in a target's aperture."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from skycounts.backgrounds.sampling import FieldSamples
from skycounts.core.arrays import Floats
from skycounts.core.errors import InputError


@dataclass(frozen=True)
class Score:
    """How well one model describes the observed counts."""

    log_likelihood: float  # -inf if the model rules the counts out
    n_free: int = 0
    notes: tuple[str, ...] = ()  # what a reader must know about this number
    details: Mapping[str, Any] = field(default_factory=dict)  # stored in result.json
    marginals: Floats | None = None  # for plots: the chance of 0, 1, ... counts in each bin


class BackgroundModel(Protocol):
    def score(self, samples: FieldSamples) -> Score:
        """Build the model from `samples`, and score `samples.observed` with it."""


def _count_axis(samples: FieldSamples) -> int:
    return max(samples.histograms.shape[1], int(samples.observed.max()) + 1)


@dataclass(frozen=True)
class E1:
    """Independent bins, each distributed as the histogram of the samples.

    A count that no sample reached has probability 0, unless `floor` sets a least probability.
    """

    floor: float | None = None

    def __post_init__(self) -> None:
        if self.floor is not None and not 0 < self.floor < 1:
            raise InputError(f"floor is a probability between 0 and 1, not {self.floor}.")

    def score(self, samples: FieldSamples) -> Score:
        padding = (0, 0), (0, _count_axis(samples) - samples.histograms.shape[1])
        marginals = np.pad(samples.histograms, padding) / len(samples.counts)
        chances = marginals[np.arange(len(marginals)), samples.observed]
        unreached = np.flatnonzero(chances == 0)
        notes = tuple(
            f"No sample has the {samples.observed[index]} photons seen in bin {index + 1}: "
            + (f"E1 uses the floor {self.floor:g}." if self.floor else "E1 rules them out.")
            for index in unreached
        )
        with np.errstate(divide="ignore"):
            log_likelihood = np.log(np.maximum(chances, self.floor or 0)).sum()
        return Score(float(log_likelihood), 0, notes, {"unreached_bins": unreached + 1}, marginals)


@dataclass(frozen=True)
class E2:
    """A multivariate Gaussian with the mean and covariance of the samples.

    Its value is a density. Along a direction in which the samples never vary, as in an empty bin,
    it is a certainty: the direction is left out if the target agrees, and rules it out if not.
    """

    def score(self, samples: FieldSamples) -> Score:
        variances, axes = np.linalg.eigh(samples.covariance)
        offsets = (samples.observed - samples.mean) @ axes
        # One sample that differs by one photon gives a variance of about 1 / samples.
        varies = variances > max(1e-3 / len(samples.counts), 1e-14 * variances.max())
        terms = np.log(2 * np.pi * variances[varies]) + offsets[varies] ** 2 / variances[varies]
        log_likelihood = -0.5 * float(terms.sum())
        notes = []
        constant = np.flatnonzero(samples.histograms.max(axis=1) == len(samples.counts)) + 1
        if not varies.all():
            ruled_out = np.abs(offsets[~varies]).max() > 1e-4
            log_likelihood = -np.inf if ruled_out else log_likelihood
            which = ", ".join(map(str, constant))
            notes.append(
                "E2's covariance is singular"
                + (f", because the samples never vary in bins {which}" if which else "")
                + (
                    ". The target differs from all samples there, so E2 rules it out."
                    if ruled_out
                    else f". E2 is a density in the other {varies.sum()} dimensions."
                )
            )
        details = {"dimensions": int(varies.sum()), "constant_bins": constant}
        width = np.sqrt(np.maximum(np.diag(samples.covariance), 1e-12))[:, None]
        pull = (np.arange(_count_axis(samples)) - samples.mean[:, None]) / width
        marginals = np.exp(-0.5 * pull**2) / (np.sqrt(2 * np.pi) * width)
        marginals[constant - 1] = np.nan
        return Score(log_likelihood, 0, tuple(notes), details, marginals)
