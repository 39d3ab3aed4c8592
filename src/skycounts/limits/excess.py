"""Measure an excess: the mass and the strength that fit it best, and their contours."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skycounts.core.arrays import Floats
from skycounts.core.parallel.threads import thread_map
from skycounts.emission.dark_matter.spectra import Spectra
from skycounts.limits.dwarfs import DwarfData
from skycounts.limits.likelihood.joint import JointLikelihood, interval
from skycounts.limits.signal import Signals

_MASSES = 20  # in each pass
_FALLS = {68: -math.log(0.32), 95: -math.log(0.05)}  # of ln L, for two parameters


@dataclass(frozen=True, eq=False)
class Excess:
    """Intervals hold 68% for one parameter. All follow the asymptotic law."""

    ts: float
    mass: float  # GeV
    strength: float
    mass_interval: tuple[float, float]
    strength_interval: tuple[float, float]
    masses: Floats  # that were scanned, in rising order
    ts_by_mass: Floats
    # By percent: the least and greatest strength inside the contour, shape (masses, 2), or NaN.
    contours: Mapping[int, Floats]
    ts_by_dwarf: Floats  # each dwarf's part of `ts`

    @property
    def at_edge(self) -> bool:
        """Whether the masses that fit reach an end of those that were tested."""
        (low, high), (first, last) = self.mass_interval, self.masses[[0, -1]]
        return bool(first < last and (low < 1.001 * first or high > last / 1.001))


class _AtMass(NamedTuple):
    ts: float
    strengths: Floats
    log_likelihood: Floats
    ts_by_dwarf: Floats


def _at_mass(dwarfs: Sequence[DwarfData], signals: Sequence[Floats]) -> _AtMass:
    joint, by_dwarf = JointLikelihood(dwarfs, signals), np.zeros(len(dwarfs))
    by_dwarf[joint.rows] = 2 * joint.by_dwarf[:, joint.total.argmax()]
    return _AtMass(joint.ts, joint.strengths, joint.total, by_dwarf)


def measure_excess(dwarfs: Sequence[DwarfData], spectra: Spectra) -> Excess:
    """Where the spectra are known between their masses, the scan closes in on the best one."""
    scanned: dict[float, _AtMass] = {}

    def scan(some: Spectra | None) -> Floats:
        if some:
            signals = Signals(dwarfs, some)
            joints = thread_map(lambda i: _at_mass(dwarfs, signals.at(i)), signals.visible)
            scanned.update(zip(some.masses[signals.visible].tolist(), joints, strict=True))
        return np.array(sorted(scanned))

    low, high = spectra.masses.min(), spectra.masses.max()
    finer = spectra._between(low, high, _MASSES) if low < high else None
    masses = scan(spectra if len(spectra.masses) <= _MASSES or not finer else None)
    for _ in range(4 if finer else 0):
        masses = scan(finer)
        ts = np.array([scanned[mass].ts for mass in masses])
        first, last = np.flatnonzero(ts > ts.max() - 2.5 * _FALLS[95])[[0, -1]]
        if last - first >= _MASSES // 2:
            break
        low, high = masses[np.clip([first - 1, last + 1], 0, len(masses) - 1)]
        finer = spectra._between(low, high, _MASSES)

    joints = [scanned[mass] for mass in masses]
    ts = np.array([joint.ts for joint in joints])
    best = joints[int(ts.argmax())]

    def inside(fall: float) -> Floats:
        return np.array(
            [interval(j.strengths, j.log_likelihood, best.ts / 2 - fall) for j in joints]
        )

    fine = np.geomspace(masses[0], masses[-1], 20_000)
    likely = [*fine[np.interp(np.log(fine), np.log(masses), ts) > best.ts - 1], masses[ts.argmax()]]
    return Excess(
        best.ts,
        float(masses[ts.argmax()]),
        float(best.strengths[best.log_likelihood.argmax()]),
        (float(min(likely)), float(max(likely))),
        (float(np.nanmin(inside(0.5))), float(np.nanmax(inside(0.5)))),
        masses,
        ts,
        {percent: inside(fall) for percent, fall in _FALLS.items()},
        best.ts_by_dwarf,
    )
