"""The dwarfs' likelihoods against the strength of one spectrum, with their J-factors profiled.

Each J-factor has a Gaussian likelihood in log J, with its own width on each side. There is no
factor of 1 / J, as in Albert et al. (2017).
"""

import math
from collections.abc import Sequence

import numpy as np

from skycounts.core.arrays import Floats, Ints
from skycounts.core.kernels import kernel
from skycounts.limits.dwarfs import DwarfData

_STEP = 0.02  # in ln(strength)
_FAINTER, _BRIGHTER = 350, 200  # steps about a dwarf's reach
_DEEP = 30.0  # a fall in ln L that no result depends on


class JointLikelihood:
    """`by_dwarf[dwarf, node]` is ln L at `strengths[node]`, against no signal."""

    def __init__(self, dwarfs: Sequence[DwarfData], signals: Sequence[Floats]) -> None:
        self.rows = [row for row, signal in enumerate(signals) if signal.any()]
        curves = [_curve(dwarfs[row], signals[row]) for row in self.rows]
        errors = np.maximum([dwarfs[row].dwarf.log_errors for row in self.rows], 1e-3) / _STEP
        starts = np.array([start for start, _ in curves])
        ends = starts + [len(curve) for _, curve in curves] + 3 * errors[:, 0]
        self.strengths = np.exp(_STEP * np.arange(starts.min(), int(ends.max())))
        self.by_dwarf = np.empty((len(curves), len(self.strengths)))
        self._best_j = np.empty(self.by_dwarf.shape, np.int32)
        self._offsets = starts - starts.min()
        for index, (_, curve) in enumerate(curves):
            (down, up), out = errors[index], self.by_dwarf[index]
            _profile(curve, self._offsets[index], down, up, out, self._best_j[index])
        self.total = self.by_dwarf.sum(axis=0)

    @property
    def ts(self) -> float:
        return float(2 * max(self.total.max(), 0))

    def amplitude(self, index: int, strength: float) -> float:
        """The strength times the profiled J-factor of one dwarf, over its central one."""
        node = np.searchsorted(self.strengths[:-1], strength)
        return float(self.strengths[self._offsets[index] + self._best_j[index, node]])

    def limit(self, curve: Floats, fall: float) -> float:
        """Where `curve` has fallen by `fall` from its peak, for good."""
        return interval(self.strengths, curve, max(curve.max(), 0) - fall)[1]


def interval(strengths: Floats, curve: Floats, level: float) -> tuple[float, float]:
    """The least and the greatest strength at which `curve` reaches `level`; NaN if none."""
    if not len(above := np.flatnonzero(curve >= level)):
        return math.nan, math.nan

    def crossing(inside: int, outside: int) -> float:
        share = (curve[inside] - level) / (curve[inside] - curve[outside])
        return float(strengths[inside] * math.exp(_STEP * share * (outside - inside)))

    first, last = above[[0, -1]].tolist()
    return (
        crossing(first, first - 1) if first and level > 0 else 0.0,
        crossing(last, last + 1) if last + 1 < len(curve) else math.inf,
    )


def _curve(data: DwarfData, signal: Floats) -> tuple[int, Floats]:
    """The first node, and ln L from there until it has fallen far."""
    start = round(math.log(data.reach(signal)) / _STEP) - _FAINTER
    for count in _FAINTER + _BRIGHTER * np.arange(1, 6):
        curve = data.log_likelihood(signal, np.exp(_STEP * (start + np.arange(count))))
        if curve[-1] < -_DEEP:
            break
    return start, curve


@kernel
def _profile(curve: Floats, offset: int, down: float, up: float, out: Floats, best: Ints) -> None:
    """For each node of `out`, the highest sum of `curve` and the J-factor's log-likelihood.

    `curve` starts at the node `offset`, and is 0 before. The errors are in nodes. The best place
    never falls as the node rises, so two nodes that are done bound the search between them.
    """
    stride, costs = 1, (0.5 / down**2, 0.5 / up**2)
    while 2 * stride <= len(out):
        stride *= 2
    while stride:
        for node in range(stride - 1, len(out), 2 * stride):
            first = best[node - stride] if node >= stride else 0
            last = best[node + stride] if node + stride < len(out) else len(curve) - 1
            top, chosen = -np.inf, first
            for place in range(first, last + 1):
                shift = place + offset - node
                value = curve[place] - shift * shift * (costs[1] if shift > 0 else costs[0])
                if value > top:
                    top, chosen = value, place
            out[node], best[node] = max(top, 0.0) if node < offset else top, chosen
        stride //= 2
