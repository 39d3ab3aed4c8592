"""The histogram evidence of many data sets, from one table.

ln L is linear in the histogram. So ln p_k is tabulated once, at nodes that cover the posteriors
of all likely data sets, and their evidences are a matrix product.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import gammaln

from skycounts.core.arrays import Bools, Floats
from skycounts.core.parallel.threads import pieces
from skycounts.fluxpdf.likelihoods.histogram import FluxPDF, log_poisson_product
from skycounts.fluxpdf.likelihoods.joint import JointModel
from skycounts.inference.sampler.coordinates import log_standard_normal
from skycounts.inference.sampler.evidence import Evidence, compute_evidence
from skycounts.inference.sampler.mixture import Mixture

ERROR = 0.01
_WORST_ERROR = 0.013  # a data set that the table serves worse than this gets its own calculation
_TYPICAL_ERROR = 0.005
_TRIAL_NODES, _MOST_VALUES = 2**12, 2**24
# Costs, in evaluations of ln p_k: of one separate calculation, and of one node for one data set.
_SEPARATE_COST, _LOOKUP_COST = 15_000, 1e-4
_IMPOSSIBLE = -1e6  # for ln 0, since a product with an empty bin must be 0


class EvidenceTable:
    """For one model, and `uses` histograms like the rows of `pilots` (all bins side by side)."""

    def __init__(
        self,
        model: JointModel,
        max_counts: Mapping[str, int],
        pilots: Floats,
        uses: int,
        rng: np.random.Generator,
    ) -> None:
        self._model, self._center = model, pilots.mean(axis=0)
        self._pdfs = {label: FluxPDF(sky, max_counts[label]) for label, sky in model.bins.items()}
        dimensions = len(model.parameters)
        if not dimensions:
            self._fill(np.empty((1, 0)), np.zeros(1))
            return
        rough = [self.separately(pilot, rng, error=0.1).proposal for pilot in pilots[:2]]
        wide = Mixture.standard(dimensions)
        proposal = Mixture.blend([wide, *filter(None, rough)], np.ones(len(rough) + 1))
        for _ in range(2):
            nodes, weights = self._trial(proposal, pilots, rng)
            # The root mean square of the posteriors gives the least mean variance.
            target = np.sqrt(np.mean(weights**2, axis=0))
            fitted = Mixture.fit(nodes, target, 4 + 3 * dimensions, rng)
            proposal = Mixture.blend([fitted, proposal, wide], np.array([0.8, 0.17, 0.03]))
        variance = _TRIAL_NODES * np.sum(self._trial(proposal, pilots, rng)[1] ** 2, axis=1) - 1
        sizes = np.median(variance) / _TYPICAL_ERROR**2 * np.geomspace(1, 16, 17) + _TRIAL_NODES
        sizes = np.minimum(sizes, max(_MOST_VALUES / pilots.shape[1], _TRIAL_NODES))
        unserved = np.mean(variance[:, None] > sizes * _WORST_ERROR**2, axis=0)
        cost = sizes + uses * (unserved * _SEPARATE_COST + sizes * _LOOKUP_COST)
        self._draw(proposal, int(sizes[cost.argmin()]), rng)

    def _log_expected(self, points: Floats) -> Floats:
        bins = [
            self._pdfs[label](columns) + math.log(len(sky.observation))
            for label, sky, columns in self._model.at(points)
        ]
        return np.maximum(np.concatenate(bins, axis=1), _IMPOSSIBLE)

    def _fill(self, points: Floats, log_weights: Floats) -> None:
        """Store ln L about the mean histogram, where single precision is ample."""
        self._table = np.empty((len(self._center) + 1, len(points)), dtype=np.float32)
        base = np.empty(len(points))
        for span in pieces(len(points), 2**14):
            log_expected = self._log_expected(points[span])
            base[span] = log_expected @ self._center - np.exp(log_expected).sum(axis=1)
            self._table[:-1, span] = log_expected.T
        base += log_weights
        self._offset, self._reference = base.max(), self._table[:-1, base.argmax()].copy()
        self._table[:-1] -= self._reference[:, None]
        self._table[-1] = base - self._offset

    def _draw(self, proposal: Mixture, size: int, rng: np.random.Generator) -> Floats:
        nodes = proposal.draw(size, rng)
        log_weights = log_standard_normal(nodes) - proposal.log_density(nodes) - math.log(size)
        self._fill(self._model.parameters.from_normal(nodes), log_weights)
        return nodes

    def _centered(self, histograms: Floats) -> Any:
        return np.float32(np.c_[histograms - self._center, np.ones(len(histograms))])

    def _trial(
        self, proposal: Mixture, pilots: Floats, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """A few nodes, and each pilot's posterior on them."""
        nodes = self._draw(proposal, _TRIAL_NODES, rng)
        logs = (self._centered(pilots) @ self._table).astype(float)
        weights = np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -100))
        return nodes, weights / weights.sum(axis=1, keepdims=True)

    def separately(
        self, histogram: Floats, rng: np.random.Generator, error: float = ERROR
    ) -> Evidence:
        return compute_evidence(
            lambda points: log_poisson_product(histogram, self._log_expected(points)),
            self._model.parameters,
            error=error,
            seed=rng,
        )

    def log_evidences(self, histograms: Floats, rng: np.random.Generator) -> tuple[Floats, Bools]:
        """ln Z of each row, and whether it has converged."""
        logs, errors = np.hstack([self._sum(histograms[at]) for at in pieces(len(histograms), 64)])
        logs += self._offset + (histograms - self._center) @ self._reference
        logs -= gammaln(histograms + 1).sum(axis=1)
        converged = errors <= _WORST_ERROR
        for row in np.flatnonzero(~converged):
            evidence = self.separately(histograms[row], rng)
            logs[row], converged[row] = evidence.log_evidence, evidence.converged
        return logs, converged

    def _sum(self, histograms: Floats) -> Floats:
        """ln of the sum over nodes and its error, in blocks that stay in the cache."""
        centered, size = self._centered(histograms), self._table.shape[1]
        units, sums, squares = [], [], []
        for span in pieces(size, 2048):
            block = centered @ self._table[:, span]
            units.append(block.max(axis=1))
            block -= units[-1][:, None]
            np.exp(np.maximum(block, -40, out=block), out=block)
            sums.append(block @ np.ones(block.shape[1], np.float32))
            squares.append(np.vecdot(block, block))
        unit = np.max(units, axis=0).astype(float)
        scale = np.exp(np.array(units) - unit)
        total, square = np.sum(scale * sums, axis=0), np.sum(scale**2 * squares, axis=0)
        return np.array([unit + np.log(total), np.maximum(square / total**2 - 1 / size, 0) ** 0.5])
