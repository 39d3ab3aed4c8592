"""Sources, spectra, diffuse files, fields and simulated photons."""

from dataclasses import astuple

import numpy as np
import toy_lat as toy

from skycounts import emission, lat, sky

FLUX_DENSITY = "cm-2 s-1 MeV-1"


def spectrum(q, tmp_path):
    made = emission.Spectrum.of(
        "PLSuperExpCutoff", Prefactor=q(1e-12, FLUX_DENSITY), Scale=q(2e3, "MeV")
    ).changed("value", {"Cutoff": q(3e3, "MeV")})
    energy = q([1e3, 1e4], "MeV")
    values = made(energy), made.density(energy), made.shape(energy), *made.quadrature(energy)
    return np.r_[*values, made.flux(energy), made.log_gradient(energy, ["Cutoff"])[0]]


def shapes(q, tmp_path):
    angles, place = (q(40, "deg"), q(20, "deg")), q.position(40, 20)
    made = [emission.Point(*angles), emission.Point.at(place)]
    for shape in emission.Disk, emission.RadialGaussian:
        made += [shape(*angles, q(0.5, "deg")), shape.at(place, q(0.5, "deg"))]
    offset = toy.power_law("a", made[0]).offset(q.position(41, 22))
    return np.r_[*map(astuple, made), offset]


def diffuse(q, tmp_path):
    galactic, _ = toy.diffuse_sources(tmp_path)
    cube, places, energy = galactic.spatial, q.position([40, 41], [20, 22]), q([1e3, 6e5], "MeV")
    cube = emission.MapCube(cube.path, q(cube.energies, "MeV"), cube.grid, cube.data)
    table = emission.SpectrumTable(cube.path, q([1e2, 1e6], "MeV"), q([1, 1e-8], FLUX_DENSITY))
    cube.require_coverage(places, energy)
    values = cube.brightness(places, energy).ravel(), cube.integral(places, energy)
    return np.r_[*values, table(energy), len(cube.notes(places, energy))]


def dark_matter(q, tmp_path):
    sizes = {"scale_angle": q(0.2, "deg"), "j_angle": q(0.3, "deg")}
    particle = {"channel": "line", "mass": q(50, "GeV"), "sigma_v": q(1e-26, "cm3 / s")}
    source = emission.dark_matter_source("a", q.position(40, 20), log10_j=19, **particle, **sizes)
    profile = q([0, 1], "deg"), [1, 0]
    made = emission.RadialProfile(q(40, "deg"), q(20, "deg"), *profile)
    moved = emission.RadialProfile.at(q.position(41, 21), *profile)
    return np.r_[source.spectrum.flux((1e3, 1e5)), source.position, made.total, made.ra, moved.ra]


def catalog(q, tmp_path):
    return sky.Catalog.from_positions(q.position([40, 41], [20, 22])).directions


def field(q, tmp_path):
    empty = toy.empty_field(toy.grid_at(width=2))
    return empty.leaving_out(q.position(40.2, 20.1), q(0.5, "deg")).fitted


def simulation(q, tmp_path):
    model = [toy.power_law("a", (40, 20))], toy.ToyInstrument(), sky.Cone(40, 20, 2)
    energy, zenith = q([1e3, 1e4], "MeV"), q(80, "deg")
    photons = lat.PhotonSimulator(*model, energy, toy.TIMES, max_zenith=zenith).photons()
    return np.r_[photons.energy, photons.coverage[0].cuts.zenith]


def names(owner, methods):
    return tuple(f"{owner}.{method}" for method in methods.split())


CASES = {
    names(
        "emission.Spectrum", "of changed __call__ density shape quadrature flux log_gradient"
    ): spectrum,
    names(
        "emission", "Point Point.at Disk Disk.at RadialGaussian RadialGaussian.at Source.offset"
    ): shapes,
    (
        *names("emission.MapCube", "brightness integral require_coverage notes"),
        *names("emission", "MapCube SpectrumTable SpectrumTable.__call__"),
    ): diffuse,
    names("emission", "dark_matter_source RadialProfile RadialProfile.at"): dark_matter,
    "sky.Catalog.from_positions": catalog,
    "templatefit.BinnedField.leaving_out": field,
    "lat.PhotonSimulator": simulation,
}
UNITLESS = {
    *names("emission", "Parameter Source SpatialMap Spectrum catalog_sources galactic_source"),
    *names("emission", "isotropic_source read_map_cube read_model_xml read_spectrum_table"),
    *names("emission", "read_spectra_table read_template write_model_xml find_source"),
    *names(
        "emission",
        "merge_sources Spectrum.scaled",
    ),
    *names("lat", "PhotonSimulator.as_photons PhotonSimulator.photons PhotonSimulator.pieces"),
    "lat.write_simulated_photons",
    *names("sky", "Catalog Catalog.column read_catalog"),
    *names("templatefit", "BinnedField BinnedField.by_bin BinnedField.from_counts"),
    *names("templatefit", "BinnedField.notes bin_field"),
}
