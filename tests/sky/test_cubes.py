import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits

from skycounts import sky
from skycounts.core.errors import InputError
from skycounts.sky.sphere import vectors_of


@pytest.mark.parametrize("projection", ["AIT", "CAR", "TAN"])
@pytest.mark.parametrize(("lon", "lat"), [(0, 0), (359.5, -50), (120, 90)])
def test_grids_are_right_at_a_pole_and_across_zero(lon, lat, projection):
    center = SkyCoord(lon, lat, unit="deg", frame="galactic")
    grid = sky.WcsGrid.around(center, (6, 4), 0.25, "galactic", projection)
    y, x = np.indices(grid.shape)
    np.testing.assert_allclose(grid.center, vectors_of(center), atol=1e-12)
    np.testing.assert_allclose(
        grid.directions, vectors_of(grid.wcs.pixel_to_world(x, y)), atol=1e-12
    )
    np.testing.assert_allclose(grid.position_of(grid.directions), [x, y], atol=1e-6)
    np.testing.assert_allclose(grid.solid_angle, np.radians(0.25) ** 2, rtol=0.01)
    assert grid.cone.radius == pytest.approx(np.hypot(3, 2), rel=0.01)
    assert not grid.contains(-grid.center)
    inside = grid.inside(sky.Cone.around(center, 1.0001 * np.hypot(0.25, 0.25)))
    assert inside.sum() == 4


def test_an_all_sky_grid_holds_every_direction():
    grid = sky.WcsGrid.around(SkyCoord(0, 0, unit="deg"), (360, 180), 1, projection="CAR")
    pixels = grid.pixels_of(np.array([0.2, 179.9, 180.1, 359.9]), np.full(4, -89.5))
    assert pixels.tolist() == [179, 0, 359, 180]
    assert (grid.period, grid.cone.radius) == (360, 180)
    assert grid.solid_angle.sum() == pytest.approx(4 * np.pi, rel=1e-4)


@pytest.mark.parametrize("energies", [3, 4])
@pytest.mark.parametrize("healpix", [False, True])
def test_cubes_come_back(tmp_path, healpix, energies):
    grid = (
        sky.HealpixGrid(2, "icrs")
        if healpix
        else sky.WcsGrid.around(SkyCoord(5, 5, unit="deg"), (8, 6), 1)
    )
    values = np.random.default_rng(0).random((3, 48) if healpix else (3, 6, 8))
    cuts, times = sky.Cuts(zenith=(0, 90)), sky.Intervals.merged([1], [5])
    cube = sky.Cube(grid, values, np.geomspace(1e2, 1e5, energies), cuts, times)
    sky.write_cube(tmp_path / "cube.fits", cube)
    back = sky.read_cube(tmp_path / "cube.fits")
    np.testing.assert_array_equal(back.values, values)
    np.testing.assert_allclose(back.energy, cube.energy, rtol=1e-15)
    assert (str(back.grid), back.cuts, back.times.duration) == (str(grid), cuts, 4)


def test_a_healpix_cube_without_a_frame_is_not_guessed(tmp_path):
    path = tmp_path / "cube.fits"
    sky.write_cube(path, sky.Cube(sky.HealpixGrid(1), np.ones((1, 12)), np.array([1e3])))
    fits.delval(path, "COORDSYS", ext=1)
    with pytest.raises(InputError, match="does not state its frame"):
        sky.read_cube(path)
    assert sky.read_cube(path, "icrs").grid.frame == "icrs"
