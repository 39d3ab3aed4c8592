"""Simulated spacecraft, photon and CALDB files, written with astropy alone."""

import numpy as np
from astropy.io import fits

T0 = 239_557_417.0
DAY = 86400.0
YEAR = 365.25 * DAY

SPACECRAFT_COLUMNS = (
    "START:D STOP:D SC_POSITION:3E LAT_GEO:E LON_GEO:E RAD_GEO:D RA_ZENITH:E DEC_ZENITH:E "
    "B_MCILWAIN:E L_MCILWAIN:E GEOMAG_LAT:E LAMBDA:E IN_SAA:L RA_SCZ:E DEC_SCZ:E RA_SCX:E "
    "DEC_SCX:E RA_NPOLE:E DEC_NPOLE:E ROCK_ANGLE:E LAT_MODE:J LAT_CONFIG:B DATA_QUAL:I LIVETIME:D "
    "QSJ_1:D QSJ_2:D QSJ_3:D QSJ_4:D RA_SUN:E DEC_SUN:E SC_VELOCITY:3E"
)
PHOTON_COLUMNS = (
    "ENERGY:E:MeV RA:E:deg DEC:E:deg L:E:deg B:E:deg THETA:E:deg PHI:E:deg ZENITH_ANGLE:E:deg "
    "EARTH_AZIMUTH_ANGLE:E:deg TIME:D:s "
    "EVENT_ID:J RUN_ID:J RECON_VERSION:I CALIB_VERSION:3I EVENT_CLASS:32X EVENT_TYPE:32X "
    "CONVERSION_TYPE:I LIVETIME:D DIFRSP0:E DIFRSP1:E DIFRSP2:E DIFRSP3:E DIFRSP4:E"
)
SOURCE = ("BIT_MASK(EVENT_CLASS,128,P8R3)", "1:1")

_TO_GALACTIC = np.array(
    [
        [-0.0548755604, -0.8734370902, -0.4838350155],
        [0.4941094279, -0.4448296300, 0.7469822445],
        [-0.8676661490, -0.1980763734, 0.4559837762],
    ]
)


def vectors(lon, lat):
    lon, lat = np.radians(lon, dtype=float), np.radians(lat, dtype=float)
    return np.array([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])


def _angles(vector):
    lon = np.degrees(np.arctan2(vector[1], vector[0])) % 360
    return lon, np.degrees(np.arcsin(np.clip(vector[2], -1, 1)))


def _columns(layout):
    return [fits.Column(*column.split(":")) for column in layout.split()]


def _records(layout, count):
    special = {"32X": ">u4", "L": "S1"}
    fields = [
        (c.name, special.get(c.format) or c.dtype.newbyteorder(">")) for c in _columns(layout)
    ]
    return np.zeros(count, fields)


def _write(path, name, layout, blocks, keywords=()):
    header = fits.BinTableHDU.from_columns(_columns(layout), name=name).header
    header.update(keywords)
    with path.open("wb") as file:
        file.write(fits.PrimaryHDU().header.tostring().encode() + header.tostring().encode())
        size = sum(file.write(np.ascontiguousarray(rows).view(np.uint8)) for rows in blocks)
        file.write(bytes(-size % 2880))
        header["NAXIS2"] = size // header["NAXIS1"]
        file.seek(2880)
        file.write(header.tostring().encode())
    return path


def spacecraft_rows(start=T0, duration=DAY, seed=0):
    """A survey like Fermi's, in rows of 30 s.

    The orbit takes 95 min, is inclined by 25.6 deg and precesses in 53 days. The axis rocks north
    and south on alternate orbits: by 35 deg for a year, then by 50 deg, and after ten years in a
    smooth swing for half of the time. One day in 20 is a pointed observation, 15% of the time is
    lost to the South Atlantic Anomaly, and a few rows are of bad quality.
    """
    rng = np.random.default_rng([seed, int(start)])
    time = start + 30 * np.arange(round(duration / 30))
    age = time - T0
    orbit = age / 5730 * (1 + 2e-4 * age / YEAR)
    outside = ~((orbit % 1 < 0.27) & (age % DAY < 0.56 * DAY))
    time, age, orbit = time[outside], age[outside], orbit[outside]
    node = -360 * age / (53.4 * DAY)
    pole, first = vectors(node - 90, np.full(len(time), 90 - 25.6)), vectors(node, 0 * node)
    zenith = np.cos(2 * np.pi * orbit) * first
    zenith += np.sin(2 * np.pi * orbit) * np.cross(pole, first, axis=0)
    swinging = (age > 10 * YEAR) & (age % (53.4 * DAY) < 26 * DAY)
    side = np.clip(np.sin(np.pi * orbit) * np.where(swinging, 1, 10), -1, 1)
    rock = np.radians(side * np.where(age < YEAR, 35, 50) + rng.normal(0, 0.02, len(time)))
    day = age // DAY
    target = vectors(day * 137.5, 60 * np.sin(day))
    pointed = (day % 20 == 19) & (np.sum(target * zenith, axis=0) > 0)
    axis = np.where(pointed, target, np.cos(rock) * zenith + np.sin(rock) * pole)

    rows = _records(SPACECRAFT_COLUMNS, len(time))
    rows["START"], rows["STOP"] = time, time + 30
    rows["RA_SCZ"], rows["DEC_SCZ"] = _angles(axis)
    rows["RA_ZENITH"], rows["DEC_ZENITH"] = _angles(zenith)
    rows["ROCK_ANGLE"], rows["IN_SAA"] = np.degrees(rock), b"F"
    rows["LIVETIME"] = 30 * rng.uniform(0.86, 0.93, len(time))
    rows["DATA_QUAL"] = np.where(rng.random(len(time)) < 1e-3, -1, 1)
    rows["LAT_CONFIG"] = rng.random(len(time)) > 5e-4
    return rows


def write_spacecraft(path, *blocks, source=()):
    return _write(path, "SC_DATA", SPACECRAFT_COLUMNS, blocks or source)


def photon_rows(count, start=T0, duration=DAY, seed=0, in_plane=0.0):
    """Photons from 100 MeV up, of every class and type. A share lies along the Galactic plane."""
    rng = np.random.default_rng([seed, int(start)])
    rows = _records(PHOTON_COLUMNS, count)
    rows["TIME"] = start + duration * (np.arange(count) + rng.uniform(0.1, 0.9, count)) / count
    rows["ENERGY"] = 100 * rng.uniform(1e-3, 1, count) ** -1.0
    sine = rng.uniform(-1, 1, count)
    sine = np.where(rng.random(count) < in_plane, np.tanh(rng.laplace(0, 0.05, count)), sine)
    rows["L"], rows["B"] = rng.uniform(0, 360, count), np.degrees(np.arcsin(sine))
    rows["RA"], rows["DEC"] = _angles(_TO_GALACTIC.T @ vectors(rows["L"], rows["B"]))
    rows["ZENITH_ANGLE"], rows["EVENT_ID"] = rng.uniform(0, 113, count), np.arange(count)
    rows["EVENT_CLASS"] = rng.choice([128, 128 + 256, 128 + 256 + 512], count)
    conversion, psf, edisp = (rng.integers(0, n, count) for n in (2, 4, 4))
    rows["CONVERSION_TYPE"] = conversion
    rows["EVENT_TYPE"] = 1 << conversion | 4 << psf | 64 << edisp
    return rows


def write_events(path, rows, good=((T0, T0 + DAY),), cuts=(SOURCE,), version="P8R3"):
    """`rows` may be an iterator of blocks; `cuts` are pairs of DSTYP and DSVAL."""
    keywords = {"PASS_VER": version, "NDSKEYS": len(cuts)}
    for number, (kind, value) in enumerate(cuts, 1):
        keywords |= {f"DSTYP{number}": kind, f"DSUNI{number}": "", f"DSVAL{number}": value}
    _write(path, "EVENTS", PHOTON_COLUMNS, [rows] if hasattr(rows, "dtype") else rows, keywords)
    start, stop = np.reshape(good, (-1, 2)).T
    table = _table("GTI", START=("D", start), STOP=("D", stop))
    fits.append(path, table.data, table.header, verify=False)
    return path


def _table(name, **columns):
    made = [fits.Column(key, form, array=values) for key, (form, values) in columns.items()]
    return fits.BinTableHDU.from_columns(made, name=name)


def _response(name, **values):
    energy, mu = np.geomspace(10, 1e7, 13), np.linspace(0.2, 1, 9)
    axes = {
        "ENERG_LO": energy[:-1],
        "ENERG_HI": energy[1:],
        "CTHETA_LO": mu[:-1],
        "CTHETA_HI": mu[1:],
    }
    grids = {key: np.broadcast_to(value, (8, 12)).ravel() for key, value in values.items()}
    return _table(name, **{k: (f"{len(v)}D", [v]) for k, v in (axes | grids).items()})


AREAS = {"FRONT": 0.5, "BACK": 0.3, "PSF0": 0.2, "PSF1": 0.2, "PSF2": 0.2, "PSF3": 0.2}  # m2
SIGMAS = {"FRONT": 0.2, "BACK": 0.5, "PSF0": 0.8, "PSF1": 0.4, "PSF2": 0.2, "PSF3": 0.1}  # deg
GAMMA = 3.0
RESOLUTION = 0.1


def write_caldb(folder, name="P8R3_SOURCE_V3", slope=0.0):
    """Responses with closed forms, for cos theta > 0.2.

    The area is `AREAS` (1 + slope log10(E / 10 GeV)), times an efficiency of 0.55 + 0.5 f at live
    fraction f. The PSF is one King profile, and E'/E is normal with the width `RESOLUTION`.
    """
    shape = 1 + slope * (np.log10(np.geomspace(10, 1e7, 25)[1::2]) - 4)
    for partition, types in (("FB", list(AREAS)[:2]), ("PSF", list(AREAS)[2:])):
        files = {"ea/aeff": [], "psf/psf": [], "edisp/edisp": []}
        for each in types:
            efficiency = [[0, 0.5, 0, 2, 0, 3], [0, 0.55, 0, 2, 0, 3]]
            king = {"SCORE": 1, "STAIL": 1, "GCORE": GAMMA, "GTAIL": GAMMA, "NTAIL": 0.3}
            normal = {"F": 0.4, "BIAS": 0, "BIAS2": 0, "K1": 1, "K2": 1, "PINDEX1": 2, "PINDEX2": 2}
            files["ea/aeff"] += [
                _response(f"EFFECTIVE AREA_{each}", EFFAREA=AREAS[each] * shape),
                _table(f"EFFICIENCY_PARAMS_{each}", EFFICIENCY_PARS=("6D", efficiency)),
            ]
            scale = [[0, np.radians(SIGMAS[each]), -0.8]]
            files["psf/psf"] += [
                _response(f"RPSF_{each}", **king),
                _table(f"PSF_SCALING_PARAMS_{each}", PSFSCALE=("3D", scale)),
            ]
            files["edisp/edisp"] += [
                _response(f"ENERGY DISPERSION_{each}", S1=2**0.5, S2=2**0.5, **normal),
                _table(f"EDISP_SCALING_PARAMS_{each}", EDISPSCALE=("6D", [[0] * 5 + [RESOLUTION]])),
            ]
        for kind, tables in files.items():
            path = folder / f"data/glast/lat/bcf/{kind}_{name}_{partition}.fits"
            path.parent.mkdir(parents=True, exist_ok=True)
            fits.HDUList([fits.PrimaryHDU(), *tables]).writeto(path)
    return folder
