"""The histogram likelihood as a product: of numbers from the data, and functions of the point.

That form lets one table of the functions serve all mock skies.
"""

import math
from collections.abc import Mapping

import numpy as np
from scipy.special import gammaln, xlogy

from skycounts.core.arrays import Floats, Ints
from skycounts.core.parallel.threads import pieces, thread_map
from skycounts.fluxpdf.bends.map_fit import MapFit
from skycounts.fluxpdf.bends.modes import SCATTER, bin_edges
from skycounts.fluxpdf.likelihoods.histogram import HistogramLikelihood, count_histogram
from skycounts.fluxpdf.likelihoods.joint import JointModel
from skycounts.inference.parameters import Parameters, Value
from skycounts.inference.priors import Uniform
from skycounts.inference.sampler.pool import LogLikelihood

_IMPOSSIBLE = -1e6  # for ln 0, since a product with an empty term must be 0
_SHAPE = Uniform(-1.0, 1.0)  # the range of a shape's coefficient; the map gives its real prior
_SCATTER_NODES = 5


class PlainHistograms:
    """ln L is `data(counts) @ functions(points).T`. The last function is 1."""

    overflow, error = False, 0.01  # wanted in a mock's ln Z

    def __init__(self, model: JointModel, limits: Mapping[str, int]) -> None:
        self.model, self.parameters = model, model.parameters
        self._bins = {
            label: HistogramLikelihood(
                sky, histogram=np.ones(limits[label] + 1), overflow=self.overflow
            )
            for label, sky in model.bins.items()
        }
        self._rows_per_piece = min(part.rows_per_piece for part in self._bins.values())

    def _log_p(self, rows: Floats) -> list[Floats]:
        return [self._bins[label].pdf.evaluate(points) for label, _, points in self.model.at(rows)]

    def functions(self, rows: Floats) -> Floats:
        bins = zip(self._bins.values(), self._log_p(rows), strict=True)
        logs = np.hstack([part.log_expected(log_p) for part, log_p in bins]).clip(_IMPOSSIBLE)
        return np.column_stack([logs, -np.exp(logs).sum(axis=1), np.ones(len(rows))])

    def table(self, rows: Floats) -> Floats:
        """`functions`, on all threads."""
        spans = pieces(len(rows), self._rows_per_piece)
        return np.vstack(thread_map(lambda span: self.functions(rows[span]), spans))

    def likelihood(self, data: Floats) -> LogLikelihood:
        """Of one sky."""
        return lambda rows: self.table(rows) @ data

    def data(self, counts: Mapping[str, Ints]) -> Floats:
        """For skies: in each energy bin, counts of shape (skies, pixels)."""
        terms = np.hstack(
            [
                count_histogram(counts[b], part.max_count, self.overflow)
                for b, part in self._bins.items()
            ]
        )
        return np.column_stack([terms, np.ones(len(terms)), -gammaln(terms + 1).sum(axis=1)])


class BentHistograms(PlainHistograms):
    """With the scatter and the coefficients of the map's shapes after the model's parameters."""

    overflow, error = True, 0.09

    def __init__(self, model: JointModel, limits: Mapping[str, int], map_fit: MapFit) -> None:
        super().__init__(model, limits)
        self._size, self._map_fit, self._shapes = len(model.parameters), map_fit, map_fit.shapes
        self._edges = bin_edges(model)
        more: dict[str, Value] = {
            f"bends.{index + 1}": _SHAPE for index in range(len(self._shapes))
        }
        self.parameters = Parameters({**model.parameters.priors, **more, "bends.scatter": SCATTER})
        self._rows_per_piece = max(self._rows_per_piece // 2, 1)

    def smooth(self, rows: Floats) -> tuple[Floats, Floats]:
        """Each cell's smooth emission before it is bent, and after."""
        bins = self.model.at(rows[:, : self._size])
        rigid = np.hstack([sky.emission(points).norms @ sky.templates for _, sky, points in bins])
        return rigid, rigid * np.exp(rows[:, self._size : -1] @ self._shapes)

    def _log_p(self, rows: Floats) -> list[Floats]:
        factors, shares = _gamma_rule(rows[:, -1])
        means = np.hsplit(self.smooth(rows)[1], self._edges)
        return [
            self._bins[label].pdf.evaluate(points, factors[..., None] * mean[:, None], shares)
            for (label, _, points), mean in zip(
                self.model.at(rows[:, : self._size]), means, strict=True
            )
        ]

    def functions(self, rows: Floats) -> Floats:
        shapes = rows[:, self._size : -1]
        products = (shapes[:, None] * shapes[..., None]).reshape(len(rows), -1)
        return np.hstack([shapes, products, super().functions(rows)])

    def data(self, counts: Mapping[str, Ints]) -> Floats:
        """The map gives the shapes a Gaussian prior, and slows the fall from a perfect fit."""
        maps = self._map_fit(counts)
        plain, precision = super().data(counts), np.linalg.inv(maps.covariance)
        terms, pull = plain[:, :-2], np.einsum("sij,sj->si", precision, maps.mean)
        perfect = np.sum(xlogy(terms, terms) - terms, axis=1) + plain[:, -1]
        slowed = plain / maps.inflation[:, None]
        slowed[:, -1] += perfect * (1 - 1 / maps.inflation)
        slowed[:, -1] += len(self._shapes) * math.log(_SHAPE.high - _SHAPE.low)
        slowed[:, -1] -= np.vecdot(pull, maps.mean) / 2
        slowed[:, -1] -= np.linalg.slogdet(2 * math.pi * maps.covariance)[1] / 2
        return np.hstack([pull, -precision.reshape(len(pull), -1) / 2, slowed])


def _gamma_rule(scatter: Floats) -> tuple[Floats, Floats]:
    """Gauss's nodes and weights for gamma distributions of mean 1, by Golub and Welsch."""
    index, variance = np.arange(_SCATTER_NODES), scatter[:, None] ** 2
    matrix = np.zeros((len(scatter), _SCATTER_NODES, _SCATTER_NODES))
    matrix[:, index, index] = 1 + 2 * index * variance
    matrix[:, index[1:], index[:-1]] = np.sqrt(index[1:] * variance * (1 + index[:-1] * variance))
    nodes, vectors = np.linalg.eigh(matrix)
    return nodes, vectors[:, 0] ** 2
