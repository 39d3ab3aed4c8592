import numpy as np
import pytest
from astropy import units as u
from astropy.table import Table

from skycounts.core.errors import InputError
from skycounts.core.text_tables import read_table
from skycounts.core.titles import split_title
from skycounts.core.units import unit_factor

PER_MEV = "1/(cm2 s MeV)"


def table(tmp_path, header, separator=" "):
    rows = "\n".join(separator.join(row) for row in (("2", "5e-9"), ("30", "7e-11")))
    (tmp_path / "t.txt").write_text(f"{header}\n{rows}\n", encoding="utf-8")
    return read_table(tmp_path / "t.txt", 2)


@pytest.mark.parametrize(
    ("header", "separator"),
    [
        ("E_GeV,dNdE_per_cm2_s_GeV", ","),
        ("# E [GeV]  dN/dE [ph/cm^2/s/GeV]", " "),
        ("# made by hand\n# E (GeV)   dN/dE (1/(cm2 s GeV))\n######", " "),
        ("#[0]E(GeV) [1]flux(cm^-2s^-1GeV^-1)", " "),
        ('"Energy in GeV";"Flux (photons cm⁻² s⁻¹ GeV⁻¹)";;', ";"),
        ("E/gev\tflux[1/cm2/sec/gev]", "\t"),
        ("# E flux\n# [GeV] [cm-2 s-1 GeV-1]", " "),
        ("E,flux\nGeV,1/(cm2 s GeV)", ","),
    ],
)
def test_stated_units_are_converted(tmp_path, header, separator):
    found = table(tmp_path, header, separator)
    assert found.column(0, "MeV") == pytest.approx([2e3, 3e4])
    assert found.column(1, PER_MEV) == pytest.approx([5e-12, 7e-14], rel=1e-12, abs=0)


def test_ecsv_units_are_converted(tmp_path):
    Table({"r": [30, 60] * u.arcmin, "p": [1, 2]}).write(tmp_path / "t.ecsv")
    assert read_table(tmp_path / "t.ecsv").column(0, "deg") == pytest.approx([0.5, 1])


@pytest.mark.parametrize(
    "header", ["", "# for a mass of 100 GeV, at 1-100 GeV", "# energy in MeV, and flux", "x y"]
)
def test_plain_numbers_keep_their_meaning(tmp_path, header):
    assert table(tmp_path, header).column(0, "MeV").tolist() == [2, 30]


@pytest.mark.parametrize(
    ("header", "column", "message"),
    [
        ("# The energies are in GeV here.", 0, "mentions GeV"),
        ("E_GeV flux", 1, "column 2 .flux.: it states no unit"),
        ("E flux[MeV/cm2/s]", 1, "cannot be converted"),
        ("E(channels) flux", 0, "'channels'"),
        ("log10(E/MeV) flux", 0, "logarithms"),
        ("E_MeV flux\nGeV -", 0, "two units"),
    ],
)
def test_an_unclear_unit_is_refused(tmp_path, header, column, message):
    with pytest.raises(InputError, match=message):
        table(tmp_path, header).column(column, ("MeV", PER_MEV)[column])


def test_titles_place_the_columns(tmp_path):
    patterns = "e|energy", "dnde"
    assert table(tmp_path, "dN/dE Energy").require_titles(*patterns) == [1, 0]
    assert table(tmp_path, "# my spectrum").require_titles(*patterns) == [0, 1]
    assert table(tmp_path, "#+dJ\t-dJ").titles == ("+dJ", "-dJ")
    with pytest.raises(InputError, match="titled E2dNdE"):
        table(tmp_path, "E E2dNdE").require_titles(*patterns)
    with pytest.raises(InputError, match="look alike"):
        table(tmp_path, "E energy").require_titles(*patterns)


@pytest.mark.parametrize("title", ["log10(J)", "P(r)", "rad", "degeneracy", "half_radius", "dN/dE"])
def test_a_name_is_not_taken_for_a_unit(title):
    assert split_title(title) == (title, "")


def test_units_as_fits_files_spell_them():
    spelled = "m2 s", "cm^2s", "cm**2 s", "cm2.s", "1e4 cm2 s", "", None
    factors = [unit_factor(text, "cm2 s") for text in spelled]
    np.testing.assert_allclose(factors, [1e4, 1, 1, 1, 1e4, 1, 1])
    assert unit_factor("Counts", "") == 1
