"""Raw files of a simulated observation in which each time bin has a sky of its own."""

from dataclasses import replace

import numpy as np
import synthetic_lat as synthetic
from astropy import units as u
from astropy.coordinates import SkyCoord
from toy_lat import power_law

from skycounts import lat, sky
from skycounts.emission import Isotropic
from skycounts.templatefit import TemplateFit, bin_field

CENTER = SkyCoord(40, 20, unit="deg")
CONE = sky.Cone(40, 20, 5)
GRID = sky.WcsGrid.around(CENTER, 6, 0.15)
BINS = sky.EnergyBins.logarithmic(1 * u.GeV, 100 * u.GeV, 4)


def sources(target=1.0, neighbour=1.0):
    """In a day the target gives about 100 photons, times the factor `target`."""
    return [
        power_law("glow", Isotropic(), 3e-7, -2.4),
        power_law("target", (40, 20), 1.5e-9 * target),
        power_law("neighbour", (40.5, 20.4), 5e-11 * neighbour),
    ]


def freed(model):
    return [replace(s, spectrum=s.spectrum.changed("free", {"Prefactor": True})) for s in model]


class Observatory:
    """`edges` are in days from the mission's start. The bins in `dark` have no good time."""

    def __init__(self, folder, edges, dark=(), caldb=None):
        self.folder, self.edges = folder, synthetic.T0 + synthetic.DAY * np.array(edges)
        rows = synthetic.spacecraft_rows(self.edges[0], self.edges[-1] - self.edges[0])
        rows["DATA_QUAL"][np.isin(np.digitize(rows["START"], self.edges) - 1, dark)] = -1
        self.spacecraft = lat.Spacecraft(synthetic.write_spacecraft(folder / "ft2.fits", rows))
        self.caldb, self.good = caldb or folder / "caldb", self.spacecraft.good_times()
        if not caldb:
            synthetic.write_caldb(self.caldb)
        responses = lat.read_responses("P8R3_SOURCE_V3", self.caldb, 3)
        self.times = [
            self.good.clipped(*span) for span in zip(self.edges, self.edges[1:], strict=False)
        ]
        self.instruments = [
            lat.Instrument(
                responses,
                lat.compute_livetime(self.spacecraft, times, cones=[replace(CONE, radius=9)]),
            )
            if len(times)
            else None
            for times in self.times
        ]

    def write_photons(self, skies, seed=0):
        """One file for each bin that has good time, from that bin's own livetime."""
        for n, (model, instrument) in enumerate(zip(skies, self.instruments, strict=True)):
            if instrument:
                simulator = lat.PhotonSimulator(
                    model, instrument, CONE, BINS.range * u.MeV, self.times[n]
                )
                sky.write_photons(
                    self.folder / f"photons_{n}.fits", simulator.photons(seed + n), overwrite=True
                )

    def observation(self):
        files = sky.PhotonFiles(sorted(self.folder.glob("photons_*.fits")))
        return lat.Observation(events=files, spacecraft=self.spacecraft, caldb=self.caldb)

    def fit(self, **options):
        observation = self.observation()
        instrument = observation.instrument(replace(CONE, radius=9))
        field = bin_field(observation.photons(), instrument, GRID, BINS, **options)
        return TemplateFit.as_given(field, freed(sources())).refit()

    def fit_of_bin(self, number):
        """A whole analysis of one time bin."""
        photons = sky.read_photons(self.folder / f"photons_{number}.fits")
        field = bin_field(photons, self.instruments[number], GRID, BINS)
        return TemplateFit.as_given(field, freed(sources())).refit()
