"""Coordinates in which the ridges of a fit's posterior are nearly straight.

The data measure two things about a population: its graininess, and the photons of its faint
sources, as far as no free template can stand in for those. Its amplitude gives way to the sum of
the two, in standard errors. Each free norm gives way to itself plus the part of the faint photons
that it does stand in for. Only the sampler's cost depends on how well this is judged.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from skycounts.core.arrays import Floats
from skycounts.fluxpdf.model.components import Population
from skycounts.inference.parameters import Parameters
from skycounts.inference.sampler.coordinates import Coordinates, Stage

if TYPE_CHECKING:
    from skycounts.fluxpdf.likelihoods.joint import JointModel


class _Sources(NamedTuple):
    """One population in one energy bin."""

    label: str
    number: int  # among the bin's populations
    size: str | None  # the free parameter that multiplies it
    threshold: float  # the S from which a source is seen by itself
    grain_unit: float  # standard errors for each unit of the sum of S^2
    information: float  # on the sum of S, were all norms fixed
    overlaps: Floats  # with each free norm, in the same metric


def ridge_coordinates(model: "JointModel", sampled: Parameters) -> Coordinates:
    names, norms, gram, populations = model.parameters.names, *_geometry(model)
    middle, low, high = model.parameters.from_normal(np.outer([0, -1, 1], np.ones(len(names))))
    columns = [names.index(name) for name in norms]
    stiffness = gram + np.diag(4 / (high - low)[columns] ** 2)
    scale = np.sqrt(stiffness.diagonal())
    overlaps = np.reshape([p.overlaps for p in populations], (len(populations), len(norms)))
    # How far each norm, in standard errors, falls for one more count in faint sources
    shears = overlaps / scale @ np.linalg.pinv(stiffness / scale / scale[:, None], hermitian=True)
    explained = np.sum(shears * overlaps / scale, axis=1)
    faint_units = np.sqrt(np.maximum([p.information for p in populations] - explained, 0))
    sizes = [name for name in dict.fromkeys(p.size for p in populations) if name in sampled.priors]
    kept = [index for index, name in enumerate(norms) if name in sampled.priors]

    def moments(points: Floats) -> tuple[Floats, Floats]:
        """Each population's graininess in standard errors, and the counts of its faint sources."""
        whole = np.tile(middle, (len(points), 1))
        for name in set(names) & set(sampled.names):
            whole[:, names.index(name)] = points[:, sampled.index(name)]
        emitted = {label: part.emission(rows).sources for label, part, rows in model.at(whole)}
        grain, faint = np.empty((2, len(points), len(populations)))
        for index, population in enumerate(populations):
            sources, limit = emitted[population.label][population.number], population.threshold
            squares = sources.moment(2, below=limit)
            grain[:, index] = population.grain_unit * (squares + limit**2 * sources.number(limit))
            faint[:, index] = sources.moment(1, below=limit) - squares / limit
        return grain, faint

    def of_sizes(points: Floats) -> tuple[Floats, Floats]:
        grain, faint = moments(points)
        belongs = np.array([[p.size == name for name in sizes] for p in populations])
        units = np.sqrt((grain + faint * faint_units) ** 2 @ belongs)
        return units, np.zeros(units.shape)

    def of_norms(points: Floats) -> tuple[Floats, Floats]:
        offsets = moments(points)[1] @ shears[:, kept]
        return np.broadcast_to(scale[kept], offsets.shape), offsets

    stages = (
        Stage([str(name) for name in sizes], of_sizes),
        Stage([norms[i] for i in kept], of_norms),
    )
    return Coordinates(sampled, [stage for stage in stages if stage.names])


def _geometry(model: "JointModel") -> tuple[list[str], Floats, list[_Sources]]:
    """The names of the free norms, their Fisher matrix, and the populations."""
    free = {
        label: dict(
            zip(
                part.parameters.names,
                np.take(model.parameters.names, model.columns(label)).tolist(),
                strict=True,
            )
        )
        for label, part in model.bins.items()
    }
    templates = {
        label: {
            name: free[label][f"{name}.norm"]
            for name in part.components
            if f"{name}.norm" in free[label]
        }
        for label, part in model.bins.items()
    }
    norms = list(dict.fromkeys(norm for found in templates.values() for norm in found.values()))
    gram, populations = np.zeros((len(norms), len(norms))), []
    for label, part in model.bins.items():
        observation = part.observation
        variance = (observation.counts + observation.counts.mean()) / 2 + 0.01
        maps = np.zeros((len(norms), len(observation)))
        for name, norm in templates[label].items():
            maps[norms.index(norm)] = part.counts_map(name, observation)
        gram += maps / variance @ maps.T
        for number, term in enumerate(part.populations):
            if not isinstance(term.component, Population):
                continue
            photons = term.density * observation.relative_exposure
            spread = observation.fractions.moment(2)
            populations.append(
                _Sources(
                    label,
                    number,
                    free[label].get(f"{term.name}.{term.size_key}"),
                    2 * np.sqrt(term.density @ variance + 1) / spread,
                    spread * np.sqrt(np.sum((photons / variance) ** 2) / 2),
                    photons / variance @ photons,
                    maps @ (photons / variance),
                )
            )
    return norms, gram, populations
