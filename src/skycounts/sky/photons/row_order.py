"""Sort streams of photon rows, and drop repeats, without holding them all."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

import numpy as np

from skycounts.core.arrays import Floats, Ints
from skycounts.core.errors import InputError
from skycounts.sky.intervals import Intervals
from skycounts.sky.io.long_tables import Rows, join, take

IDENTITY = ("TIME", "ENERGY", "RA", "DEC")  # photons that agree in these are one photon

_Result = TypeVar("_Result")
_BYTES_AT_ONCE = 2**25
_TWINS_BY_CHANCE = 10  # where times were rounded
_TIME_SLICES = 2**13


def each_once(rows: Rows) -> Rows:
    """Photons in order of time, without those that repeat another."""
    time = rows["TIME"].astype(float)
    if (np.diff(time) > 0).all():
        return rows
    order = np.argsort(time)
    same = np.diff(time[order]) == 0
    tied = np.flatnonzero(np.r_[same, False] | np.r_[False, same])
    keys = np.array([rows[name][order[tied]] for name in IDENTITY], dtype=float)
    within = np.lexsort(keys[::-1])
    order[tied] = order[tied][within]
    _require_one_processing(keys[:, within])
    repeats = tied[1:][~np.diff(keys[:, within], axis=1).any(axis=0)]
    return take(rows, np.delete(order, repeats))


def _require_one_processing(keys: Floats) -> None:
    """The LAT never records two photons at once, so near twins are one photon, processed twice."""
    steps = np.abs(np.diff(keys, axis=1))
    alike = (steps[0] == 0) & (steps[1] < 0.1 * keys[1, 1:]) & (steps[2:] < 1).all(axis=0)
    times = np.unique(keys[0, 1:][alike & steps.any(axis=0)])
    if len(times) >= _TWINS_BY_CHANCE:
        raise InputError(
            f"photons between MET {times[0]:.0f} and {times[-1]:.0f} occur twice, with slightly "
            "different energies or directions. The files hold two processings of the same time. "
            "Keep the newer one."
        )


class _OutOfOrder(Exception):
    pass


def with_each_once(
    consume: Callable[[Iterable[Rows]], _Result],
    blocks: Callable[[], Iterable[Rows]],
    times: Intervals,
    scratch: Path | None = None,
) -> _Result:
    """`consume` of the rows of `blocks()`, in order of time and without repeats.

    Rows that come in order, as those of weekly files do, pass straight through. At the first one
    that does not, `consume` is started again on rows that were sorted in the folder `scratch`.
    """

    def time_slice(rows: Rows) -> Ints:
        slices = np.interp(rows["TIME"], times.span, (0, _TIME_SLICES - 1))
        return np.asarray(slices, dtype=np.int16)

    try:
        return consume(_rising(blocks()))
    except _OutOfOrder:
        return consume(map(each_once, grouped(blocks(), time_slice, _TIME_SLICES, scratch)))


def _rising(blocks: Iterable[Rows]) -> Iterator[Rows]:
    last = -np.inf
    for rows in filter(len, blocks):
        if not (np.diff(rows["TIME"], prepend=last) > 0).all():
            raise _OutOfOrder
        last = rows["TIME"][-1]
        yield rows


def _batches(blocks: Iterable[Rows]) -> Iterator[Rows]:
    batch: list[Rows] = []
    size = 0
    for rows in filter(len, blocks):
        batch.append(rows)
        size += rows.nbytes
        if size >= _BYTES_AT_ONCE:
            yield join(batch, rows.dtype)
            batch, size = [], 0
    if batch:
        yield join(batch, batch[0].dtype)


def grouped(
    blocks: Iterable[Rows], bucket_of: Callable[[Rows], Ints], n_buckets: int, scratch: Path | None
) -> Iterator[Rows]:
    """The rows again, a few whole buckets at a time and in their order: a sort on disk."""
    with tempfile.TemporaryFile(dir=scratch) as spool:
        runs = []  # for each batch, the byte at which each bucket starts
        for rows in _batches(blocks):
            buckets, dtype = bucket_of(rows), rows.dtype
            first_rows = np.r_[0, np.cumsum(np.bincount(buckets, minlength=n_buckets))]
            runs.append(spool.tell() + first_rows * dtype.itemsize)
            spool.write(take(rows, np.argsort(buckets, kind="stable")).view(np.uint8).data)
        if not runs:
            return
        before = np.sum([run[:-1] - run[0] for run in runs], axis=0)
        _, firsts = np.unique(before // _BYTES_AT_ONCE, return_index=True)
        for low, high in pairwise([*firsts, n_buckets]):
            group = bytearray()
            for run in runs:
                spool.seek(run[low])
                group += spool.read(run[high] - run[low])
            yield np.frombuffer(group, dtype)
