"""The photon reader and writers, cuts, intervals and coverage."""

import gzip
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from hypothesis import given
from hypothesis import strategies as st
from synthetic_lat import DAY, SOURCE, T0, photon_rows, write_events

from skycounts import sky
from skycounts.core.errors import InputError, OutputError
from skycounts.sky import Cone, Cuts, Intervals
from skycounts.sky.photons import row_order

ROWS = photon_rows(40_000)


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    return write_events(tmp_path_factory.mktemp("my photons") / "all [1].fits", ROWS)


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(row_order, "_BYTES_AT_ONCE", 200_000)


def within(rows, cone):
    positions = SkyCoord(rows["RA"].astype(float), rows["DEC"].astype(float), unit="deg")
    return positions.separation(SkyCoord(cone.ra, cone.dec, unit="deg")).deg < cone.radius


def test_every_cut_agrees_with_astropy(events):
    cone, table = Cone(359, -40, 70), fits.getdata(events, "EVENTS")
    keep = within(table, cone) & (table["ENERGY"] > 200) & (table["ENERGY"] <= 5000)
    keep &= (
        (table["TIME"] > T0 + 1e4) & (table["TIME"] <= T0 + 8e4) & (table["ZENITH_ANGLE"] <= 100)
    )
    keep &= table["EVENT_CLASS"][:, 31 - 8] & table["EVENT_TYPE"][:, [31 - 4, 31 - 5]].any(axis=1)
    photons = sky.read_photons(
        events,
        cone=cone,
        energy=["200 MeV", "5 GeV"],
        time=[T0 + 1e4, T0 + 8e4],
        max_zenith=100,
        event_class="clean",
        event_types=["PSF2", "PSF3"],
    )
    assert keep.sum() > 1000
    np.testing.assert_array_equal(photons.time, table["TIME"][keep])
    assert photons.times.duration == 7e4
    assert len(photons.of_types("PSF3")) == table["EVENT_TYPE"][keep, 31 - 5].sum()


def test_ranges_are_open_below_and_good_times_closed(tmp_path):
    rows = photon_rows(5)
    rows["ENERGY"], rows["ZENITH_ANGLE"] = [1000, 1500, 2000, 1500, 1500], [0, 90, 0, 90.001, 0]
    rows["TIME"] = [10, 11, 20, 20.5, 25]
    path = write_events(tmp_path / "a.fits", rows, [(10, 11), (20, 21)])
    assert sky.read_photons(path).time.tolist() == [10, 11, 20, 20.5]
    assert sky.read_photons(path, energy=["1 GeV", "2 GeV"], max_zenith=90).time.tolist() == [
        11,
        20,
    ]
    assert sky.read_photons(path, time=[10, 20.2]).time.tolist() == [11, 20]


@pytest.mark.usefixtures("small_batches")
def test_overlapping_shuffled_and_gzipped_files_give_each_photon_once(tmp_path):
    def part(name, low, high, order=slice(None)):
        rows = ROWS[(ROWS["TIME"] > T0 + low * DAY) & (ROWS["TIME"] < T0 + high * DAY)]
        return write_events(tmp_path / name, rows[order], [(T0 + low * DAY, T0 + high * DAY)])

    late = part("late.fits", 0.6, 1)
    (tmp_path / "late.fits.gz").write_bytes(gzip.compress(late.read_bytes(), 1))
    part("the middle.fits", 0.2, 0.7, slice(None, None, -1))
    part("early.fits", 0, 0.3)
    listing = tmp_path / "list.txt"
    listing.write_bytes(
        b'\xef\xbb\xbflate.fits.gz\r\n\r\n"the middle.fits"\r\n# note\r\nearly.fits \r\n'
    )
    files = sky.PhotonFiles(f"@{listing}")
    np.testing.assert_array_equal(files.read(Cuts()).time, ROWS["TIME"])
    assert sky.write_selection(tmp_path / "out.fits", files, Cuts()) == len(ROWS)
    with fits.open(tmp_path / "out.fits") as hdus:
        hdus.verify("exception")
        assert hdus["GTI"].data.tolist() == [[T0, T0 + DAY]]
    assert ROWS.tobytes() in (tmp_path / "out.fits").read_bytes()
    assert sky.write_store(tmp_path / "store.fits", files, Cuts()) == len(ROWS)


def test_different_photons_at_one_time_are_all_kept(tmp_path):
    rows = ROWS[[0, 1, 2, 1, 0, 3]]
    rows["TIME"] = T0 + np.array([1, 1, 1, 1, 1, 0.5])
    photons = sky.read_photons(write_events(tmp_path / "a.fits", rows))
    np.testing.assert_array_equal(np.sort(photons.energy), np.sort(ROWS["ENERGY"][:4]))


def test_memory_does_not_grow_with_the_photons(tmp_path):
    peaks = []
    for days in (6, 18):
        blocks = (photon_rows(50_000, T0 + day * DAY) for day in range(days))
        files = sky.PhotonFiles(write_events(tmp_path / "a.fits", blocks, [(T0, T0 + days * DAY)]))
        tracemalloc.start()
        count = sky.write_selection(tmp_path / "b.fits", files, Cuts(), overwrite=True)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert count == 50_000 * days
    assert peaks[1] < 110e6 < 2 * 50_000 * 18 * ROWS.itemsize
    assert peaks[1] < 2 * peaks[0]


@pytest.fixture(scope="module")
def store(events):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(row_order, "_BYTES_AT_ONCE", 200_000)
        sky.write_store(events.with_name("store.fits"), sky.PhotonFiles(events), Cuts())
    return events.with_name("store.fits")


@given(
    st.sampled_from([0, 0.5, 359.9, 360, -20]) | st.floats(0, 360),
    st.sampled_from([-90, 90, 80, -79.9]) | st.floats(-90, 90),
    st.sampled_from([10, 90, 179]) | st.floats(0.5, 120),
)
def test_a_store_gives_the_photons_of_any_cone(store, ra, dec, radius):
    cone = Cone(ra, dec, radius)
    photons = sky.read_photons(store, cone=cone)
    np.testing.assert_array_equal(np.sort(photons.time), ROWS["TIME"][within(ROWS, cone)])


def test_a_week_can_be_added_to_a_store(store, tmp_path):
    new = photon_rows(100, T0 + DAY)
    files = sky.PhotonFiles(
        [write_events(tmp_path / "new.fits", new, [T0 + DAY, T0 + 2 * DAY]), store]
    )
    sky.write_store(tmp_path / "both.fits", files, Cuts())
    photons = sky.read_photons(tmp_path / "both.fits")
    np.testing.assert_array_equal(np.sort(photons.time), np.r_[ROWS["TIME"], new["TIME"]])
    assert photons.times.duration == 2 * DAY


def test_a_store_that_another_program_changed(store, tmp_path):
    cone = Cone(10, 10, 20)
    with fits.open(store) as hdus:
        rows = hdus["EVENTS"].data = hdus["EVENTS"].data[np.arange(0, len(ROWS), 2)]
        hdus.writeto(tmp_path / "cut.fits")
        assert len(sky.read_photons(tmp_path / "cut.fits", cone=cone)) == within(rows, cone).sum()
    with fits.open(store) as hdus:
        hdus["EVENTS"].data = hdus["EVENTS"].data[np.argsort(hdus["EVENTS"].data["TIME"])]
        hdus.writeto(tmp_path / "sorted.fits")
    with pytest.raises(InputError, match="Make the store again"):
        sky.read_photons(tmp_path / "sorted.fits", cone=cone)
    fits.setval(tmp_path / "cut.fits", "FORMAT", value=2, extname="SKY_INDEX")
    with pytest.raises(InputError, match="later skycounts"):
        sky.read_photons(tmp_path / "cut.fits")


def test_a_field_is_not_taken_for_more_than_it_is(store):
    photons = sky.read_photons(store, cone=Cone(10, 10, 5), energy=["1 GeV", "9 GeV"])
    photons.require_coverage(Cone(10, 11, 4), (1e3, 9e3))
    with pytest.raises(InputError, match=r"A radius of (3|2.99) deg would fit"):
        photons.require_coverage(Cone(10, 12, 4), (1e3, 9e3))
    with pytest.raises(InputError, match="1 to 9 GeV"):
        photons.require_coverage(Cone(10, 10, 4), (1e3, 1e4))


def test_written_lists_come_back(events, tmp_path):
    selection = {"cone": Cone(10, 10, 30), "energy": ["1 GeV", "9 GeV"], "max_zenith": 80}
    photons, path = sky.read_photons(events, event_types=2, **selection), tmp_path / "a.fits"
    sky.write_photons(path, photons, simulated=True)
    back = sky.read_photons(path)
    assert back.simulated
    assert back.completeness().cuts == Cuts(
        Cone(10, 10, 30), (1e3, 9e3), (0, 80), Cuts.time, 128, 2, "P8R3"
    )
    for name in ("time", "energy", "directions", "event_type", "event_class", "zenith"):
        np.testing.assert_array_equal(getattr(back, name), getattr(photons, name))
    before = path.read_bytes()
    with pytest.raises(OutputError, match="exists"):
        sky.write_photons(path, back.where(back.energy > 5e3))
    assert path.read_bytes() == before
    assert [file.name for file in tmp_path.iterdir()] == ["a.fits"]


def test_an_empty_selection_is_a_valid_file(events, tmp_path):
    files, cuts = sky.PhotonFiles(events), sky.select_cuts(energy=["1 TeV", "2 TeV"])
    for write in (sky.write_selection, sky.write_store):
        assert write(tmp_path / "a.fits", files, cuts, overwrite=True) == 0
        assert len(sky.read_photons(tmp_path / "a.fits")) == 0


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-3000], "truncated"),
        (lambda data: data[:-5760], "no table GTI"),
        (lambda data: gzip.compress(data, 1)[:-900], "truncated"),
        (lambda data: b"", "truncated"),
        (
            lambda data: data.replace(b"'P8R3    '", b"'P7REP   '"),
            "Pass 7 .P7REP. photons. Only Pass 8",
        ),
        (
            lambda data: data.replace(b"'ZENITH_ANGLE'", b"'ZENITH_OTHER'"),
            "ZENITH_ANGLE are absent",
        ),
        (lambda data: data.replace(ROWS[5:6].tobytes()[:4], b"\x7f\xc0\0\0"), "no finite"),
    ],
)
def test_damaged_files_are_named(tmp_path, damage, message):
    path = write_events(tmp_path / "bad.fits", ROWS[:500])
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=f"bad.fits: .*{message}"):
        sky.read_photons(path)


def header(*cuts):
    keywords = {"NDSKEYS": len(cuts)}
    for number, (kind, value) in enumerate(cuts, 1):
        keywords |= {f"DSTYP{number}": kind, f"DSVAL{number}": value}
    return keywords


def test_repeated_keywords_are_intersected_and_survive_writing():
    cuts = Cuts.from_header(
        header(
            ("POS(RA,DEC)", "CIRCLE(10,20,5)"),
            ("ENERGY", "100:"),
            ("POS(RA,DEC)", "circle(10.0, 21.0, 15.0)"),
            ("ENERGY", "30:3e5"),
            ("ZENITH_ANGLE", ":105"),
            ("BIT_MASK(EVENT_CLASS,256,P8R2)", "1:1"),
            ("BIT_MASK(EVENT_CLASS,128,P8R2)", "1:1"),
            ("BIT_MASK(EVENT_TYPE,48,P8R2)", "1:1"),
            ("BIT_MASK(EVENT_TYPE,3,P8R2)", "1:1"),
            ("IRF_VERSION", "P8R2_CLEAN_V6 (PSF)"),
            ("THETA", "0:50"),
        )
    )
    expected = Cuts(Cone(10, 20, 5), (100, 3e5), (0, 105), Cuts.time, 256, 48, "P8R2")
    assert cuts == replace(expected, irfs="P8R2_CLEAN_V6", others=(("THETA", "", "0:50"),))
    assert Cuts.from_header(cuts.keywords()) == cuts
    with pytest.raises(InputError, match="DSVAL1"):
        Cuts.from_header(header(("ENERGY", "high")))


@pytest.mark.parametrize(
    ("second", "days", "message"),
    [
        ([SOURCE, ("ENERGY", "1e3:1e4")], (1, 2), "hold at all times"),
        ([SOURCE, ("POS(RA,DEC)", "CIRCLE(0,0,3)")], (1, 2), "reaches past the photons of b.fits"),
        ([("BIT_MASK(EVENT_CLASS,256,P8R3)", "1:1")], (1, 2), "differ in event_class"),
        ([SOURCE, ("BIT_MASK(EVENT_TYPE,1,P8R3)", "1:1")], (1, 2), "differ in event_type"),
        ([SOURCE, ("ZENITH_ANGLE", "0:90")], (1, 2), "b.fits holds no photons beyond"),
        ([SOURCE, ("POS(RA,DEC)", "CIRCLE(90,0,3)")], (1, 2), None),
        ([SOURCE, ("ENERGY", "1e3:1e4")], (0, 1), None),
    ],
)
def test_files_must_cover_a_field_alike(tmp_path, second, days, message):
    write_events(tmp_path / "a.fits", ROWS[:9])
    write_events(tmp_path / "b.fits", ROWS[:0], T0 + DAY * np.array(days), second)
    files, cuts = sky.PhotonFiles(tmp_path / "?.fits"), Cuts(Cone(0, 0, 5), (1e3, 1e5))
    checks = [
        lambda: files.read(Cuts()).require_coverage(cuts.cone, cuts.energy),
        lambda: sky.write_selection(tmp_path / "out.fits", files, cuts),
    ]
    for check in checks:
        if message is None:
            check()
        else:
            with pytest.raises(InputError, match=message):
                check()
    if message is None:
        assert sky.read_good_times(tmp_path / "out.fits").duration == DAY


spans = st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), max_size=6)


@given(spans, spans)
def test_intervals_act_as_sets_of_seconds(first, second):
    def seconds(pairs):
        return {second for start, stop in pairs for second in range(start, stop)}

    a, b = (Intervals.merged(*np.reshape(pairs, (-1, 2)).T) for pairs in (first, second))
    for ours, expected in (
        (a & b, seconds(first) & seconds(second)),
        (a & ~b, seconds(first) - seconds(second)),
        (Intervals.union([a, b]).clipped(5, 20), seconds(first + second) & set(range(5, 20))),
    ):
        assert set(np.flatnonzero(ours.contains(np.arange(30) + 0.5))) == expected
        assert ours.duration == len(expected)
        inside = ours.time_within(np.array([3.0]), np.array([17.0]))
        assert inside == pytest.approx(len(expected & set(range(3, 17))))
