import numpy as np
import pytest
from astropy.coordinates import SkyCoord

from skycounts import sky
from skycounts.sky.frames import rotate
from skycounts.sky.sphere import lon_lat

maps = pytest.importorskip("gammapy.maps")
CENTER = SkyCoord(83, 22, unit="deg")


@pytest.mark.parametrize("region", [None, "DISK(184,-6,20)"])
@pytest.mark.parametrize("nest", [False, True])
def test_healpix_values_stay_at_their_place(nest, region):
    theirs = maps.HpxNDMap.create(nside=16, nest=nest, frame="galactic", region=region)
    theirs.data[:] = np.arange(len(theirs.data))
    ours = sky.from_gammapy(theirs)
    pixel = ours.grid.pixels_at(CENTER.galactic.cartesian.xyz.value[:, None])
    assert (
        ours.values[pixel]
        == theirs.get_by_coord(CENTER)
        == sky.to_gammapy(ours).get_by_coord(CENTER)
    )
    assert np.isfinite(ours.values).sum() == len(theirs.data)


@pytest.mark.parametrize("frame", ["icrs", "galactic"])
def test_cubes_keep_their_geometry(frame):
    axis = maps.MapAxis.from_energy_bounds("1 GeV", "100 GeV", 3)
    theirs = maps.WcsNDMap.create(
        skydir=CENTER, npix=(7, 5), binsz=0.3, frame=frame, proj="TAN", axes=[axis]
    )
    theirs.data[:] = np.arange(105).reshape(3, 5, 7)
    ours = sky.from_gammapy(theirs)
    expected = theirs.geom.to_image().get_coord()
    np.testing.assert_allclose(
        lon_lat(rotate(ours.grid.directions, "icrs", frame)),
        [expected.lon.value, expected.lat.value],
    )
    np.testing.assert_allclose(ours.energy, [1e3, 4641.5888, 21544.347, 1e5])
    back = sky.to_gammapy(ours)
    assert back.geom == theirs.geom
    assert np.array_equal(back.data, theirs.data)
