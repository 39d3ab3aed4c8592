"""The template model of the paper's field, on simulated photons, beside gammapy.

The field has 400 x 400 x 16 voxels, its 4FGL sources and 14 years of exposure. The Galactic model
is the coarse one, enlarged to the official file's 465 MB.
"""

import json
import logging
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import synthetic_lat as synthetic
from astropy import units as u
from astropy.coordinates import SkyCoord
from synthetic_lat import T0, YEAR

from benchmarks.measure import Row, Skipped, command_rows, median_seconds, seconds, shared_data
from skycounts import lat, sky
from skycounts.core.parallel.threads import thread_count
from skycounts.emission.diffuse.cubes import read_map_cube, read_spectrum_table
from skycounts.emission.sources.source import catalog_sources, galactic_source, isotropic_source
from skycounts.emission.sources.spatial_forms import Point
from skycounts.lat.simulate.photons import PhotonSimulator
from skycounts.sky.intervals import Intervals
from skycounts.sky.maps.cubes import Cube, write_cube
from skycounts.sky.maps.wcs import WcsGrid
from skycounts.sky.photons.ft1_writer import write_photons
from skycounts.templatefit import (
    bin_field,
    fit_template_model,
    localize,
    measure_extension,
    measure_sed,
)
from skycounts.templatefit.fit_state import FitState
from skycounts.templatefit.tsmap import ts_map

CENTER = SkyCoord(260.05, 57.92, unit="deg")  # Draco
BINS = sky.EnergyBins.logarithmic(1 * u.GeV, 100 * u.GeV, 16)
TIMES = Intervals.merged([239557417], [681169985])
PEER_PSF_RADIUS = 3.0  # deg; ours is not cut


def write_galactic(path, data):
    coarse = read_map_cube(data / "diffuse/gll_iem_v07_coarse.fits.gz")
    origin = SkyCoord(0, 0, unit="deg", frame="galactic")
    grid = WcsGrid.around(origin, (360, 180.125), 0.125, "galactic", "CAR")
    values = np.repeat(np.repeat(coarse.data, 11, axis=1), 12, axis=2)
    write_cube(path, Cube(grid, values, coarse.energies))
    return path


def fourteen_years(data):
    """The pointing of three real days, stretched to 6e11 cm2 s at the field."""
    responses = lat.read_responses("P8R3_SOURCE_V3", data / "caldb", 3)
    days = sky.read_photons(data / "nova-her/ft1_00.fits.gz").times
    short = lat.compute_livetime(
        lat.Spacecraft(data / "nova-her/SC00.fits.gz"), days, max_zenith=90
    )
    exposure = lat.Instrument(responses, short).exposure(
        sky.Cone.around(CENTER, 1).center[:, None], [1e4]
    )
    livetime = replace(short, seconds=short.seconds * (6e11 / exposure.item()), times=TIMES)
    return lat.Instrument(responses, livetime)


def peer_spectrum(ours):
    from gammapy.modeling import models

    scale = ours["Eb" if ours.form == "LogParabola" else "Scale"]
    common = {"amplitude": ours[ours.norm] * u.Unit("cm-2 s-1 MeV-1"), "reference": scale * u.MeV}
    if ours.form == "PowerLaw":
        return models.PowerLawSpectralModel(index=-ours["Index"], **common)
    if ours.form == "LogParabola":
        return models.LogParabolaSpectralModel(alpha=ours["alpha"], beta=ours["beta"], **common)
    shape = {"index_1": -ours["IndexS"], "expfactor": ours["ExpfactorS"], "index_2": ours["Index2"]}
    return models.SuperExpCutoffPowerLaw4FGLDR3SpectralModel(**shape, **common)


def peer_dataset(field, instrument, sources):
    """The same counts, responses and model in gammapy, with the model evaluated once."""
    from gammapy.datasets import MapDataset
    from gammapy.irf import EDispKernel, EDispKernelMap, PSFMap
    from gammapy.maps import Map, MapAxis, RegionGeom, WcsGeom
    from gammapy.modeling import models

    reco = MapAxis.from_energy_edges(BINS.edges * u.MeV)
    true = MapAxis.from_energy_edges(np.logspace(2.75, 5.25, 21) * u.MeV, name="energy_true")
    energy, grid = true.center.to_value("MeV"), field.grid
    geom = WcsGeom.create(skydir=CENTER, npix=400, binsz=0.05, proj="AIT", axes=[reco])
    radius = MapAxis.from_edges(np.linspace(0, PEER_PSF_RADIUS, 301), name="rad", unit="deg")
    profile = instrument.psf(grid.center, energy).profile(radius.center.value)
    psf = Map.from_geom(
        RegionGeom.from_regions(CENTER, axes=[radius, true]),
        data=profile[..., None, None],
        unit="sr-1",
    )
    matrix = instrument.dispersion(grid.center, energy, BINS.edges)
    exposure = instrument.exposure(grid.directions, energy)
    dataset = MapDataset(
        counts=Map.from_geom(geom, data=field.counts.astype(float)),
        exposure=Map.from_geom(geom.to_image().to_cube([true]), data=exposure, unit="cm2 s"),
        psf=PSFMap(psf),
        edisp=EDispKernelMap.from_edisp_kernel(EDispKernel([true, reco], data=matrix)),
        mask_safe=Map.from_geom(geom, data=True, dtype=bool),
    )
    density = u.Unit("cm-2 s-1 MeV-1")
    cube, table = sources[0].spatial, sources[1].spectrum.table
    whole = WcsGeom.create(npix=(2880, 1441), binsz=0.125, frame="galactic", proj="CAR")
    planes = MapAxis.from_nodes(cube.energies * u.MeV, name="energy_true", interp="log")
    galactic = Map.from_geom(whole.to_cube([planes]), data=cube.data, unit=density / u.sr)
    cutout = galactic.cutout(CENTER, (40 * u.deg, 36 * u.deg))
    parts = [
        models.SkyModel(
            models.PowerLawNormSpectralModel(reference="1 GeV"),
            models.TemplateSpatialModel(cutout, normalize=False, filename="galactic.fits"),
            name="galdiff",
        ),
        models.create_fermi_isotropic_diffuse_model(table.path).copy(name="isodiff"),
    ]
    for source in sources[2:]:
        spectrum = peer_spectrum(source.spectrum)
        place = models.PointSpatialModel.from_position(SkyCoord(*source.position, unit="deg"))
        parts.append(models.SkyModel(spectrum, place, name=source.name))
    dataset.models = parts
    dataset.npred()
    return dataset


def peer_rows(field, instrument, sources, build):
    try:
        from gammapy.estimators import TSMapEstimator
        from gammapy.modeling import Fit, models
    except ImportError:
        raise Skipped("gammapy is not installed") from None
    logging.getLogger("gammapy").setLevel(logging.ERROR)
    likelihood, made = FitState(field, sources), []
    peer = seconds(lambda: made.append(peer_dataset(field, instrument, sources)))
    [dataset] = made
    total = sum(term.npred for term in likelihood.terms.values())
    np.testing.assert_allclose(dataset.npred().data.sum(), total, rtol=0.03)
    job = f"Build the template model, 400 x 400 x 16, {len(sources)} sources"
    yield Row(job, build, baseline=("gammapy", peer), speedup=20)

    brightest = sorted(sources[2:], key=lambda source: -likelihood.term(source.name).npred)[:9]
    free = {source.name: [source.spectrum.norm] for source in [*sources[:2], *brightest]}
    free["galdiff"].append("Index")

    def fit():
        fresh = FitState(field, sources)
        return seconds(lambda: (fresh.fit(free), fresh.covariance(free)))

    ours = sorted(fit() for _ in range(3))[1]
    # To gammapy's advantage, its fixed sources are summed beforehand.
    fixed = [name for name in dataset.models.names if name not in free]
    dataset.background = dataset.npred_signal(fixed)
    dataset.models = [dataset.models[name] for name in free]
    dataset.models.freeze()
    for model in dataset.models:
        model.parameters["norm" if model.name.endswith("diff") else "amplitude"].frozen = False
    dataset.models["galdiff"].parameters["tilt"].frozen = False
    dataset.npred()
    assert len(dataset.models.parameters.free_parameters) == 12
    peer = seconds(lambda: made.append(Fit().run([dataset])))
    assert made[-1].success
    yield Row("Fit 12 parameters of it, with errors", ours, baseline=("gammapy", peer), speedup=20)

    likelihood.fit(free)
    trial = models.SkyModel(models.PowerLawSpectralModel(index=2), models.PointSpatialModel())
    estimator = TSMapEstimator(
        trial,
        kernel_width="3 deg",
        selection_optional=[],
        sum_over_energy_groups=False,
        n_jobs=thread_count(),
    )
    peer = seconds(lambda: made.append(estimator.run(dataset)))
    theirs, inner = np.maximum(made[-1].sqrt_ts.data[0], 0), np.s_[40:-40, 40:-40]
    assert (
        np.corrcoef(theirs[inner].ravel(), np.sqrt(ts_map(likelihood).ts[inner]).ravel())[0, 1]
        > 0.9
    )
    ours = median_seconds(lambda: ts_map(likelihood), 3)
    yield Row("TS map of it", ours, baseline=("gammapy", peer), speedup=20)


def product_rows(fit):
    """Of the brightest source of the final fit. The baselines are the least in fermipy's logs."""
    near = (name for name in fit.free_parameters if not fit[name].source.is_diffuse)
    name = max(near, key=lambda name: fit[name].npred)
    jobs = {
        "SED in 16 bins, with curvature": (lambda: measure_sed(fit, name), 0.4, 8),
        "Position": (lambda: localize(fit, name), 0.5, 22),
        "Extension": (lambda: measure_extension(fit, name), 1.5, 37),
    }
    for label, (job, limit, fermipy) in jobs.items():
        wall = median_seconds(job, 3)
        yield Row(f"{label}, after that fit", wall, "s", limit, ("fermipy's logs", fermipy), 20)
    yield Row(
        f"TS, errors and limits of its {len(fit.sources)} sources, with a refit",
        median_seconds(lambda: fit.refit().to_dict(), 1),
    )
    return name


def light_curve_rows(folder, config, name, simulate):
    """Photons are uniform in time, which does not follow the exposure but costs the same."""
    months = (synthetic.spacecraft_rows(T0 + k * YEAR / 12, YEAR / 12) for k in range(192))
    synthetic.write_spacecraft(folder / "ft2.fits", source=months)
    write_photons(folder / "16y.fits", simulate(lat.Spacecraft(folder / "ft2.fits").good_times()))
    data = {"events": "16y.fits", "spacecraft": "ft2.fits", "caldb": config["data"]["caldb"]}
    (folder / "curve.yaml").write_text(json.dumps(config | {"data": data, "target": name}))
    job = "`lat lightcurve` of the paper's field, 192 months from raw files"
    command = "lat", "lightcurve", folder / "curve.yaml", "--bins", 192
    yield from command_rows(job, *command, limit=60, memory_limit=2000, repeats=1)
    (folder / "ft2.fits").unlink()


def run():
    shared = shared_data()
    data = shared / "data/lat"
    with tempfile.TemporaryDirectory() as scratch:
        folder, instrument = Path(scratch), fourteen_years(data)
        files = {
            "galactic": str(write_galactic(folder / "galactic.fits", data)),
            "isotropic": str(data / "diffuse/iso_P8R3_SOURCE_V3_v1.txt"),
        }
        catalog = data / "4fgl/gll_psc_v35.fit.gz"
        sources = [
            galactic_source(read_map_cube(files["galactic"])),
            isotropic_source(read_spectrum_table(files["isotropic"])),
            *catalog_sources(sky.read_catalog(catalog), sky.Cone.around(CENTER, 15)),
        ]
        assert all(isinstance(source.spatial, Point) for source in sources[2:])

        def simulate(times=TIMES):
            cone = sky.Cone.around(CENTER, 15)
            return PhotonSimulator(sources, instrument, cone, BINS.range * u.MeV, times).photons()

        photons = simulate()
        yield Row(f"Simulate {len(photons):,} photons in a 15 deg cone", seconds(simulate))
        write_photons(folder / "photons.fits", photons)
        lat.write_livetime(folder / "livetime.fits", instrument.livetime)
        config = {
            "data": {
                "events": "photons.fits",
                "livetime": "livetime.fits",
                "caldb": str(data / "caldb"),
            },
            "center": {"ra": CENTER.ra.deg, "dec": CENTER.dec.deg},
            "diffuse": files,
            "catalog": str(catalog),
        }
        (folder / "fit.yaml").write_text(json.dumps(config))
        job = "`lat fit` of the paper's field, from livetime to report"
        yield from command_rows(job, "lat", "fit", folder / "fit.yaml", limit=10, memory_limit=1000)
        example = shared / "examples/three-models.yaml"
        yield from command_rows("`background three-models.yaml`", "background", example)

        def new_field():
            fresh = lat.Instrument(instrument.responses, instrument.livetime)
            return bin_field(photons, fresh, WcsGrid.around(CENTER, 20, 0.05), BINS)

        whole = median_seconds(lambda: fit_template_model(new_field(), sources), 3)
        yield Row("The whole FT procedure on the paper's field, from Python", whole)
        name = yield from product_rows(fit_template_model(new_field(), sources))
        yield from light_curve_rows(folder, config, name, simulate)
        # As for gammapy, the clock starts with counts and an instrument at hand.
        field = new_field()
        build = median_seconds(lambda: FitState(replace(field), sources), 3)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield from peer_rows(field, instrument, sources, build)
