"""What the map says about the background, for a histogram, which cannot see where photons are.

A bend changes a histogram in three ways: by the smooth emission's level, by its contrast, and as
scatter. The first two are measured here, by least squares. Every component that any model lets
vary is free in that fit, so it favours no model.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from skycounts.core.arrays import Floats, Ints
from skycounts.fluxpdf.bends.modes import WIDTH, bend_modes, bin_edges, fitted_templates
from skycounts.fluxpdf.bends.neighbours import Neighbours
from skycounts.fluxpdf.likelihoods.joint import JointModel
from skycounts.fluxpdf.model.components import Template

WIDTHS = WIDTH.quantile((np.arange(64) + 0.5) / 64)
_LEAST_CONTRAST = 0.02  # the scatter of the log of the smooth emission, for it to have any
_OUTLIER = 5.0  # standard deviations at which a pixel's residual is cut


class MapResult(NamedTuple):
    """For each sky, along the first axis."""

    mean: Floats  # of the coefficients of `MapFit.shapes`
    covariance: Floats
    widths: Floats  # the posterior at `WIDTHS`
    inflation: Floats  # of variances, by pixels that share sources


class MapFit:
    """For skies like the counts of `models`.

    `shapes`, of shape (coefficients, cells), are changes in the log of the smooth emission.
    """

    def __init__(self, models: Sequence[JointModel]) -> None:
        from scipy.linalg import block_diag, orth

        self._labels, self._neighbours = list(models[0].bins), Neighbours(models[0])
        modes, self._total = (
            bend_modes(models).astype(float),
            fitted_templates(models)[0].sum(axis=0),
        )
        inverse = np.divide(1, self._total, out=np.zeros_like(self._total), where=self._total > 0)
        shapes = [_shapes(total) for total in np.split(self._total, bin_edges(models[0]))]
        self.shapes = block_diag(*shapes) if len(modes) else modes
        fixed, free = zip(*(_fixed_and_free(models, label) for label in self._labels), strict=True)
        self._whiten, self._fixed = np.sqrt(inverse), np.hstack(fixed)
        self._free = orth((block_diag(*free) * self._whiten).T)
        self._visible, self._strengths, turn = np.linalg.svd(
            self._without_free(modes * self._whiten).T, full_matrices=False
        )
        self._effects = turn @ (modes * inverse) @ np.linalg.pinv(self.shapes)

    def _without_free(self, rows: Floats) -> Floats:
        return np.asarray(rows - rows @ self._free @ self._free.T)

    def __call__(self, counts: Mapping[str, Ints]) -> MapResult:
        """Fit skies: for each energy bin, counts of shape (skies, pixels)."""
        pulls = (np.hstack([counts[label] for label in self._labels]) - self._total) * self._whiten
        limit = _OUTLIER * np.maximum(1.5 * np.median(np.abs(pulls), axis=1, keepdims=True), 1)
        pulls = self._without_free(
            pulls.clip(-limit, limit) + (self._total - self._fixed) * self._whiten
        )
        measured = pulls @ self._visible
        left = np.vecdot(pulls, pulls) - np.vecdot(measured, measured)
        noise = np.maximum(left / max(np.subtract(*self._visible.shape), 1), 1)[:, None, None]
        variances = noise + np.outer(WIDTHS, self._strengths) ** 2  # (skies, widths, modes)
        widths = softmax(
            -np.sum(measured[:, None] ** 2 / variances + np.log(variances), axis=2) / 2, axis=1
        )
        amplitudes = WIDTHS[:, None] ** 2 * self._strengths * measured[:, None] / variances
        means = amplitudes @ self._effects
        mean = np.einsum("sw,swi->si", widths, means)
        offsets, doubt = (
            means - mean[:, None],
            np.einsum("sw,swm->sm", widths * WIDTHS**2, noise / variances),
        )
        covariance = np.einsum("sw,swi,swj->sij", widths, offsets, offsets)
        covariance += (self._effects.T * doubt[:, None]) @ self._effects + 1e-8 * np.eye(
            mean.shape[1]
        )
        pulls -= np.einsum("sw,swm->sm", widths, amplitudes) * self._strengths @ self._visible.T
        # The histogram measures the pixels' mean and their variance.
        squares = pulls**2 - np.mean(pulls**2, axis=1, keepdims=True)
        inflation = np.maximum(*map(self._neighbours.inflation, (pulls, squares)))
        return MapResult(mean, covariance, widths, inflation)


def _shapes(total: Floats) -> Floats:
    """The level and the contrast of one bin's smooth emission, as far as it has them."""
    if not (lit := total > 0).any():
        return np.empty((0, len(total)))
    logs = np.log(total, out=np.zeros(len(total)), where=lit)
    spread = logs[lit].std()
    contrast = (logs - logs[lit].mean()) * lit / max(spread, _LEAST_CONTRAST)
    return np.array([lit, contrast][: 1 + (spread > _LEAST_CONTRAST)], float)


def _fixed_and_free(models: Sequence[JointModel], label: str) -> tuple[Floats, Floats]:
    """The counts of the templates that are the same in all models, and the other maps."""
    skies = [model.bins[label] for model in models]
    fixed, free = np.zeros(len(skies[0].observation)), []
    for sky in skies:
        for name, component in sky.components.items():
            counts = sky.counts_map(name, sky.observation)
            constant = type(component) is Template and name not in sky.free_components
            if constant and all(other.components.get(name) is component for other in skies):
                fixed += component.norm * counts / len(skies)  # type: ignore[union-attr, operator]
            else:
                free.append(counts / (counts.max() or 1))
    return fixed, np.reshape(free, (-1, len(fixed)))
