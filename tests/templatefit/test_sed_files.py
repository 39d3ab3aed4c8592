"""SED files: fermipy's are read, and ours are opened by gammapy."""

import numpy as np
import pytest
from astropy.io import fits
from shared_data import SHARED, needs_data

from skycounts.core.errors import InputError
from skycounts.templatefit.products.sed_files import read_sed, write_sed
from skycounts.templatefit.products.sed_result import SED

THEIRS = [
    "published/fermipy-products/sed.fits.gz",
    "published/fermipy-products/3fgl_j0326.2+0225_sed.fits.gz",
    "data/lat/nova-her/nher2021_sed.fits.gz",
]


def plain_sed(name="Mkn 421"):
    """Norms of 1 and 2 with errors of 0.5, on dN/dE = 1e-7 / E^2."""
    low, high, norm, half = (*np.array([[1e3, 1e4], [1e4, 1e5], [1, 2], [0.5, 0.5]]),)
    dnde = 1e-7 / np.array([low**2, low * high, high**2])
    references = dnde, 1e-7 / low - 1e-7 / high, 1e-7 * np.log(high / low), 10 * norm
    scan = norm[:, None] * np.arange(9) / 2
    fits = norm, half, half, half, norm + 0.82, (norm / half) ** 2, -norm
    return SED(name, low, high, *references, *fits, scan, -2 * (scan - norm[:, None]) ** 2, 0.95)


def test_a_written_file_reads_back_the_same(tmp_path):
    sed = plain_sed()
    write_sed(tmp_path / "sed.fits", sed)
    for key, value in vars(read_sed(tmp_path / "sed.fits")).items():
        np.testing.assert_array_equal(value, getattr(sed, key))
    with pytest.raises(Exception, match="exists"):
        write_sed(tmp_path / "sed.fits", plain_sed("η Car"))
    write_sed(tmp_path / "sed.fits", plain_sed("η Car " * 20), overwrite=True)


def test_a_columns_unit_is_honoured_or_refused(tmp_path):
    write_sed(path := tmp_path / "sed.fits", plain_sed())
    with fits.open(path) as hdus:
        for name, unit in ("e_min", "keV"), ("ref_eflux", "erg cm-2 s-1"):
            hdus["SED"].columns[name].unit = unit
        hdus.writeto(tmp_path / "other.fits")
        hdus["SED"].columns["ref_flux"].unit = "cm-2 s-1 MeV-1"
        hdus.writeto(tmp_path / "wrong.fits")
        hdus["SED"].columns.del_col("norm_scan")
        hdus.writeto(tmp_path / "short.fits")
    other = read_sed(tmp_path / "other.fits")
    np.testing.assert_allclose(other.e_min, [1, 10])
    np.testing.assert_allclose(other.ref_eflux, plain_sed().ref_eflux * 624150.9)
    with pytest.raises(InputError, match=r"wrong\.fits: column ref_flux of SED"):
        read_sed(tmp_path / "wrong.fits")
    with pytest.raises(InputError, match="lacks the column norm_scan"):
        read_sed(tmp_path / "short.fits")


@needs_data
@pytest.mark.parametrize("name", THEIRS)
def test_fermipys_files_are_read(name):
    sed = read_sed(SHARED / name)
    assert (sed.e_min < sed.ref_eflux / sed.ref_flux).all()
    assert (sed.e_max > sed.ref_eflux / sed.ref_flux).all()
    np.testing.assert_allclose(sed.ref_dnde[1] * (sed.e_max - sed.e_min), sed.ref_flux, rtol=0.05)
    np.testing.assert_allclose(-2 * sed.delta_log_likelihood[:, 0], sed.ts, rtol=0.01, atol=0.02)


@pytest.mark.slow
def test_gammapy_opens_our_file(tmp_path):
    estimators = pytest.importorskip("gammapy.estimators")
    write_sed(tmp_path / "sed.fits", sed := plain_sed())
    points = estimators.FluxPoints.read(tmp_path / "sed.fits")
    for theirs, ours in (points.flux, sed.flux), (points.flux_ul, sed.flux_upper_limit):
        np.testing.assert_allclose(theirs.quantity.to_value("cm-2 s-1").ravel(), ours, rtol=1e-3)
