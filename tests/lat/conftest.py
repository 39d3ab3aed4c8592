from types import SimpleNamespace

import pytest
from synthetic_lat import (
    photon_rows,
    spacecraft_rows,
    write_caldb,
    write_events,
    write_spacecraft,
)

from skycounts.sky import Intervals


@pytest.fixture(scope="session")
def day(tmp_path_factory):
    """One simulated day of all-sky photons, with spacecraft and CALDB files."""
    folder = tmp_path_factory.mktemp("one day")  # paths with spaces just work
    attitude = spacecraft_rows()
    attitude["DATA_QUAL"][300:420] = 0
    times = Intervals.merged(attitude["START"], attitude["STOP"])
    photons = photon_rows(60_000)
    photons = photons[times.contains(photons["TIME"])]
    good = list(zip(times.start, times.stop, strict=True))
    return SimpleNamespace(
        attitude=attitude,
        photons=photons,
        good=good,
        events=write_events(folder / "all photons.fits", photons, good),
        spacecraft=write_spacecraft(folder / "space craft.fits", attitude),
        caldb=write_caldb(folder / "cal db"),
    )
