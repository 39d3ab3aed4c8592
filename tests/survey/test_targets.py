import numpy as np
import pytest
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.table import QTable, Table

from skycounts.commands.settings.position import Position
from skycounts.core.errors import InputError
from skycounts.sky import read_targets

NAMES = ["Ursa Minor", "Équateur"]
PLACES = SkyCoord([227.25, 15.0], [67.225, -0.5], unit="deg")
L, B = PLACES.galactic.l.deg, PLACES.galactic.b.deg


def assert_right(targets):
    assert [target.name for target in targets] == NAMES
    found = SkyCoord([target.coordinate() for target in targets])
    assert found.separation(PLACES).arcsec.max() < 0.01


@pytest.mark.parametrize(
    "text",
    [
        "name,ra,dec\nUrsa Minor,227.25,67.225\nÉquateur,15,-0.5\n",
        "\ufeffName;RA (deg);Dec (deg);;\r\nUrsa Minor;227,25;67,225;;\r\n;;;;\r\n"
        "Équateur;15;\u22120,5;;",
        "My dwarfs\n\nTarget\tRAJ2000\tDEJ2000\nUrsa Minor\t15:09:00\t+67:13:30\n"
        "Équateur\t1:00:00\t-00:30:00",
        "galaxy, ra, dec\nUrsa Minor, 15h09m00s, 67d13m30s\nÉquateur, 01 00 00.0, -0°30\u2032\n",
        '# name ra_deg dec_deg\n"Ursa Minor"  227.25 67.225\n# a remark\nÉquateur 15.0 -.5\n',
        "# columns: name, ra, dec\ndec,ra_hours,name\n67.225,15.15,Ursa Minor\n-0.5,1,Équateur\n",
        "name,ra,dec\n,h,deg\nUrsa Minor,15.15,67.225\nÉquateur,1,-0.5\n",
        "name,ra_deg,ra_hms,dec\nUrsa Minor,227.25,15:09:00,67.225°\nÉquateur,15,1:00:00,-0.5 deg",
        'name,ra,dec,note\nUrsa Minor,227.25,67.225,"two\nlines"\nÉquateur,15,-0°30\'00",',
        "# name ra dec\n# - h deg\n'Ursa Minor' 15.15 67.225\nÉquateur 1 -0.5\n".replace("'", '"'),
        "name,RA (deg),dec\nUrsa Minor,227:15:00,67:13:30\nÉquateur,15:00:00,-0:30:00\n",
        'name RA (h) Dec J\n"Ursa Minor" 15.15 67.225 18.8\nÉquateur 1.0 -0.5 17\n',
        f"name,l,b\nUrsa Minor,{L[0]},{B[0]}\nÉquateur,{L[1] - 360},{B[1]}\n",
    ],
)
def test_text_as_people_save_it(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    assert_right(read_targets(tmp_path / "t.csv"))


@pytest.mark.parametrize("ending", ["ecsv", "fits", "fits.gz"])
@pytest.mark.parametrize(
    "columns",
    [
        {"RA": PLACES.ra.to(u.rad), "DEC": PLACES.dec},
        {"GLON": L * u.deg, "GLAT": B * u.deg},
        {"position": PLACES},
        {"position": PLACES.galactic},
    ],
)
def test_tables_with_units(tmp_path, ending, columns):
    table = QTable({"name": [name.encode() for name in NAMES], **columns})
    if ending == "ecsv":
        table["name"] = NAMES
    table.write(tmp_path / f"t.{ending}")
    assert_right(read_targets(tmp_path / f"t.{ending}"))


def test_other_columns_are_kept(tmp_path):
    j = np.ma.array([18.75, 0], mask=[False, True])
    Table({"ra": [1, 2], "dec": [3, 4], "Log10 J": j, "set": ["A", "B"]}).write(tmp_path / "t.ecsv")
    first, second = read_targets(tmp_path / "t.ecsv")
    assert (first.name, first.number("log10_j"), second.number("log10_j")) == (
        "target 1",
        18.75,
        None,
    )
    with pytest.raises(InputError, match="target 'target 2', column set: 'B' is not a number"):
        second.number("set")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no columns ra and dec"),
        ("a,1,2\nb,3,4", "Put a line of titles"),
        ("name,ra,dec\n", "not 0"),
        ("name,ra,dec\na,10,120", "line 2: dec: '120' is 120 deg"),
        ("name,ra,dec\na,260:03:00,10", "beyond 360"),
        ("name,ra,dec\na,10:61:00,10", "more than 59"),
        ("name,ra,dec\na,1,2\nb,,4", "line 3: ra: '' is not a number"),
        ("name,ra,dec\na,nan,2", "not a number"),
        ("name,ra,dec\na,1,5,2,5", "5 cells under 3 titles"),
        ("name,ra,dec\na,1,2\na,3,4", "'a' is used twice"),
        ("name,ra,ra_deg,dec\na,1,2,3", "disagree"),
        ('name,ra,dec,note\na,1,2,"open\nb,3,4,x', "quote left open"),
        ("name,ra_h,ra_m,ra_s,dec_d,dec_m\na,17,20,12.4,57,54", "ra_m holds a part"),
        ("name ra dec set\na 260.05 57.92 A\nRet 2 53.92 -54.05", "line 3: .*'Ret' or 'Ret 2'"),
        ("# RA is in hours\nname,ra,dec\na,17.3,57", "mentions 'hours'"),
        ("# B1950 positions\nname,ra,dec\na,17.3,57", "equinox 1950"),
        ("# %ECSV 1.0\nname ra dec", "not valid ECSV"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=f"t.csv: .*{message}"):
        read_targets(tmp_path / "t.csv")


@pytest.mark.parametrize(
    "text", ["name,SIZE (ARCMIN)\na,30", "name size_arcmin\na 30", "name;size\n;arcmin\na;30"]
)
def test_units_of_other_columns_and_tables_without_positions(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    (target,) = read_targets(tmp_path / "t.csv", positions=False)
    assert (target.name, target.angle("size")) == ("a", pytest.approx(0.5))
    assert np.isnan(target.ra)


@pytest.mark.parametrize(
    ("ra", "dec"),
    [
        ("15:09:00", "+67:13:30"),
        ("15h09m", "67d13m30s"),
        ("15 09 00", "67°13'30\""),
        ("227d15m", "4033.5 arcmin"),
        (227.25, "67.225 deg"),
    ],
)
def test_configurations_take_the_same_positions(ra, dec):
    position = Position(ra=ra, dec=dec)
    assert (position.ra, position.dec) == pytest.approx((227.25, 67.225))
    assert Position(**position.model_dump(exclude_none=True)) == position
