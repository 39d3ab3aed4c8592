"""Write simulated photons as FT1 files, in memory that does not grow with their number."""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from skycounts.lat.simulate.photons import EVENT, PhotonSimulator, time_at
from skycounts.sky.intervals import Intervals
from skycounts.sky.photons.ft1_writer import write_photons

PHOTONS_PER_FILE = 2_000_000
_PERIODS = 64


def write_simulated_photons(
    simulator: PhotonSimulator, path_of: Callable[[str], Path], seed: int = 0
) -> dict[Path, int]:
    """Write photons_00.fits, photons_01.fits and so on. Returns the photons in each file.

    Like the mission's weekly files, each holds the whole cone for one period. `path_of` gives the
    path for a file's name, as `folder.joinpath` does.
    """
    edges = time_at(simulator.times, np.linspace(0, 1, _PERIODS + 1))
    folder, sizes = path_of("photons_00.fits").parent, np.zeros(_PERIODS, int)
    with ExitStack() as stack:
        spools = [stack.enter_context(tempfile.TemporaryFile(dir=folder)) for _ in sizes]
        for events in simulator.pieces(seed):
            events = events[np.argsort(events["time"], kind="stable")]
            batches = np.split(events, np.searchsorted(events["time"], edges[1:-1], "right"))
            for spool, batch in zip(spools, batches, strict=True):
                spool.write(batch.tobytes())
            sizes += [len(batch) for batch in batches]
        written: dict[Path, int] = {}
        file_of_period = (np.cumsum(sizes) - sizes) // PHOTONS_PER_FILE
        for file in np.unique(file_of_period):
            periods = np.flatnonzero(file_of_period == file)
            for period in periods:
                spools[period].seek(0)
            events = np.frombuffer(b"".join(spools[period].read() for period in periods), EVENT)
            span = Intervals.merged([edges[periods[0]]], [edges[periods[-1] + 1]])
            path = path_of(f"photons_{len(written):02}.fits")
            write_photons(path, simulator.as_photons(events, simulator.times & span))
            written[path] = len(events)
    return written
