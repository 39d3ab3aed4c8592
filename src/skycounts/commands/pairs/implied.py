"""What a fit of dN/dS implies for the sums that pairs measure."""

import numpy as np

from skycounts.core.arrays import Floats
from skycounts.fluxpdf.likelihoods.joint import JointModel
from skycounts.fluxpdf.pairs.channels import common_pixels

_MOST_DRAWS = 1000


def implied_sums(model: JointModel, draws: Floats) -> dict[str, dict[str, Floats]]:
    """For each population and each of some draws: the sums of S and S^2, and their ratios.

    The sum of S^2 diverges for a first slope of 3 or less, so both sums stop at the S that one
    source in the region is expected to pass.
    """
    draws, pixels = draws[:: -(-len(draws) // _MOST_DRAWS)], common_pixels(model)
    sums: dict[str, Floats] = {}
    for _, sky, points in model.at(draws):
        used = np.isin(sky.observation.pixels, pixels)
        for term, counts in zip(sky.populations, sky.emission(points).sources, strict=True):
            rows = range(len(points))
            brightest = np.array([counts[row].counts_at_rank(np.ones(1))[0] for row in rows])
            first, second = (
                counts.moment(n, below=brightest) * term.density[used].sum() for n in (1, 2)
            )
            # A source's counts in one bin are in proportion to those in another.
            sums[term.name] = sums.get(term.name, 0) + np.array([first, np.sqrt(second)])
    found = {}
    for name, (total, root) in sums.items():
        typical = root**2 / np.maximum(total, 1e-300)
        found[name] = {
            "sum_of_squares": root**2,
            "total_counts": total,
            "typical_counts": typical,
            "least_sources": total / np.maximum(typical, 1e-300),
        }
    return found
