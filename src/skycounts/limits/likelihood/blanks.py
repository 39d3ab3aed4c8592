"""The photons at a dwarf, and at blank positions around it, against a fitted background.

With the background fixed, ln L of a signal of mu counts in one plane is the sum over photons of
ln(1 + mu ratio), less the counts. A photon's ratio is the signal's share in its pixel over the
background there. So a histogram of the ratios holds the whole likelihood, and a mock signal is one
more histogram that is added to it.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from skycounts.core.arrays import Floats
from skycounts.core.errors import InputError
from skycounts.core.kernels import kernel
from skycounts.limits.calibrated.construction import STEP, Scores, low_j_shifts
from skycounts.limits.dwarfs import Counts, DwarfData, Skies

RATIOS = np.exp(STEP * np.arange(-40, 60))  # the histograms' nodes
_CLASSES = 48  # of the ratios for one spectrum, in all planes together
_LEAST_BLANKS = 40
_MOST_SHIFT = 24  # of a J-factor in the score, in nodes


@dataclass(frozen=True, eq=False)
class FittedPhotons(DwarfData):
    """A plane is an energy bin of one event type. The places are the dwarf's, and then blanks."""

    places: Floats  # ICRS unit vectors, shape (3, places)
    histograms: NDArray[np.float32]  # of the photons' ratios, shape (places, planes, RATIOS)
    totals: Floats  # the signal's share in the fitted pixels, shape (places, planes)
    signal_histogram: Floats  # that one count of a signal adds, shape (planes, RATIOS)
    near: Counts
    remarks: tuple[str, ...] = ()
    n_observed: int = 1  # places that are tested; more than one to test the method

    def classes(self, signal: Floats, places: int) -> tuple[Floats, Floats, Floats]:
        """For a strength of 1: ratios, the photons of each at the first `places`, a signal's."""
        ratios = signal[:, None] * RATIOS
        top = ratios[self.signal_histogram > 1e-6].max()
        nodes = top * np.exp(STEP * np.arange(1 - _CLASSES, 1))
        photons = np.empty((places + 1, _CLASSES))
        rows = self.histograms[:places].reshape(places, -1)
        added = (signal[:, None] * self.signal_histogram).reshape(1, -1)
        count_ratios(ratios.ravel(), np.r_[rows, added].T.copy(), nodes, photons.T)
        return nodes, photons[:-1], photons[-1]

    def log_likelihood(self, signal: Floats, strengths: Floats) -> Floats:
        ratios, [photons], _ = self.classes(signal, 1)
        logs = photons @ np.log1p(np.outer(ratios, strengths))
        return np.asarray(logs - self.totals[0] @ signal * strengths)

    def reach(self, signal: Floats) -> float:
        ratios, _, added = self.classes(signal, 1)
        reach = float(added @ ratios) ** -0.5
        for _ in range(4):  # a signal's own photons add to the noise
            reach = float(added @ (ratios / (1 + reach * ratios))) ** -0.5
        return float(reach)

    def skies(self, draws: int, rng: np.random.Generator) -> Skies:
        if (blanks := len(self.totals) - self.n_observed) < _LEAST_BLANKS:
            raise InputError(
                f"{self.dwarf.name}: its field has {blanks} blank positions, and the calibration "
                f"needs {_LEAST_BLANKS}. Make the field wider."
            )
        repeats, seed = math.ceil(draws / 40 / blanks), int(rng.integers(2**63))
        return Skies(self.n_observed, blanks, partial(BlankPositions, self, repeats, seed))

    @property
    def counts(self) -> Counts:
        return self.near

    @property
    def notes(self) -> list[str]:
        return list(self.remarks)


class BlankPositions:
    """The score is the slope of ln L with the J-factor profiled.

    Under a signal, it is that of each blank position with `repeats` mock signals added in turn.
    """

    def __init__(self, data: FittedPhotons, repeats: int, seed: int, signal: Floats) -> None:
        self.reach, self.log_errors = data.reach(signal), data.dwarf.log_errors
        self.outcomes = np.arange(len(data.totals))
        self._ratios, self._photons, self._added = data.classes(signal, len(data.totals))
        self._totals, self._seed = data.totals @ signal, seed
        self._blanks = np.tile(self.outcomes[data.n_observed :], repeats)
        slopes = self._photons @ (self._ratios / (1 + self.reach * self._ratios)) - self._totals
        self.pull = float((slopes[0] - slopes[self._blanks].mean()) / slopes[self._blanks].std())

    def scores(self, nodes: range) -> Scores:
        down, up = (max(error, 1e-3) / STEP for error in self.log_errors)
        below, above = (1 + min(round(3 * error), _MOST_SHIFT) for error in (down, up))
        grid = np.arange(nodes[0] - below, nodes[-1] + above + 1)
        logs = np.log1p(np.outer(self._ratios, np.exp(STEP * grid)))
        curves = self._photons @ logs - np.outer(self._totals, np.exp(STEP * grid))
        rng, count = np.random.default_rng(self._seed), len(self._blanks)
        brightness = np.exp(-STEP * rng.permutation(low_j_shifts(self.log_errors[0], count)))
        table, values = np.empty((len(nodes), len(curves))), np.empty((len(nodes), count))
        with_signal, rates, last = curves[self._blanks], np.outer(brightness, self._added), 0.0
        for index, node in enumerate(nodes):
            strength = math.exp(STEP * node)
            with_signal += rng.poisson(rates * (strength - last)) @ logs
            table[index], values[index] = (
                _slopes(rows, node - grid[0], down, up) for rows in (curves, with_signal)
            )
            last = strength
        return Scores(table, values, np.full(values.shape, 1 / count))


@kernel
def _slopes(curves: Floats, node: int, down: float, up: float) -> Floats:
    """At `node`, with the J-factor profiled. Its errors are in nodes."""
    costs, slopes = np.empty(curves.shape[1] + 2), np.empty(len(curves))
    for place in range(len(costs)):
        shift = place - 1 - node
        costs[place] = 0.5 * (shift / (up if shift > 0 else down)) ** 2
    for row in range(len(curves)):
        lower, upper = -np.inf, -np.inf
        for place in range(curves.shape[1]):
            lower = max(lower, curves[row, place] - costs[place + 2])
            upper = max(upper, curves[row, place] - costs[place])
        slopes[row] = (upper - lower) / (2 * STEP)
    return slopes


@kernel
def count_ratios(ratios: Floats, weights: Floats, nodes: Floats, histograms: Floats) -> None:
    """Fill `histograms[node, column]` with `weights[ratio, column]`, keeping the ratios' sum.

    Each ratio is shared between its two `nodes`, which are `STEP` apart in their logarithm.
    """
    histograms[:] = 0
    for row in range(len(ratios)):
        ratio, below = ratios[row], 0
        if ratio <= nodes[0]:
            lower, upper = ratio / nodes[0], 0.0
        else:
            below = min(int(math.log(ratio / nodes[0]) / STEP), len(nodes) - 2)
            upper = (ratio - nodes[below]) / (nodes[below + 1] - nodes[below])
            upper = min(max(upper, 0.0), 1.0)
            lower = 1 - upper
        for column in range(weights.shape[1]):
            histograms[below, column] += lower * weights[row, column]
            histograms[below + 1, column] += upper * weights[row, column]
