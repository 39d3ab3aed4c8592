"""Sets of time intervals, such as good time intervals (GTIs)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from skycounts.core.arrays import Bools, Floats


@dataclass(frozen=True, eq=False)
class Intervals:
    """Sorted intervals that neither overlap nor touch, in s. Build them with `merged`."""

    start: Floats
    stop: Floats

    @classmethod
    def merged(cls, start: ArrayLike, stop: ArrayLike) -> Self:
        """The union of intervals given in any order."""
        starts, stops = np.asarray(start, dtype=float), np.asarray(stop, dtype=float)
        real = stops > starts
        starts, stops = np.sort(starts[real], kind="stable"), np.sort(stops[real], kind="stable")
        if not len(starts):
            return cls(starts, stops)
        gap = starts[1:] > stops[:-1]
        return cls(starts[np.r_[True, gap]], stops[np.r_[gap, True]])

    @classmethod
    def union(cls, sets: "list[Intervals]") -> Self:
        return cls.merged(
            np.concatenate([[], *(each.start for each in sets)]),
            np.concatenate([[], *(each.stop for each in sets)]),
        )

    def __invert__(self) -> "Intervals":
        return Intervals.merged(np.r_[-np.inf, self.stop], np.r_[self.start, np.inf])

    def __and__(self, other: "Intervals") -> "Intervals":
        return ~Intervals.union([~self, ~other])

    @property
    def duration(self) -> float:
        return float(np.sum(self.stop - self.start))

    def contains(self, times: Floats) -> Bools:
        """Whether each time is inside an interval, end points included."""
        return np.searchsorted(self.start, times, "right") > np.searchsorted(self.stop, times)
