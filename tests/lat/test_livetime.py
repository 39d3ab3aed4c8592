import numpy as np
import pytest
from astropy.io import fits
from synthetic_lat import DAY, T0, YEAR, spacecraft_rows, vectors, write_spacecraft

from skycounts import lat, sky
from skycounts.core.errors import InputError
from skycounts.core.parallel.threads import use_threads


def row_by_row(rows, times, directions, max_zenith, n_bins):
    """The definition, with no grouping."""
    overlap = np.minimum(rows["STOP"][:, None], times.stop) - np.maximum(
        rows["START"][:, None], times.start
    )
    fraction = rows["LIVETIME"] / (rows["STOP"] - rows["START"])
    live = np.maximum(overlap, 0).sum(axis=1) * fraction
    axis, zenith = (vectors(rows[f"RA_{n}"], rows[f"DEC_{n}"]) for n in ("SCZ", "ZENITH"))
    seconds = np.zeros((2, directions.shape[1], n_bins))
    for pixel, direction in enumerate(directions.T):
        mu = direction @ axis
        seen = (mu > 0) & (direction @ zenith > np.cos(np.radians(max_zenith)))
        bins = (n_bins * np.sqrt(1 - mu[seen])).astype(int)
        for table, weight in enumerate((live, live * fraction)):
            seconds[table, pixel] = np.bincount(bins, weight[seen], n_bins)
    return seconds


def cube(path, times=None, **options):
    spacecraft = lat.Spacecraft(path)
    return lat.compute_livetime(
        spacecraft, times or spacecraft.good_times(), **({"nside": 4} | options)
    )


@pytest.mark.parametrize(
    ("start", "days", "max_zenith", "n_bins"),
    [
        (T0, 1, 90, 40),
        (T0 + 11 * YEAR, 60, 105, 40),
        (T0 + 2 * YEAR, 21, 180, 7),
        (T0, 2, 3, 200),
        (T0, 2, 179, 1),
    ],
)
def test_grouping_changes_nothing(tmp_path, start, days, max_zenith, n_bins):
    rows = spacecraft_rows(start, days * DAY)
    edges = start + np.sort(np.random.default_rng(1).uniform(0, days * DAY, 20))
    whole = sky.Intervals.merged(edges[::2], edges[1::2])  # these cut through rows
    path = write_spacecraft(tmp_path / "ft2.fits", rows)
    ours = cube(
        path, whole & lat.Spacecraft(path).good_times("T"), max_zenith=max_zenith, n_bins=n_bins
    )
    expected = row_by_row(rows, whole, ours.grid.vectors(np.arange(192)), max_zenith, n_bins)
    assert expected.any()
    np.testing.assert_allclose(ours.seconds, expected, rtol=1e-7, atol=1e-6)
    np.testing.assert_array_equal(ours.seconds == 0, expected == 0)


def test_threads_and_fields_change_nothing(day):
    with use_threads(1):
        whole = cube(day.spacecraft, nside=16)
    cone = sky.Cone(359, 86, 12)
    with use_threads(3):
        part = cube(day.spacecraft, nside=16, cones=[cone])
    computed = np.isfinite(part.seconds)
    assert computed.mean() < 0.05
    np.testing.assert_array_equal(part.seconds[computed], whole.seconds[computed])
    part.pixels_at(cone.spiral(20_000, np.array([0.999, 0.5])))
    with pytest.raises(InputError, match="another or a smaller field"):
        part.at(vectors(0, 0))


def test_overlapping_and_shuffled_files_count_each_second_once(day, tmp_path):
    rows, rng = day.attitude, np.random.default_rng(0)
    repeated = rows[rng.permutation(np.r_[900:1500, 1000:1100])]
    parts = {"late": rows[1400:], "early": rows[:1000], "merged": repeated, "none": rows[:0]}
    files = [write_spacecraft(tmp_path / f"{name}.fits", part) for name, part in parts.items()]
    np.testing.assert_allclose(cube(files).seconds, cube(day.spacecraft).seconds, atol=1e-5)


def test_rows_without_attitude_are_refused_unless_filtered(day, tmp_path):
    rows = day.attitude.copy()
    rows["RA_SCZ"][310] = np.nan  # of bad quality
    assert np.isfinite(cube(write_spacecraft(tmp_path / "a.fits", rows)).seconds).all()
    rows["RA_SCZ"][10] = np.nan
    with pytest.raises(InputError, match="no valid attitude"):
        cube(write_spacecraft(tmp_path / "b.fits", rows))


def test_files_have_the_official_layout(day, tmp_path):
    healpy = pytest.importorskip("healpy")
    ours, path = cube(day.spacecraft, max_zenith=100), tmp_path / "cube.fits"
    lat.write_livetime(path, ours)
    with fits.open(path) as hdus:
        table = hdus["WEIGHTED_EXPOSURE"].data
        position = healpy.pix2ang(4, np.arange(192), nest=True, lonlat=True)
        np.testing.assert_allclose([table["RA"], table["DEC"]], position, atol=1e-4)
        ring = healpy.nest2ring(4, np.arange(192))
        np.testing.assert_allclose(table["COSBINS"], ours.seconds[1, ring], rtol=1e-7)
        assert hdus["CTHETABOUNDS"].data["CTHETA_MAX"][0] == 1
    back = lat.read_livetime(path)
    np.testing.assert_allclose(back.seconds, ours.seconds, rtol=1e-7)
    assert (back.max_zenith, back.times.duration) == (100, ours.times.duration)
    fits.setval(path, "ZENMIN", value=20.0, extname="EXPOSURE")
    with pytest.raises(InputError, match="least zenith"):
        lat.read_livetime(path)


def test_time_bins_follow_the_definition(day, tmp_path, monkeypatch):
    later = write_spacecraft(tmp_path / "later.fits", day.attitude[1000:])
    spacecraft = lat.Spacecraft([later, day.spacecraft])  # out of order, and overlapping
    observation = lat.Observation(spacecraft=spacecraft, caldb=day.caldb, irfs="P8R3_SOURCE_V3")
    cone, times = sky.Cone(40, 20, 5), spacecraft.good_times()
    # Bins that touch, leave a gap, lie within one row, and lie beyond the data.
    starts = T0 + np.array([-50, 20_007, 50_011, 60_001, 60_009, 2 * DAY])
    stops = T0 + np.array([20_007, 41_000.5, 60_001, 60_009, DAY, 3 * DAY])
    places = cone.spiral(9, np.array([0.5, 0.5]))
    found = observation.livetime_by_time(cone, starts, stops, places)
    for seconds, start, stop in zip(found, starts, stops, strict=True):
        expected = row_by_row(day.attitude, times.clipped(start, stop), places, 90, 40)
        np.testing.assert_allclose(seconds, expected, rtol=1e-6, atol=1e-5)
    assert found[[0, 1, 2, 4]].any(axis=(1, 2, 3)).all()

    whole = lat.compute_livetime(spacecraft, times, cones=[cone])
    monkeypatch.setattr(lat.Spacecraft, "pointings", None)  # the files are not read again
    np.testing.assert_allclose(observation.instrument(cone).livetime.seconds, whole.seconds, 1e-7)
    with pytest.raises(InputError, match="must not overlap"):
        observation.livetime_by_time(cone, [0, 5], [6, 9], places)


def test_a_row_that_either_processing_flags_is_bad(day, tmp_path):
    older = day.attitude.copy()
    older["DATA_QUAL"] = 1
    both = lat.Spacecraft([write_spacecraft(tmp_path / "older.fits", older), day.spacecraft])
    assert both.good_times().duration == lat.Spacecraft(day.spacecraft).good_times().duration
