from dataclasses import replace

import numpy as np
import pytest
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import Table
from scipy.integrate import quad
from toy_lat import diffuse_sources, grid_at, power_law, write_cube, write_isotropic

from skycounts.core.errors import InputError
from skycounts.emission.diffuse.cubes import read_map_cube, read_spectrum_table
from skycounts.emission.sources.model_xml import read_model_xml, write_model_xml
from skycounts.emission.sources.source import Source, catalog_sources
from skycounts.emission.sources.spatial_forms import Disk, Point, RadialGaussian, read_template
from skycounts.emission.sources.spectral_forms import Spectrum, parameter_names
from skycounts.sky.catalog import read_catalog
from skycounts.sky.sphere import Cone, separation, vectors_of

E = np.array([120.0, 995.0, 1000.0, 4e3, 3e4])
X = E / 1e3
SPECTRA = {
    "PowerLaw": ({"Prefactor": 2, "Index": -2.3}, 2 * X**-2.3),
    "PowerLaw2": ({"Integral": 2, "Index": -2}, 2 / E**2 / (1e-2 - 1e-5)),
    "BrokenPowerLaw": (
        {"Prefactor": 2, "Index1": -1.5, "Index2": -3, "BreakValue": 2e3},
        2 * (X / 2) ** np.where(X < 2, -1.5, -3),
    ),
    "LogParabola": ({"norm": 2, "alpha": 2.1, "beta": 0.2}, 2 * X ** (-2.1 - 0.2 * np.log(X))),
    "PLSuperExpCutoff": (
        {"Prefactor": 2, "Index1": -1.5, "Cutoff": 3e3, "Index2": 0.7},
        2 * X**-1.5 * np.exp(-((X / 3) ** 0.7)),
    ),
    "PLSuperExpCutoff2": (
        {"Prefactor": 2, "Index1": -1.5, "Expfactor": 0.01, "Index2": 0.6},
        2 * X**-1.5 * np.exp(-0.01 * E**0.6),
    ),
    "PLSuperExpCutoff4": (
        {"Prefactor": 2, "IndexS": -1.8, "ExpfactorS": 0.5, "Index2": 0.6},
        2 * X ** (0.5 / 0.6 - 1.8) * np.exp(0.5 / 0.36 * (1 - X**0.6)),
    ),
    "ConstantValue": ({"Value": 2}, 2 + 0 * X),
}


@pytest.mark.parametrize("form", SPECTRA)
def test_spectrum_its_gradient_and_its_flux(form):
    values, expected = SPECTRA[form]
    spectrum = Spectrum.of(form, **values)
    np.testing.assert_allclose(spectrum(E * u.MeV), expected, rtol=1e-9)
    names = parameter_names(form)[1:]
    for name, slope in zip(names, spectrum.log_gradient(E, names), strict=True):
        step = 1e-6 * spectrum[name]
        up, down = (spectrum.shape(E, {name: spectrum[name] + s}) for s in (step, -step))
        np.testing.assert_allclose(slope * step, np.log(up / down) / 2, rtol=1e-5, atol=1e-13)
    integral = quad(lambda x: spectrum.density(np.exp([x]))[0] * np.exp(x), *np.log([300, 2e4]))[0]
    assert spectrum.flux((300, 2e4)) == pytest.approx(integral, rel=1e-3)


def test_power_law_by_flux_at_index_minus_one():
    spectrum = Spectrum.of("PowerLaw2", Integral=3, Index=-1)
    assert spectrum.flux((1e2, 1e5)) == pytest.approx(3)


def galactic(lon, lat):
    return vectors_of(SkyCoord(lon, lat, unit="deg", frame="galactic"))


def smooth(lon, lat, energy):
    return 1e-9 * (2 + np.sin(np.radians(lon)) * np.cos(np.radians(lat))) * (energy / 1e3) ** -2.5


@pytest.mark.parametrize(
    ("box", "lon", "lat"),
    [
        ((180, -180, -90, 90), [179.9, 180.1, 0.1, 359.8, 33], [10, -10, 0.3, 45, 89.9]),
        ((190, 170, -5, 5), [172.2, 179.9, 180.1, 188], [1, -2, 3, 0.2]),
    ],
)
def test_map_cube_across_seams_and_over_energy(tmp_path, box, lon, lat):
    cube = read_map_cube(write_cube(tmp_path / "cube.fits", smooth, box=box))
    directions, energy = galactic(lon, lat), np.array([100, 777.0, 6e5])
    expected = smooth(np.array(lon), np.array(lat), energy[:, None])
    np.testing.assert_allclose(cube.brightness(directions, energy), expected, rtol=2e-4)
    integral = smooth(np.array(lon), np.array(lat), 1e3) * 1e3 / 1.5 * (1 - 100**-1.5)
    np.testing.assert_allclose(cube.integral(directions, (1e3, 1e5)), integral, rtol=2e-4)


def test_map_cube_refuses_sky_and_energies_that_it_lacks(tmp_path):
    cube = read_map_cube(write_cube(tmp_path / "cube.fits", smooth, box=(20, 10, -5, 5)))
    with pytest.raises(InputError, match=r"cube\.fits does not cover the field: 50\.0%"):
        cube.integral(galactic([15, 25], [0, 0]), (1e3, 1e4))
    with pytest.raises(InputError, match=r"covers 0\.2 to 500 GeV, not the energies 1 to 2000"):
        cube.integral(galactic([15], [0]), (1e3, 2e6))


def test_spectrum_table_as_people_save_it(tmp_path):
    clean = write_isotropic(tmp_path / "clean.txt")
    text = "# energy, value\n" + clean.read_text().replace(" ", "\t") + "\n\n"
    (tmp_path / "saved.txt").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    for name in ("clean.txt", "saved.txt"):
        np.testing.assert_allclose(read_spectrum_table(tmp_path / name)(E), 7e-10 * X**-2.3)


@pytest.mark.parametrize(
    "text", ["", "1 2\n3", "1,5 2\n3 4", "3 1\n2 1", "1 nan\n2 1", "1 1\n2 -1"]
)
def test_bad_spectrum_table(tmp_path, text):
    (tmp_path / "bad.txt").write_text(text)
    with pytest.raises(InputError, match=r"bad\.txt"):
        read_spectrum_table(tmp_path / "bad.txt")


def write_template(path, image, **options):
    fits.PrimaryHDU(image, grid_at(width=len(image) * 0.1, **options).header()).writeto(path)
    return path


def test_clouds_have_the_moments_of_their_shapes(tmp_path):
    square = read_template(write_template(tmp_path / "t.fits", np.full((10, 10), 7.0)))
    for shape, square_radius in (
        (Disk(40, 20, 0.6), 0.18),
        (RadialGaussian(40, 20, 0.3), 0.18),
        (square, 1 / 6),
    ):
        offsets = separation(shape.cloud.directions, Point(40, 20).center)
        assert shape.cloud.shares.sum() == pytest.approx(1)
        assert shape.cloud.shares @ offsets**2 == pytest.approx(square_radius, rel=2e-3)


def write_catalog(path, release=4, **changes):
    kinds = ["PowerLaw", "LogParabola", "PLSuperExpCutoff", "PowerLaw", "PowerLaw", "PowerLaw"]
    columns = {"Source_Name": list("abcdef"), "RAJ2000": 40.0 + np.arange(6), "SpectrumType": kinds}
    columns["Extended_Source_Name"] = ["", "", "", "disk", "blob", "map"]
    numbers = {"DEJ2000": 20, "Pivot_Energy": 1e3, "PL_Flux_Density": 2, "PL_Index": 2.3}
    numbers |= {"LP_Flux_Density": 2, "LP_Index": 2.1, "LP_beta": 0.2}
    numbers |= {"PLEC_Flux_Density": 2, "PLEC_Exp_Index": 0.6}
    numbers |= (
        {"PLEC_IndexS": 1.8, "PLEC_ExpfactorS": 0.5}
        if release > 2
        else {"PLEC_Index": 1.5, "PLEC_Expfactor": 0.01}
    )
    sources = Table(columns | {key: np.full(6, float(x)) for key, x in numbers.items()} | changes)
    shapes = Table(
        rows=[
            ("disk", 43.0, 20.0, 0.8, 0.2, "RadialDisk", ""),
            ("blob", 44.0, 20.0, 0.303, 0.303, "RadialGauss", ""),
            ("map", 45.0, 20.0, 0.5, 0.5, "SpatialMap", "$LATEXTDIR/Templates/map.fits"),
        ],
        names=[
            "Source_Name",
            "RAJ2000",
            "DEJ2000",
            "Model_SemiMajor",
            "Model_SemiMinor",
            "Spatial_Function",
            "Spatial_Filename",
        ],
    )
    tables = (
        fits.BinTableHDU(sources, name="LAT_Point_Source_Catalog"),
        fits.BinTableHDU(shapes, name="ExtendedSources"),
    )
    fits.HDUList([fits.PrimaryHDU(), *tables]).writeto(path)
    return read_catalog(path)


@pytest.mark.parametrize("release", [2, 4])
def test_catalogue_sources_of_each_release(tmp_path, release):
    (tmp_path / "Templates").mkdir()
    write_template(tmp_path / "Templates/map.fits", np.ones((4, 4)), ra=45)
    catalog = write_catalog(tmp_path / "catalog.fits", release)
    a, b, c, disk, blob, image = catalog_sources(catalog, Cone(40, 20, 10), tmp_path)
    older = 2 * X**-1.5 * np.exp(0.01 * (1e3**0.6 - E**0.6))
    np.testing.assert_allclose(a.spectrum.density(E), SPECTRA["PowerLaw"][1])
    np.testing.assert_allclose(b.spectrum.density(E), SPECTRA["LogParabola"][1])
    np.testing.assert_allclose(
        c.spectrum.density(E), SPECTRA["PLSuperExpCutoff4"][1] if release > 2 else older
    )
    assert (disk.spatial.radius, blob.spatial.sigma) == pytest.approx((0.4, 0.2), rel=1e-3)
    assert image.position == pytest.approx((45, 20), abs=1e-4)


def test_catalogue_errors_name_the_source(tmp_path):
    catalog = write_catalog(tmp_path / "catalog.fits", SpectrumType=["Band", *["PowerLaw"] * 5])
    with pytest.raises(InputError, match="source 'a': unknown spectral type 'Band'"):
        catalog_sources(catalog, [0])
    with pytest.raises(InputError, match=r"source 'f': its template .*map\.fits is missing"):
        catalog_sources(catalog, [5], tmp_path)


def test_xml_keeps_every_form_and_any_name(tmp_path):
    template = read_template(write_template(tmp_path / "t.fits", np.eye(4)))
    sources = [
        Source(form, Point(1.5, -2), Spectrum.of(form, **SPECTRA[form][0])) for form in SPECTRA
    ]
    sources += [
        power_law('<a & "b">', Disk(3, 4, 0.5)),
        power_law("Sgr A\u2605", RadialGaussian(3, 4, 0.2)),
    ]
    sources += [power_law("map", template, 0.0), *diffuse_sources(tmp_path)]
    free = sources[0].spectrum.changed("free", {"Index": True}).changed("error", {"Index": 0.25})
    sources[0] = Source("free", Point(0, 90), free, dispersed=False)
    write_model_xml(sources, tmp_path / "model.xml")
    again = read_model_xml(tmp_path / "model.xml")
    for old, new in zip(sources, again, strict=True):
        assert (new.name, new.dispersed, new.spectrum.free) == (
            old.name,
            old.dispersed,
            old.spectrum.free,
        )
        assert type(new.spatial) is type(old.spatial)
        assert new.position == pytest.approx(old.position, nan_ok=True)
        np.testing.assert_allclose(new.spectrum.density(E), old.spectrum.density(E), rtol=1e-12)
    assert again[0].spectrum.parameters["Index"] == free.parameters["Index"]
    assert again[len(SPECTRA)].spatial == Disk(3, 4, 0.5)


XML = """<?xml version="1.0" ?>
<source_library title="source library">
  <source name="one" type="PointSource">
    <spectrum type="PowerLaw">
      <parameter free="1" max="1000" min="1e-05" name="Prefactor" scale="1e-12" value="2.5"/>
      <parameter free="0" max="5" min="0" name="Index" scale="-1" value="2.3"/>
      <parameter free="0" max="10" min="0.1" name="Scale" scale="1000" value="1"/>
    </spectrum>
    <spatialModel type="SkyDirFunction">
      <parameter free="0" max="360" min="-360" name="RA" scale="1" value="40"/>
      <parameter free="0" max="90" min="-90" name="DEC" scale="1" value="20"/>
    </spatialModel>
  </source>
  <source name="iso" type="DiffuseSource">
    <spectrum type="FileFunction" file="$(TOY_DIFFUSE)/iso.txt">
      <parameter free="1" max="10" min="0.1" name="Normalization" scale="1" value="2"/>
    </spectrum>
    <spatialModel type="ConstantValue"><parameter name="Value" value="1.5"/></spatialModel>
  </source>
</source_library>"""


@pytest.fixture
def read_text(tmp_path, monkeypatch):
    (tmp_path / "diffuse").mkdir()
    write_isotropic(tmp_path / "diffuse/iso.txt")
    monkeypatch.setenv("TOY_DIFFUSE", str(tmp_path / "diffuse"))

    def read(text, encoding="utf-8"):
        (tmp_path / "model.xml").write_bytes(text.encode(encoding))
        return read_model_xml(tmp_path / "model.xml")

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_xml_values_are_scaled(read_text, encoding):
    one, iso = read_text(XML.replace("\n", "\r\n"), encoding)
    np.testing.assert_allclose(one.spectrum.density(E), 2.5e-12 * X**-2.3)
    index = one.spectrum.parameters["Index"]
    assert (index.low, index.high, one.spectrum.free) == (-5, 0, ("Prefactor",))
    np.testing.assert_allclose(iso.spectrum.density(E), 3 * 7e-10 * X**-2.3)
    assert one.dispersed and not iso.dispersed


def test_only_a_recognisable_diffuse_file_is_replaced(tmp_path):
    cube = diffuse_sources(tmp_path)[0]
    other = write_cube(tmp_path / "other.fits", smooth)
    write_model_xml([replace(cube, name="Milky Way")], tmp_path / "model.xml")
    assert read_model_xml(tmp_path / "model.xml", galactic=other)[0].spatial.path == other
    write_model_xml(
        [Source("bubbles", read_map_cube(other), cube.spectrum)], tmp_path / "model.xml"
    )
    with pytest.raises(InputError, match="unclear which of"):
        read_model_xml(tmp_path / "model.xml", galactic=cube.spatial.path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"PowerLaw"', '"DMFitFunction"', "source 'one': unknown spectral type 'DMFitFunction'"),
        ("SkyDirFunction", "Ring", "unknown spatial type 'Ring'"),
        ('"Scale"', '"Scala"', "Did you mean 'Scale'"),
        (
            'value="2.5"',
            'value="2,5"',
            "Prefactor: value, scale, min, max and error must be numbers",
        ),
        ('value="2.5"', 'value="2500"', "within its bounds"),
        ('scale="1000"', 'scale="-1000"', "give no PowerLaw"),
        ('free="0" max="360"', 'free="1" max="360"', "spatial parameters cannot be fitted"),
        ('name="iso"', 'name="one"', "2 sources are named 'one'"),
        ("iso.txt", "other.txt", r"other\.txt' is missing"),
        ("</source_library>", "", "not valid model XML"),
        (
            "<source_library ",
            '<!DOCTYPE x [<!ENTITY a "b">]><source_library ',
            "not valid model XML",
        ),
    ],
)
def test_bad_xml(read_text, old, new, message):
    with pytest.raises(InputError, match=message):
        read_text(XML.replace(old, new))
