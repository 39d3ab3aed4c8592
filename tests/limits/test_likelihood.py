import json
from dataclasses import replace

import numpy as np
import pytest
from astropy.table import Table
from scipy.optimize import brentq, minimize_scalar
from shared_data import SHARED, needs_data

from skycounts import InputError, limits
from skycounts.limits.spectra import TabulatedSpectra
from skycounts.templatefit.products.sed_files import read_sed

ALBERT = SHARED / "published/dwarfs-albert2017"
SIGMA = 1e-7  # MeV / (cm2 s)
LINE = limits.LineSpectra("3 GeV")
# The energy flux of E^-2 from 1 to 10 GeV with that line's photons, for sigma v = 1 and J = 1e19.
EFLUX = 2 * np.log(10) / (1e-3 - 1e-4) * 1e19 / (8 * np.pi * 9)


def write_table(path, best=0.0, reach=30, edges=((1e3, 1e4), (1e4, 1e5))):
    """Each bin measures `best` standard deviations."""
    pulls = np.linspace(0, reach, 601)
    rows = [[*pair, SIGMA * x, -((x - best) ** 2) / 2] for pair in edges for x in pulls]
    np.savetxt(path, rows, header="emin(MeV) emax(MeV) eflux(MeV/cm^2/s) deltaLogLike")
    return path


def dwarf(path, name="a", up=0.0, down=0.0, **table):
    return limits.dwarf_from_table(limits.Dwarf(name, 19, up, down), write_table(path, **table))


def test_gaussian_measurements_have_their_closed_form(tmp_path):
    dwarfs = [dwarf(tmp_path / name, name, best=best) for name, best in (("a", 6), ("b", 4))]
    found = limits.likelihood_limits(dwarfs, LINE, plain=True)
    in_sigma = EFLUX / SIGMA
    assert found.headline.strength * in_sigma == pytest.approx(5 + 1.645 / 2**0.5, rel=0.02)
    assert found.excess.ts == pytest.approx(50, rel=0.002)
    assert found.excess.ts_by_dwarf == pytest.approx([35, 15], rel=0.02)
    assert found.excess.contours[95][0] * in_sigma == pytest.approx([3.269, 6.731], rel=0.02)
    assert found.headline.dwarfs[0].alone * in_sigma == pytest.approx(7.645, rel=0.02)
    assert found.headline.dwarfs[0].without * in_sigma == pytest.approx(5.645, rel=0.02)
    assert found.headline.p_value.value == pytest.approx(7.7e-13, rel=0.1)
    assert "ordinary source could cause it was not tested" in found.verdict


def test_the_j_factor_is_profiled_with_its_own_error_on_each_side(tmp_path):
    def profile(x):
        def cost(dex):
            return ((x * 10**dex - 1) ** 2 + (dex / (0.1 if dex > 0 else 0.5)) ** 2) / 2

        return minimize_scalar(cost, bounds=(-3, 1), method="bounded").fun

    found = limits.likelihood_limits([dwarf(tmp_path / "a", up=0.1, down=0.5, best=1)], LINE)
    exact = brentq(lambda x: profile(x) - 1.353, 1, 100)
    assert found.headline.strength * EFLUX / SIGMA == pytest.approx(exact, rel=0.02)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"reach": 1}, "stops short of the limit. From 1 to 10 GeV"),
        ({"edges": ((1e3, 1e4), (5e3, 1e5))}, "1000 to 10000 and from 5000 to 100000 MeV overlap"),
        ({"edges": ((1e3, 1e4), (1e3, 1e4))}, "each once"),
        ({"edges": ((1, 10),)}, "in MeV"),
        ({"best": 40}, "only rises"),
    ],
)
def test_bad_tables_are_refused(tmp_path, table, message):
    with pytest.raises(InputError, match=message):
        limits.likelihood_limits([dwarf(tmp_path / "a", **table)], LINE)


def test_a_table_keeps_its_units_and_its_order_of_columns(tmp_path):
    usual = dwarf(tmp_path / "a", best=1)
    low, high, flux, log = np.loadtxt(tmp_path / "a")[::-1].T
    titles = "dloglike,e_min [GeV],e_max [GeV],eflux [erg/cm2/s]"
    rows = np.c_[log + 7, low / 1e3, high / 1e3, flux * 1.602177e-6]
    np.savetxt(tmp_path / "b.csv", rows, delimiter=",", header=titles, comments="")
    other = limits.dwarf_from_table(usual.dwarf, tmp_path / "b.csv")
    first, second = (limits.likelihood_limits([d], LINE).headline for d in (usual, other))
    assert second.strength == pytest.approx(first.strength, rel=1e-4, abs=0)


def test_a_line_on_the_edge_of_two_bins_is_shared_between_them(tmp_path):
    found = limits.likelihood_limits([dwarf(tmp_path / "a")], limits.LineSpectra("10 GeV"))
    halves = EFLUX * 9 / 100 / 2 * np.array([1, 10]) / SIGMA
    assert found.headline.strength * np.hypot(*halves) == pytest.approx(1.645, rel=0.02)
    assert "There is no excess" in found.verdict


def test_a_dwarf_given_twice_is_refused(cli, tmp_path):
    first = dwarf(tmp_path / "a.txt", "Draco")
    with pytest.raises(InputError, match="draco_I is given twice, also as Draco"):
        second = replace(first, dwarf=replace(first.dwarf, name="draco_I"))
        limits.likelihood_limits([first, second], LINE)
    entry = {"log10_j": 19, "error": 0.2, "profile": "a.txt"}
    config = {"spectrum": {"channel": "line", "masses": "3 GeV"}}
    dwarfs = [{"name": name, **entry} for name in "AB"]
    assert "a.txt is given twice, for A and B" in cli.error("limits", config | {"dwarfs": dwarfs})


@needs_data
def test_the_published_curves_of_albert_et_al(cli):
    result = cli.result("limits", SHARED / "examples/published-limits.yaml")
    text = (ALBERT / "limits_bb.txt").read_text().splitlines()
    names = [line.split()[-1] for line in text if line.startswith("# Column")]
    published = {row[0]: dict(zip(names, row, strict=True)) for row in np.loadtxt(text)}
    ratios = []
    for limit in result["limits"]:
        theirs = published[limit["mass_gev"]]
        assert limit["sigma_v_cm3_per_s"] / theirs[names[-1]] == pytest.approx(1, abs=0.05)
        ratios += [row["own_limit"] / theirs[row["name"]] for row in limit["dwarfs"]]
    assert len(ratios) == 7 * 41
    assert np.median(np.abs(np.subtract(ratios, 1))) < 0.1


@needs_data
@pytest.mark.parametrize("name", ["sed.fits.gz", "3fgl_j0326.2+0225_sed.fits.gz"])
def test_one_bin_of_fermipys_sed_gives_its_own_limit(name):
    path = SHARED / "published/fermipy-products" / name
    sed, data = read_sed(path), limits.dwarf_from_table(limits.Dwarf("a", 19, 0, 0), path)
    energy = np.geomspace(sed.e_min[2], sed.e_max[2], 50) / 1e3
    spectra = TabulatedSpectra(np.array([100.0]), [(energy, energy**-2)])
    found = limits.likelihood_limits([data], spectra).headline
    flux = found.strength * 1e3 * np.log(energy[-1] / energy[0]) * 1e19 / (8 * np.pi * 100**2)
    assert flux / (sed.norm_upper_limit * sed.ref_eflux)[2] == pytest.approx(1, abs=0.04)


@needs_data
def test_one_run_mixes_channels_methods_and_kinds_of_data(cli, tmp_path):
    files = SHARED / "data/dwarfs"
    (tmp_path / "set.dat").write_text("14 19.0 0.36 0.35\n56 18.75 0.12 0.12")
    madhat = {"observed": "PMFdata/nobs8bpd.dat", "pmf": "PMFdata/pmf8bpd.dat"}
    config = {
        "dwarfs": [{"name": "Draco", "profile": str(ALBERT / "like_draco.txt")}],
        "dwarf_catalog": str(SHARED / "published/dwarf-catalogs/lvdb"),
        "madhat": {key: str(files / name) for key, name in madhat.items()} | {"dwarfs": "set.dat"},
        "spectrum": {
            "channel": ["b", "t"],
            "table": str(SHARED / "published/cosmixs/AtProduction-Gamma.dat.gz"),
            "masses": ["50 GeV", "500 GeV"],
        },
        "method": ["likelihood", "calibrated", "madhat"],
        "compare": {"Albert $2017": {"file": str(ALBERT / "limits_bb.txt"), "column": -1}},
        "mocks": 2000,
    }
    result = cli.result("limits", config)
    shape = [(r["channel"], r["n_dwarfs"], len(r["limits"])) for r in result["results"]]
    assert shape == [(c, n, m) for c, m in (("b", 2), ("t", 1)) for n in (3, 2, 2)]
    assert result["dwarfs"][2]["reference"] == "Pace & Strigari 2019"
    assert len(Table.read(cli.out / "limits.ecsv")) == 9
    assert len(Table.read(cli.out / "counts.ecsv")) == 3 * 2 * 16
    resolved = (cli.out / "config.resolved.yaml").rename(tmp_path / "again.yaml")
    again = cli("limits", resolved, "--out", "again")
    assert again.exit_code == 0, again.output
    assert json.loads((tmp_path / "again/result.json").read_text())["limits"] == result["limits"]
    cli.out = tmp_path / "refused"
    (tmp_path / "set.dat").write_text("16 18.8 0.1 0.1")
    assert "Draco (ID 16) is given twice" in cli.error("limits", config)
