"""Read Fermi-LAT photon (FT1) files and photon stores."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from skycounts.core.arrays import Bools, Floats
from skycounts.core.errors import InputError, about
from skycounts.core.parallel.threads import pieces, thread_map
from skycounts.core.progress import progress
from skycounts.core.units import QuantityLike, degrees
from skycounts.sky.intervals import Intervals
from skycounts.sky.io.filelists import FileNames, expand_files
from skycounts.sky.io.fitsfile import extension, is_simulated, open_fits
from skycounts.sky.io.long_tables import Column, Rows, TableFile, join, row_type, take
from skycounts.sky.photons.coverage import Coverage
from skycounts.sky.photons.cuts import Cuts, Range, require_pass8
from skycounts.sky.photons.event_bits import TypesLike, class_mask, type_cut, type_mask
from skycounts.sky.photons.gti import mission_time, times_in
from skycounts.sky.photons.photon_list import Photons, as_energy_range
from skycounts.sky.photons.row_order import IDENTITY, each_once
from skycounts.sky.photons.sky_index import SkyIndex, require_store_order
from skycounts.sky.sphere import ALL_SKY, Cone, unit_vectors

_KEPT = (*IDENTITY, "L", "B", "ZENITH_ANGLE", "EVENT_CLASS", "EVENT_TYPE")


def read_photons(
    files: FileNames, *, good_times: Intervals | None = None, **selection: Any
) -> Photons:
    """Read FT1 files, gzipped or not, or a store. A photon that is in several files is kept once.

    Parameters
    ----------
    files
        Paths, glob patterns or list files.
    good_times
        Keep only photons in these intervals. Those of each file's GTI table always apply.
    selection
        The arguments of `select_cuts`, such as `cone`, `energy` and `max_zenith`.
    """
    return PhotonFiles(files).read(select_cuts(**selection), good_times)


def select_cuts(
    *,
    cone: Cone | None = None,
    energy: QuantityLike = None,
    time: Sequence[Any] | None = None,
    max_zenith: QuantityLike = None,
    event_class: int | str | None = None,
    event_types: TypesLike | None = None,
    complete: bool = False,
) -> Cuts:
    """The cuts of a selection. What is left out is not cut.

    Parameters
    ----------
    energy, time
        Keep low < value <= high. Times are mission times in s, or ISO dates.
    max_zenith
        Keep zenith angles up to this, which removes the Earth's limb.
    event_class, event_types
        Names such as "SOURCE" and ["FRONT", "BACK"], or masks such as 128 and 3.
    complete
        Vouch that the files were cut only as their headers say: empty sky is then no error.

    Examples
    --------
    >>> cuts = select_cuts(energy=["1 GeV", "100 GeV"], event_class="SOURCE", event_types="FRONT")
    >>> cuts.energy, cuts.event_class, cuts.event_type
    ((1000.0, 100000.0), 128, 1)
    """
    return Cuts(
        cone=cone if cone and cone.radius < 180 else None,
        energy=Cuts.energy if energy is None else as_energy_range(energy),
        zenith=Cuts.zenith if max_zenith is None else (0.0, degrees(max_zenith)),
        time=Cuts.time if time is None else as_time_range(time),
        event_class=None if event_class is None else class_mask(event_class),
        event_type=None if event_types is None else type_mask(event_types),
        complete=complete,
    )


def as_time_range(time: Sequence[Any]) -> Range:
    limits = [mission_time(limit) for limit in time]
    if len(limits) != 2 or limits[0] >= limits[1]:
        raise InputError("a time range is [start, stop] with start < stop.")
    return limits[0], limits[1]


@dataclass(frozen=True, eq=False)
class _File:
    table: TableFile
    coverage: Coverage
    index: SkyIndex | None


class PhotonFiles:
    """FT1 files or stores whose headers have been read. Open them once, and read many cones.

    Parameters
    ----------
    files
        Paths, glob patterns or list files.
    """

    def __init__(self, files: FileNames) -> None:
        paths, opened = expand_files(files), []
        with progress("Opening photon files", len(paths)) as advance:
            for path in paths:
                opened.append(_open(path))
                advance(1)
        self._files = sorted(opened, key=lambda file: file.coverage.times.span)

    @property
    def is_store(self) -> bool:
        """Whether this is one store, in which no photon is repeated."""
        return len(self._files) == 1 and self._files[0].index is not None

    def columns(self, among: Sequence[str] | None = None) -> list[Column]:
        """The columns of fixed size that all files have."""
        shared = set.intersection(*(set(file.table.names) for file in self._files))
        return [
            (name, form, unit)
            for name, form, unit in self._files[0].table.columns
            if name in shared and (among is None or name in among) and not {"P", "Q"} & set(form)
        ]

    def coverage(self, wanted: Cuts, good_times: Intervals | None = None) -> tuple[Coverage, ...]:
        """What each file holds after the cuts `wanted`, bar that on zenith angle."""
        covered = tuple(self._narrowed(file, wanted, good_times) for file in self._files)
        in_time = tuple(file for file in covered if len(file.times))
        if not in_time:
            times = Intervals.union([file.coverage.times for file in self._files])
            raise InputError(
                f"no good time is left of the photons' {times}. Check the time range and filter."
            )
        return in_time

    @staticmethod
    def _narrowed(file: _File, wanted: Cuts, good_times: Intervals | None) -> Coverage:
        stated = file.coverage
        with about(file.table.path):
            cuts = stated.cuts.narrowed(replace(wanted, zenith=Cuts.zenith))
        if cuts.energy[0] >= cuts.energy[1]:  # the file plays no part; errors cite its own range
            cuts = replace(cuts, energy=stated.cuts.energy)
        times = stated.times if wanted.time == Cuts.time else stated.times.clipped(*wanted.time)
        if good_times is not None and good_times is not times:
            times = times & good_times.clipped(*times.span)
        return replace(stated, cuts=cuts, times=times)

    def blocks(
        self, wanted: Cuts, good_times: Intervals | None, columns: Sequence[Column]
    ) -> Iterator[Rows]:
        """The rows that pass, file after file. Repeated photons are still among them."""
        with progress("Reading photons", len(self._files)) as advance:
            for file in self._files:
                times = self._narrowed(file, wanted, good_times).times
                cone = file.coverage.cuts.cone or ALL_SKY
                if len(times) and cone.touches(wanted.cone or cone):
                    yield from _blocks_of(file, wanted, times, row_type(columns))
                advance(1)

    def read(self, wanted: Cuts, good_times: Intervals | None = None) -> Photons:
        """The photons that pass: in order of time, or from one store in the store's order."""
        coverage, columns = self.coverage(wanted, good_times), self.columns(_KEPT)
        rows = join(list(self.blocks(wanted, good_times, columns)), row_type(columns))
        if not self.is_store:
            rows = each_once(rows)
        directions = np.empty((3, len(rows)))

        def convert(piece: slice) -> None:
            directions[:, piece] = unit_vectors(rows["RA"][piece], rows["DEC"][piece])

        thread_map(convert, pieces(len(rows), 2**14))
        return Photons(
            directions,
            rows["ENERGY"].astype(float),
            coverage,
            None if wanted.zenith == Cuts.zenith else wanted.zenith[1],
            {name: rows[name] for name, _, _ in columns if name != "ENERGY"},
            wanted.cone,
        )


def _open(path: Path) -> _File:
    with open_fits(path) as hdus:
        events = extension(hdus, "EVENTS")
        table = TableFile.of(path, events)
        require_pass8(_reconstruction(events.header, table), "photons")
        table.require(*IDENTITY, "ZENITH_ANGLE", *{"L", "B"}.intersection(table.names))
        cuts = Cuts.from_header(events.header)
        times = times_in(hdus).clipped(*cuts.time)
        coverage = Coverage(path.name, cuts, times, is_simulated(hdus), from_header=True)
        return _File(table, coverage, SkyIndex.in_file(hdus))


def _reconstruction(header: fits.Header, table: TableFile) -> str | None:
    """Files from before Pass 7 have no PASS_VER, and number their classes in a short integer."""
    if (stated := header.get("PASS_VER")) and stated != "NONE":
        return str(stated)
    named = " ".join(map(str, [*header["DIFRSP*"].values(), *header["DSTYP*"].values()]))
    if found := re.search(r"\bP[678][A-Z0-9]*(_V\d+)?", named):
        return found[0]
    numbered = any(name == "EVENT_CLASS" and form[-1] == "I" for name, form, _ in table.columns)
    old = "CTBCLASSLEVEL" in table.names or (numbered and "EVENT_TYPE" not in table.names)
    return "Pass 6" if old else None


def _blocks_of(
    file: _File, wanted: Cuts, times: Intervals, dtype: np.dtype[np.void]
) -> Iterator[Rows]:
    cuts = _still_to_apply(file, wanted)
    if file.index is None:
        return file.table.map(partial(_chosen, cuts, times, dtype))
    narrower = times if times.duration < file.coverage.times.duration else None

    def choose(rows: Rows) -> Rows:
        require_store_order(rows)
        return _chosen(cuts, narrower, dtype, rows)

    return file.table.map(choose, file.index.parts(cuts.cone) if cuts.cone else None)


def _still_to_apply(file: _File, wanted: Cuts) -> Cuts:
    """`wanted` without the masks that the file has been through already."""
    stated, types = file.coverage.cuts, type_cut(wanted.event_type)
    masks = {
        "EVENT_CLASS": None if wanted.event_class == stated.event_class else wanted.event_class,
        "EVENT_TYPE": None if types == stated.event_type else types,
    }
    with about(file.table.path):
        file.table.require(*(name for name, mask in masks.items() if mask))
    return replace(wanted, event_class=masks["EVENT_CLASS"], event_type=masks["EVENT_TYPE"])


def _chosen(cuts: Cuts, times: Intervals | None, dtype: np.dtype[np.void], rows: Rows) -> Rows:
    time, energy, ra, dec = (rows[name].astype(float) for name in IDENTITY)
    if not np.isfinite(time + energy + ra + dec).all():
        raise InputError("some photons have no finite time, energy or position.")
    keep = _between(energy, cuts.energy) & _between(time, cuts.time)
    if cuts.zenith != Cuts.zenith:
        keep &= rows["ZENITH_ANGLE"].astype(float) <= cuts.zenith[1]
    for name, mask in (("EVENT_CLASS", cuts.event_class), ("EVENT_TYPE", cuts.event_type)):
        if mask:
            keep &= rows[name].astype(np.int64) & mask != 0
    if cuts.cone:
        keep &= np.abs(dec - cuts.cone.dec) <= cuts.cone.radius
    index = np.flatnonzero(keep)
    if cuts.cone:
        index = index[cuts.cone.contains(unit_vectors(ra[index], dec[index]))]
    if times is not None:
        index = index[times.contains(time[index])]
    chosen = take(rows, index)
    return chosen if chosen.dtype == dtype else chosen[list(dtype.names or ())].astype(dtype)


def _between(values: Floats, limits: Range) -> Bools:
    return (values > limits[0]) & (values <= limits[1])
