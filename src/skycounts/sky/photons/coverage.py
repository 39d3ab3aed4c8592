"""Which sky, energies and times a set of photon files covers."""

from dataclasses import dataclass, replace
from itertools import pairwise

from skycounts.core.errors import InputError
from skycounts.sky.intervals import Intervals
from skycounts.sky.photons.cuts import Cuts, Range
from skycounts.sky.photons.footprint import doubtful_sky
from skycounts.sky.sphere import ALL_SKY, Cone

_ENERGY_ROUNDING = 1e-6
# Queries for one period differ a little in their good times; this share changes no result.
_TIME_TOLERANCE = 1e-3


@dataclass(frozen=True, eq=False)
class Coverage:
    """The cuts and good times of one file."""

    name: str
    cuts: Cuts
    times: Intervals
    simulated: bool = False
    from_header: bool = False  # other tools leave a header as it was when they cut a file

    @property
    def doubtful_sky(self) -> bool:
        return doubtful_sky(self.cuts, self.simulated)

    @property
    def doubtful_energies(self) -> bool:
        return self.from_header and not (self.cuts.complete or self.simulated)


def require_coverage(
    files: tuple[Coverage, ...], region: Cone, energy: Range, max_zenith: float | None = None
) -> None:
    """Raise unless all of `region` and `energy` was recorded with the same times and cuts.

    Files may share the job by time or by energy. Those that miss the field play no part.
    """
    used = _in_use(files, region, energy, max_zenith)
    needed = Intervals.union([file.times for file in used])
    whole = [file for file in used if file.cuts.cone is None or file.cuts.cone.covers(region)]
    if not _spans(whole, needed):
        raise _field_too_wide(tuple(file for file in used if file not in whole), region)
    edges = {edge for file in whole for edge in file.cuts.energy if energy[0] < edge < energy[1]}
    for low, high in pairwise(sorted({*edges, *energy})):
        holding = [f for f in whole if f.cuts.energy[0] <= low and high <= f.cuts.energy[1]]
        if high > low * (1 + _ENERGY_ROUNDING) and not _spans(holding, needed):
            raise _energy_too_wide(used, energy)


def combined(files: tuple[Coverage, ...], wanted: Cuts, *, whole: bool = True) -> Coverage:
    """What `files` hold together, after the cuts `wanted`.

    Where `wanted` has no cone or energy range, those of the files stand. With `whole`, raise
    unless that sky and those energies were recorded at all times.
    """
    cones = [file.cuts.cone or ALL_SKY for file in files]
    region = wanted.cone or max(cones, key=lambda cone: cone.radius)
    zenith = None if wanted.zenith == Cuts.zenith else wanted.zenith[1]
    used = _in_use(files, region if wanted.cone else ALL_SKY, wanted.energy, zenith)
    if not wanted.cone and not all(region.covers(cone) for cone in cones):
        raise InputError(
            "the photon files hold different parts of the sky. Choose one with center and radius."
        )
    energy = wanted.energy
    if energy == Cuts.energy:
        energy = min(f.cuts.energy[0] for f in used), max(f.cuts.energy[1] for f in used)
    if whole:
        require_coverage(files, region, energy, zenith)
    cuts = replace(
        used[0].cuts,
        cone=None if region.radius >= 180 else region,
        energy=energy,
        zenith=(used[0].cuts.zenith[0], zenith or used[0].cuts.zenith[1]),
        time=Cuts.time,
    )
    times = used[0].times if len(used) == 1 else Intervals.union([file.times for file in used])
    return replace(used[0], cuts=cuts, times=times, simulated=any(f.simulated for f in used))


def _in_use(
    files: tuple[Coverage, ...], region: Cone, energy: Range, max_zenith: float | None
) -> list[Coverage]:
    used = [file for file in files if file.cuts.cone is None or file.cuts.cone.touches(region)]
    if not used:
        raise _field_too_wide(files, region)
    used = _within_energy(used, energy)
    _require_same_selection(used, max_zenith)
    return used


def _spans(files: list[Coverage], needed: Intervals) -> bool:
    recorded = Intervals.union([file.times for file in files])
    return bool(files) and recorded.duration >= needed.duration * (1 - _TIME_TOLERANCE)


def _within_energy(files: list[Coverage], energy: Range) -> list[Coverage]:
    inside = [f for f in files if f.cuts.energy[0] < energy[1] and f.cuts.energy[1] > energy[0]]
    if not inside:
        raise _energy_too_wide(files, energy)
    return inside


def _require_same_selection(files: list[Coverage], max_zenith: float | None) -> None:
    first = files[0]
    for file in files:
        for name in ("event_class", "event_type", "version", "others"):
            if getattr(file.cuts, name) != getattr(first.cuts, name):
                raise InputError(
                    f"{first.name} and {file.name} differ in {name} "
                    f"({getattr(first.cuts, name)} and {getattr(file.cuts, name)}). "
                    "Use files with one selection."
                )
        if file.cuts.zenith[0] != first.cuts.zenith[0]:
            raise InputError(
                f"{first.name} and {file.name} differ in their least zenith angle. "
                "Use files with one selection."
            )
    tightest = min(files, key=lambda file: file.cuts.zenith[1])
    wanted = max(file.cuts.zenith[1] for file in files) if max_zenith is None else max_zenith
    if wanted > tightest.cuts.zenith[1]:
        raise InputError(
            f"{tightest.name} holds no photons beyond a zenith angle of "
            f"{tightest.cuts.zenith[1]:g} deg. Set max_zenith to that or less."
        )


def _field_too_wide(files: tuple[Coverage, ...], region: Cone) -> InputError:
    cones = {file.cuts.cone: file.name for file in files if file.cuts.cone}
    cone = max(cones, key=lambda cone: cone.room_around(region.center))
    room = int(cone.room_around(region.center) * 100) / 100
    remedy = (
        f"A radius of {room:g} deg would fit around this centre"
        if room > 0
        else "Choose a centre inside that cone"
    )
    return InputError(
        f"the field ({region}) reaches past the photons of {cones[cone]} ({cone}). "
        f"{remedy}, or get photons for a wider cone."
    )


def _energy_too_wide(files: list[Coverage], energy: Range) -> InputError:
    ranges = sorted({file.cuts.energy for file in files})
    recorded = " and ".join(f"{low / 1e3:g} to {high / 1e3:g} GeV" for low, high in ranges)
    return InputError(
        f"the energies {energy[0] / 1e3:g} to {energy[1] / 1e3:g} GeV reach past the cuts of the "
        f"photon files, which hold {recorded}. Choose a range that they hold at all times."
    )
