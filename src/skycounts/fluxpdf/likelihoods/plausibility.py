"""Whether the photons that a model's templates can give are anything like those that were seen."""

import numpy as np

from skycounts.core.errors import InputError, about
from skycounts.fluxpdf.model.components import Population
from skycounts.fluxpdf.model.sky_model import SkyModel

_PRIOR_TAIL = 1e-4
_UNITS = (
    "Its map or its norm is likely in the wrong units. A map in counts has the exposure in it; "
    "for one in photons / cm2 / s in each pixel, set units to flux."
)


def require_plausible_templates(model: SkyModel) -> None:
    """Refuse a template whose whole prior gives next to no photons, or far more than were seen."""
    counts, size = model.observation.counts, len(model.parameters)
    corners = np.random.default_rng(0).choice([_PRIOR_TAIL, 1 - _PRIOR_TAIL], (64, size))
    for name, scales in model.scales(model.parameters.from_unit_cube(corners)).items():
        if isinstance(model.components[name], Population):
            continue
        counts_map = model.counts_map(name, model.observation)
        photons = scales * counts_map.sum()
        least, most = np.abs(photons).min(), np.abs(photons).max()
        if photons.min() < 0 < photons.max():
            least = _PRIOR_TAIL * np.ptp(photons)
        sigmas = np.abs(scales).max() * np.sqrt(np.sum(counts_map**2 / (counts + 1)))
        seen = f"photons in the region, which holds {counts.sum():,}. {_UNITS}"
        with about(name):
            if least > 3 * counts.sum() + 30:
                raise InputError(f"nearly all of its prior gives more than {least:.3g} {seen}")
            if 0 < most < 1e-4 * counts.sum() and sigmas < 0.1:
                raise InputError(
                    f"its prior gives at most {most:.3g} {seen} If it is that faint, remove it."
                )
