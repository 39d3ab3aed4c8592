"""Where a fit has ended: the model, what was free, and how the parameters hang together."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from skycounts.core.arrays import Floats, frozen
from skycounts.emission.sources.source import Source
from skycounts.templatefit.fit_state import FitState, FreeSet

# A source follows another in a profile if their parameters overlap by more than this. One that is
# held changes the other's variance by about the square of their overlap.
_OVERLAP_IN_FINAL_FIT = 0.003
_OVERLAP = 0.05


class Solution:
    """Nothing may move `state` once it is here. `free` are the parameters of the final fit."""

    def __init__(self, state: FitState, free: FreeSet) -> None:
        self.state, self.free = state.copy(), {name: tuple(names) for name, names in free.items()}
        labels, covariance, self._overlaps = state.covariance(state.adjusted)
        self.labels, self.covariance = tuple(labels), frozen(covariance)
        self._rows: dict[str, list[int]] = {}
        for row, (name, _) in enumerate(labels):
            self._rows.setdefault(name, []).append(row)

    def covariance_of(self, name: str) -> tuple[list[str], Floats]:
        """The fitted parameters of one source, and their block of the covariance."""
        rows = self._rows.get(name, [])
        return [self.labels[row][1] for row in rows], self.covariance[np.ix_(rows, rows)]

    def with_errors(self, source: Source) -> Source:
        """With its parameters' errors, and those of the final fit marked as free."""
        spectrum, (names, covariance) = source.spectrum, self.covariance_of(source.name)
        errors = dict(zip(names, np.sqrt(covariance.diagonal()).tolist(), strict=True))
        free = self.free.get(source.name, ())
        spectrum = spectrum.changed("error", dict.fromkeys(spectrum.parameters, math.nan) | errors)
        marks = {name: name in free for name in spectrum.parameters}
        return replace(source, spectrum=spectrum.changed("free", marks))

    def refitted_with(self, name: str, *, all_final: bool = False) -> dict[str, Sequence[str]]:
        """What moves when one source is studied: its own parameters first, its norm among them.

        The others are the fitted sources that overlap with it, and with `all_final` every source
        of the final fit.
        """
        adjusted, rows = self.state.adjusted, self._rows.get(name, [])
        norm = self.state.term(name).source.spectrum.norm
        moving: dict[str, Sequence[str]] = {name: sorted({norm, *adjusted.get(name, ())})}
        overlaps = self._overlaps[rows].max(axis=0, initial=0)
        for other, columns in self._rows.items():
            term, overlap = self.state.term(other), overlaps[columns].max()
            final = other in self.free
            least = _OVERLAP_IN_FINAL_FIT if final and name in self.free else _OVERLAP
            if other != name and (overlap > least or (final and (all_final or not rows))):
                norm = term.source.spectrum.norm  # a shape cannot be fitted from no counts
                moving[other] = (
                    [norm] if term.npred < 1 and norm in adjusted[other] else adjusted[other]
                )
        return moving
