"""Pairs take their positions and times through groups of photons."""

from skycounts import fluxpdf, sky


def photon_group(q, _):
    psf = sky.GaussianPSF(q(0.2, "deg"))
    group = fluxpdf.PhotonGroup(q.position([10, 11], [5, 6]), psf, times=q([3, 4], "s"))
    return [*group.directions.ravel(), *group.times]


CASES = {"fluxpdf.PhotonGroup": photon_group}
UNITLESS = [
    "fluxpdf.PairEstimator",
    "fluxpdf.PairEstimator.measure",
    "fluxpdf.PairEstimator.variability",
    "fluxpdf.PairResult",
    "fluxpdf.PopulationPairs",
    "fluxpdf.Variability",
]
