"""Spacecraft (FT2) files: good times, and where the LAT pointed during them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from skycounts.core.arrays import Floats, Ints
from skycounts.core.errors import InputError, about, unknown
from skycounts.core.progress import progress
from skycounts.lat.pointing.filters import STANDARD_FILTER, Filter
from skycounts.sky.intervals import Intervals
from skycounts.sky.io.filelists import FileNames, expand_files
from skycounts.sky.io.fitsfile import extension, open_fits
from skycounts.sky.io.long_tables import Rows, TableFile

_ANGLES = ("RA_SCZ", "DEC_SCZ", "RA_ZENITH", "DEC_ZENITH")
# The data server's spacecraft files end up to a row short of its photon files, and have rare holes.
_SLACK_AT_ENDS = 60.0  # s
_SHARE_IN_HOLES = 1e-3


@dataclass(frozen=True, eq=False)
class Pointings:
    """Rows of a spacecraft file, each counted for its part inside the good times."""

    angles: NDArray[np.float32]  # (n, 4): RA and Dec of the z axis, then of the zenith
    seconds: Floats  # (n, 2): livetime, and livetime weighted with the live fraction
    periods: NDArray[np.int32] | None = None  # of each row: how many edges of time lie before it


class Spacecraft:
    """FT2 files, in any order and overlapping or not. Rows are streamed when they are needed.

    Parameters
    ----------
    files
        Paths, glob patterns or list files.
    """

    def __init__(self, files: FileNames) -> None:
        self._tables = [_open(path) for path in expand_files(files)]
        self._filtered: dict[str, tuple[Intervals, Intervals]] = {}

    @property
    def n_rows(self) -> int:
        """Of all files together."""
        return sum(table.length for table in self._tables)

    def good_times(
        self, condition: Filter | str = STANDARD_FILTER, within: Intervals | None = None
    ) -> Intervals:
        """The times of the rows that pass `condition`, as gtmktime gives them.

        With `within`, the photons' times, only those; it is an error if the files miss them.
        """
        condition = Filter(condition) if isinstance(condition, str) else condition
        if condition.text not in self._filtered:
            self._filtered[condition.text] = self._filter(condition)
        _, good = self._filtered[condition.text]
        if within is None:
            return good
        self.require_cover(within)
        return good & within

    def _filter(self, condition: Filter) -> tuple[Intervals, Intervals]:
        def split(rows: Rows) -> tuple[Intervals, Intervals]:
            start, stop = _times(rows)
            columns = {
                name: rows[name] == b"T" if rows.dtype[name] == "S1" else rows[name].astype(float)
                for name in condition.columns
            }
            keep = np.broadcast_to(condition.passes(columns), start.shape)
            return Intervals.merged(start, stop), Intervals.merged(start[keep], stop[keep])

        pieces: list[tuple[Intervals, Intervals]] = []
        with progress("Finding good times", self.n_rows) as advance:
            for table in self._tables:
                plain = [name for name in table.names if not table.dtype[name].shape]
                for name in sorted(condition.columns - set(plain)):
                    with about(table.path):
                        raise unknown("column in the filter", name, plain)
                pieces += table.map(split)
                advance(table.length)
        recorded, good = (Intervals.union([piece[k] for piece in pieces]) for k in (0, 1))
        failed = Intervals.union([whole & ~passed for whole, passed in pieces])
        return recorded, good & ~failed  # of two processings, either may have flagged a row

    def require_cover(self, needed: Intervals) -> None:
        """Raise unless there are rows for the times `needed`."""
        if not self._filtered:
            self.good_times("T")
        recorded, _ = next(iter(self._filtered.values()))
        missing = needed & ~recorded
        beyond = missing.duration - missing.clipped(*recorded.span).duration
        allowed = 2 * _SLACK_AT_ENDS + _SHARE_IN_HOLES * needed.duration
        if beyond > _SLACK_AT_ENDS or missing.duration > allowed:
            name = self._tables[0].path.name + " and the others" * (len(self._tables) > 1)
            raise InputError(
                f"the spacecraft data ({name}: {recorded}) do not cover the photons' times: "
                f"{missing} are missing. Add spacecraft files, or narrow the time range."
            )

    def pointings(self, times: Intervals, edges: Floats | None = None) -> Pointings:
        """The rows with livetime inside `times`. Time that several rows cover counts once.

        Rows are split at `edges`, which are rising mission times in s.
        """
        room = self.n_rows + (0 if edges is None else len(edges))
        angles, seconds = np.empty((room, 4), np.float32), np.empty((room, 2))
        periods = np.empty(room, np.int32)
        count, counted, latest = 0, list[Intervals](), -np.inf
        for start, stop, live_fraction, block_angles in self._blocks():
            fresh = times
            if start[0] < latest:
                counted = [Intervals.union(counted)]
                span = start[0], stop.max()
                fresh = times.clipped(*span) & ~counted[0].clipped(*span)
            counted.append(Intervals.merged(start, stop))
            latest = max(latest, stop.max())
            unseen = np.clip(np.r_[-np.inf, np.maximum.accumulate(stop)[:-1]], start, stop)
            if edges is not None:
                row, period, unseen, stop = _split(unseen, stop, edges)
                live_fraction, block_angles = live_fraction[row], block_angles.take(row, 0)
            live = fresh.time_within(unseen, stop) * live_fraction
            used = np.flatnonzero(live)
            piece = slice(count, count := count + len(used))
            angles[piece] = block_angles[used]
            if edges is not None:
                periods[piece] = period[used]
            seconds[piece, 0], seconds[piece, 1] = live[used], (live * live_fraction)[used]
            if not (np.isfinite(angles[piece]).all() and (seconds[piece] > 0).all()):
                raise InputError(
                    f"spacecraft rows between MET {start[0]:.0f} and {stop.max():.0f} have no "
                    "valid attitude or livetime. Leave them out with the filter."
                )
        return Pointings(
            angles[:count], seconds[:count], None if edges is None else periods[:count]
        )

    def _blocks(self) -> Iterator[tuple[Floats, Floats, Floats, NDArray[np.float32]]]:
        def unpack(rows: Rows) -> tuple[Floats, Floats, Floats, NDArray[np.float32]]:
            start, stop = _times(rows)
            order = np.argsort(start, kind="stable")
            order = order[(stop > start)[order]]
            angles = np.stack([rows[name] for name in _ANGLES], axis=1, dtype=np.float32)
            start, stop = start[order], stop[order]
            return start, stop, rows["LIVETIME"][order] / (stop - start), angles.take(order, 0)

        with progress("Reading pointings", self.n_rows) as advance:
            for table in self._tables:
                yield from (block for block in table.map(unpack) if len(block[0]))
                advance(table.length)


def _split(start: Floats, stop: Floats, edges: Floats) -> tuple[Ints, Ints, Floats, Floats]:
    """The pieces of spans between `edges`: the span of each, its period, its start and its stop."""
    first = np.searchsorted(edges, start, "right")
    counts = np.maximum(np.searchsorted(edges, stop) - first + 1, 0)
    span = np.repeat(np.arange(len(start)), counts)
    period = np.arange(len(span)) + (first + counts - np.cumsum(counts))[span]
    limits = np.r_[-np.inf, edges, np.inf]
    low, high = np.maximum(start[span], limits[period]), np.minimum(stop[span], limits[period + 1])
    return span, period, low, high


def _open(path: Path) -> TableFile:
    with open_fits(path) as hdus:
        table = TableFile.of(path, extension(hdus, "SC_DATA"))
        table.require("START", "STOP", "LIVETIME", *_ANGLES)
        return table


def _times(rows: Rows) -> tuple[Floats, Floats]:
    start, stop = rows["START"].astype(float), rows["STOP"].astype(float)
    if not np.isfinite(start + stop).all():
        raise InputError("some rows have no finite START or STOP. Download the file again.")
    return start, stop
