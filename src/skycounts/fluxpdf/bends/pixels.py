"""The pixel likelihood with the bends and the templates' norms integrated out."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from skycounts.core.arrays import Floats, Ints
from skycounts.core.parallel.threads import pieces, thread_map
from skycounts.emission.galaxy.source_counts import SourceCounts
from skycounts.fluxpdf.bends.linear import NormPriors, Quadratic
from skycounts.fluxpdf.bends.modes import SCATTER, WIDTH, Singles, bin_edges
from skycounts.fluxpdf.bends.neighbours import Neighbours
from skycounts.fluxpdf.likelihoods.base import Likelihood
from skycounts.fluxpdf.likelihoods.joint import JointModel
from skycounts.fluxpdf.likelihoods.pixels import PixelLikelihood
from skycounts.fluxpdf.model.components import Template
from skycounts.fluxpdf.observation import Observation
from skycounts.inference.parameters import Parameters, Value
from skycounts.inference.priors import Gaussian, Uniform

_LEAST_PHOTONS = 300  # under a template, for ln L to be a quadratic in its norm
_POINTS = 32  # of the quadrature over the norms' bounds
_LONGEST_STEP, _PASSES = 3.0, 4  # a quadratic is trusted for so great a change in ln L
_HOPELESS = 30.0  # so far below the anchor, ln L need not be exact
_BANDS = 6  # of the sources' counts, among the features
_LEAST_LEFT = 0.05  # of the smooth emission, after bending


class Terms(NamedTuple):
    """What an evaluation finds, with one row for each point."""

    value: Floats
    log_volume: Floats  # the part of the value that the norms' priors cost
    linear: Floats  # the mean of the norms and then the bends
    norms: Floats  # one draw
    log_p: Floats  # of each cell, and then its two derivatives by the smooth mean
    by_mean: Floats
    curvature: Floats

    @classmethod
    def joined(cls, batches: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*batches, strict=True)))


@dataclass(frozen=True, eq=False)
class _Anchor:
    """A good fit, from which the best norms and bends at other points are predicted."""

    value: float
    quadratic: Quadratic
    slopes: Floats  # predicted for no emission but the linear one
    response: Floats  # of the slopes to each of the emission's amounts
    leverage: Floats  # gives the scale of the curvature, from that of the cells
    order: Ints  # of the norms: nearest to a bound first
    spread: Floats  # what neighbours add to the covariance of the norms
    inflation: float  # the most that they raise a variance


class BentPixels(Likelihood):
    """ln L of the parameters that remain, and of the bends' width and the pixels' scatter.

    It is rough until `anchored` at a good fit.
    """

    def __init__(self, model: JointModel, modes: Singles, neighbours: Neighbours) -> None:
        self._modes, self.neighbours = modes, neighbours
        self._take_counts(model)
        self._edges = bin_edges(model)
        self.rows_per_piece = int(np.clip(2**19 // len(self._counts), 4, 48))
        self.norm_columns, self._maps = self._linear_norms()
        priors = list(model.parameters.priors.items())
        self._priors = NormPriors([priors[column][1] for column in self.norm_columns])
        self.columns = np.setdiff1d(np.arange(len(priors)), self.norm_columns)
        others: dict[str, Value] = dict(priors[column] for column in self.columns)
        others |= {"bends.width": WIDTH if len(modes) else 1.0, "bends.scatter": SCATTER}
        self.parameters = Parameters(others)
        self._bands = {
            b: _bands(sky.observation) for b, sky in model.bins.items() if sky.populations
        }
        # For a start, weighted least squares.
        quadratic = Quadratic.of(self._priors, self._maps, modes, 1 / (self._counts + 1.0))
        slopes = quadratic.design @ np.float32(self._counts * quadratic.weights)
        self.anchor = self._anchor(-np.inf, quadratic, slopes, 0.1, self._priors.center, 0.0)

    def _take_counts(self, model: JointModel) -> None:
        self.model, self._bins = model, [PixelLikelihood(sky) for sky in model.bins.values()]
        self._counts = np.hstack([sky.observation.counts for sky in model.bins.values()])

    def with_counts(self, counts: Mapping[str, Ints]) -> Self:
        """For other counts of a like sky. It needs a new anchor."""
        other = copy.copy(self)
        other._take_counts(self.model.with_counts(counts))
        other.anchor = replace(self.anchor, value=-np.inf)
        return other

    def _linear_norms(self) -> tuple[Ints, Floats]:
        """Where the norms to integrate out stand among the model's parameters, and their maps."""
        maps = np.zeros((len(self.model.parameters), len(self._counts)))
        bins = zip(self.model.bins.items(), np.hsplit(maps, self._edges), strict=True)
        for (label, sky), in_bin in bins:
            for name, component in sky.components.items():
                if type(component) is Template and isinstance(component.norm, Uniform | Gaussian):
                    column = self.model.columns(label)[sky.parameters.index(f"{name}.norm")]
                    in_bin[column] = sky.counts_map(name, sky.observation)
        under, squares = maps @ self._counts, maps**2 @ self._counts
        columns = np.flatnonzero(under**2 > _LEAST_PHOTONS * squares)
        return columns, maps[columns]

    def points(self, rows: Floats, norms: Floats | float) -> Floats:
        """Points of the model, from points of this likelihood and the norms."""
        points = np.empty((len(rows), len(self.model.parameters)))
        points[:, self.columns], points[:, self.norm_columns] = rows[:, : len(self.columns)], norms
        return points

    def _emission(self, rows: Floats) -> tuple[Floats, list[list[SourceCounts]], Floats]:
        """The smooth mean that is not linear, each bin's sources, and the amounts of both."""
        means, sources, amounts = [], [], []
        for label, sky, points in self.model.at(self.points(rows, 0.0)):
            norms, populations = sky.emission(points)
            means.append(norms @ sky.templates)
            sources.append(populations)
            amounts += list(norms.T)
            for counts in populations:  # a source that stands out does not pass for smooth emission
                limit = 12 * self._bands[label][0]
                amounts.append(counts.moment(1, below=limit) + limit / 2 * counts.number(limit))
        return np.hstack(means), sources, np.transpose(amounts)

    def features(self, rows: Floats) -> Floats:
        """Cheap functions of the parameters, in which each cell's ln p is nearly linear."""
        cube = self.parameters.to_unit_cube(rows)
        found = [*cube.T, *cube.T**2, *rows[:, len(self.columns) :].T, rows[:, -1] ** 2]
        for label, sky, points in self.model.at(self.points(rows, 0.0)):
            norms, populations = sky.emission(points)
            found += list(norms.T)
            for counts in populations:
                edges = self._bands[label]
                photons = np.diff(
                    [counts.moment(1, below=edge) for edge in edges], axis=0, prepend=0
                )
                found += [*photons, *np.sqrt(np.abs(photons)), np.sqrt(counts.number(edges[-1]))]
        return np.transpose(found)

    def _anchor(
        self,
        value: float,
        quadratic: Quadratic,
        slopes: Floats,
        width: float,
        norms: Floats,
        by_mean: Floats | float,
    ) -> _Anchor:
        weighted = np.hsplit(quadratic.design * np.float32(quadratic.weights), self._edges)
        response = []
        for sky, design in zip(self.model.bins.values(), weighted, strict=True):
            sources = [term.density * sky.observation.relative_exposure for term in sky.populations]
            response.append(np.vstack([sky.templates, *sources], dtype=np.float32) @ design.T)
        [covariance], [of_bends] = quadratic.covariance(np.ones(1), np.array([width]))
        root, modes = np.linalg.cholesky(covariance), quadratic.design[len(norms) :]
        left = root.T @ (self._maps - np.float32(quadratic.across.T * of_bends) @ modes)
        leverage = np.float32(of_bends) @ modes**2 + np.sum(left**2, axis=0) + 1e-300
        shared = any(sky.populations for sky in self.model.bins.values())
        excess, axes = self.neighbours.excess(left * by_mean * shared)
        room = np.minimum(norms - self._priors.low, self._priors.high - norms)
        return _Anchor(
            value,
            quadratic,
            slopes,
            np.vstack(response, dtype=float),
            leverage / (leverage @ quadratic.weights),
            np.argsort(room / np.sqrt(covariance.diagonal())),
            (root @ axes * excess) @ (root @ axes).T,
            1 + excess.max(initial=0),
        )

    def anchored(self, point: Floats) -> Self:
        """The same likelihood, made quick and exact near `point`."""
        rows, old = point[None], self.anchor.quadratic
        terms = self.terms(rows, thorough=True)
        if not np.isfinite(terms.value[0]):
            return self
        weights = np.maximum(terms.curvature[0], 1e-3 / (self._counts + 1))
        quadratic = Quadratic.of(self._priors, self._maps, self._modes, weights)
        # The same counts of the norms and the bends, in the new design.
        counts = np.float32(terms.linear[0]) @ old.design
        slopes = quadratic.design @ np.float32(terms.by_mean[0] + weights * counts)
        width = self.parameters.columns(rows)["bends.width"][0]
        norms = terms.linear[0, : len(self._maps)]
        anchor = self._anchor(
            terms.value[0], quadratic, slopes.astype(float), width, norms, terms.by_mean[0]
        )
        anchor.slopes[:] += self._emission(rows)[2][0] @ anchor.response
        other = copy.copy(self)
        other.anchor = anchor
        return other

    def bends(self, linear: Floats) -> Floats:
        """The counts that the bends add to each cell, for rows of `Terms.linear`."""
        size = len(self._maps)
        return np.asarray(np.float32(linear[..., size:]) @ self.anchor.quadratic.design[size:])

    def _by_cell(
        self, sources: list[list[SourceCounts]], means: Floats, scatter: Floats
    ) -> list[Floats]:
        """ln p and its derivatives, for smooth emission that follows a negative binomial."""
        shape = scatter**-2
        ratios = np.hsplit(means / (means + shape[:, None]), self._edges)
        found = [
            likelihood.by_pixel(populations, np.zeros(ratio.shape), (shape, ratio))
            for likelihood, populations, ratio in zip(self._bins, sources, ratios, strict=True)
        ]
        return list(found[0]) if len(found) == 1 else [*map(np.hstack, zip(*found, strict=True))]

    def terms(
        self, rows: Floats, rng: np.random.Generator | None = None, thorough: bool = False
    ) -> Terms:
        """Evaluate each row. With `rng`, the norms are drawn at random."""
        shape = len(self._maps) + 1, len(rows), _POINTS
        cube = rng.random(shape) if rng else np.broadcast_to(_lattice(shape[0])[:, None], shape)
        anchor, width = self.anchor, self.parameters.columns(rows)["bends.width"]
        emission = self._emission(rows)
        predicted = anchor.slopes - emission[2] @ anchor.response
        start = anchor.quadratic.integrate(
            predicted, np.ones(len(rows)), width, cube[..., :8], anchor.order
        )
        terms, step = self._expand(rows, emission, start.mean, cube)
        for _ in range(_PASSES * (1 + thorough) - 1):
            hopeful = thorough or terms.value + step > anchor.value - _HOPELESS
            again = np.flatnonzero((step > (0.1 if thorough else _LONGEST_STEP)) & hopeful)
            if not len(again):
                break
            new, step[again] = self._expand(
                rows[again], self._emission(rows[again]), terms.linear[again], cube[:, again]
            )
            for whole, better in zip(terms, new, strict=True):
                whole[again] = better
        terms.value[:] -= np.maximum(step - _LONGEST_STEP, 0)
        return terms

    def draw(self, rows: Floats, rng: np.random.Generator, cells: bool = True) -> Terms:
        """The terms of many rows, with norms drawn at random. Of the `cells`, only ln p is kept."""

        def evaluate(task: tuple[slice, np.random.Generator]) -> Terms:
            terms = self.terms(rows[task[0]], task[1])
            nothing = np.empty((len(terms.value), 0))
            log_p = np.maximum(terms.log_p, -1e4, dtype=np.float32) if cells else nothing
            return terms._replace(log_p=log_p, by_mean=nothing, curvature=nothing)

        spans = pieces(len(rows), self.rows_per_piece)
        return Terms.joined(thread_map(evaluate, zip(spans, rng.spawn(len(spans)), strict=True)))

    def _expand(
        self,
        rows: Floats,
        emission: tuple[Floats, list[list[SourceCounts]], Floats],
        linear: Floats,
        cube: Floats,
    ) -> tuple[Terms, Floats]:
        """Integrate the quadratic about `linear`. Also returns how far it had to reach, in ln L."""
        anchor, columns, size = self.anchor, self.parameters.columns(rows), len(self._maps)
        quadratic, width = anchor.quadratic, columns["bends.width"]
        rigid = emission[0] + linear[:, :size] @ self._maps
        means = np.maximum(rigid + self.bends(linear), _LEAST_LEFT * np.abs(rigid))
        log_p, by_mean, curvature = self._by_cell(emission[1], means, columns["bends.scatter"])
        at_start = log_p.sum(axis=1)
        impossible = ~np.isfinite(at_start + by_mean.sum(axis=1) + curvature.sum(axis=1))
        by_mean[impossible], curvature[impossible], at_start[impossible] = 0, 0, -np.inf
        scale = np.clip(curvature @ anchor.leverage, 0.02, 50)
        gradient = (np.clip(by_mean, -1, 1e6, dtype=np.float32) @ quadratic.design.T).astype(float)
        curved = scale[:, None] * quadratic.times(linear)
        found = quadratic.integrate(
            gradient + curved, scale, width, cube, anchor.order, anchor.spread
        )
        value = at_start - np.sum((gradient + curved / 2) * linear, axis=1) + found.log_value
        move = found.mean - linear
        fall = scale * np.sum(move * quadratic.times(move), axis=1) / 2
        prior = np.sum(linear[:, size:] ** 2 - found.mean[:, size:] ** 2, axis=1) / (2 * width**2)
        step = np.maximum(fall, np.sum(gradient * move, axis=1) - fall + prior)
        return Terms(
            value, found.log_volume, found.mean, found.norms, log_p, by_mean, curvature
        ), step

    def evaluate(self, rows: Floats) -> Floats:
        return self.terms(rows).value


def _bands(region: Observation) -> Floats:
    """Edges in a source's counts, from a twelfth of those at which it stands out of a pixel."""
    low = np.sqrt(region.counts.mean() + 1) / region.fractions.moment(2) / 6
    return np.geomspace(low, max(50 * low, 2 * region.counts.max()), _BANDS)


@cache
def _lattice(dimensions: int) -> Floats:
    """Even points of the unit cube, each in the middle of its stratum."""
    # A rank-1 lattice, in an order in which its first points are even too.
    order = np.array([int(f"{index:05b}"[::-1], 2) for index in range(_POINTS)])
    steps = np.resize([1, 7, 13, 5, 11, 3, 9, 15], dimensions)[:, None]
    shifts = np.arange(dimensions)[:, None] * 11
    return np.asarray(((steps * order + shifts) % _POINTS + 0.5) / _POINTS)
