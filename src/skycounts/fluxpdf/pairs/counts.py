"""The counts of each channel, in and around a region, from maps or from photons."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from skycounts.core.arrays import Floats, Ints
from skycounts.core.parallel.threads import thread_map
from skycounts.fluxpdf.likelihoods.joint import JointModel
from skycounts.fluxpdf.pairs.channels import PhotonGroup
from skycounts.fluxpdf.pairs.tiles import nested_index
from skycounts.sky.frames import rotate
from skycounts.sky.maps.healpix import HealpixGrid

FINEST = 2**15  # the nside at which photons are placed


def place(photons: Sequence[PhotonGroup], grid: HealpixGrid) -> list[Ints]:
    """Each group's NESTED pixels at FINEST, in the grid's frame."""
    return thread_map(
        lambda group: nested_index(FINEST, rotate(group.directions, "icrs", grid.frame)), photons
    )


def coarsened(places: Ints, nside: int) -> Ints:
    return places // (FINEST // nside) ** 2


class Counts(NamedTuple):
    """Kept only where there are any."""

    pixels: Ints  # RING, rising
    values: Floats  # (channels, pixels)

    @classmethod
    def of_maps(cls, model: JointModel, grid: HealpixGrid) -> Self:
        """A model's own counts. They are 0 outside its region, if they are not known there."""
        maps = np.zeros((len(model.bins), grid.size), np.float32)
        for whole, sky in zip(maps, model.bins.values(), strict=True):
            observation = sky.observation
            if observation.counts_map is not None:
                given = observation.values_at(observation.counts_map, np.arange(grid.size))
                whole[:] = np.where(np.isfinite(given), given, 0)
            whole[observation.pixels] = observation.counts
        pixels = np.flatnonzero(maps.any(axis=0))
        return cls(pixels, maps[:, pixels].astype(float))

    @classmethod
    def of_places(cls, places: Sequence[Ints], grid: HealpixGrid) -> Self:
        nested, slots = (
            [coarsened(group, grid.nside) for group in places],
            np.zeros(grid.size, np.int32),
        )
        for group in nested:
            slots[group] = 1
        lit = np.flatnonzero(slots)
        order = np.argsort(pixels := grid.ring_index(lit, "nested"))
        slots[lit[order]] = np.arange(len(lit))
        values = [np.bincount(slots[group], minlength=len(lit)) for group in nested]
        return cls(pixels[order], np.array(values, float))

    def at(self, pixels: Ints) -> Floats:
        """Shape (channels, pixels)."""
        found, known = np.zeros((len(self.values), len(pixels))), np.isin(pixels, self.pixels)
        found[:, known] = self.values[:, np.searchsorted(self.pixels, pixels[known])]
        return found
