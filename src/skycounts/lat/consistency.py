"""Checks that livetime, responses and stored products were made for the photons at hand."""

from skycounts.core.errors import InputError
from skycounts.lat.pointing.livetime import Livetime
from skycounts.lat.response.energy_psf import EnergyPSF
from skycounts.lat.response.responses import parse_name
from skycounts.sky.intervals import Intervals
from skycounts.sky.maps.cubes import Cube
from skycounts.sky.photons.coverage import Coverage
from skycounts.sky.photons.cuts import Cuts
from skycounts.sky.photons.event_bits import class_name, type_cut, type_label

# Queries for one period differ a little in their good times. Exposure is off by about this share.
_TIME_TOLERANCE = 1e-4
_ZENITH_ROUNDING = 1e-4


def require_describable(photons: Cuts) -> None:
    """Refuse photons that went through a cut which the exposure cannot follow."""
    others = [f"{kind} = {value}" for kind, _, value in photons.others]
    if photons.zenith[0] > 0:
        others.append(f"ZENITH_ANGLE > {photons.zenith[0]:g}")
    if others:
        raise InputError(
            f"the photons were also cut on {', '.join(others)}, so their exposure cannot be "
            "computed. Start from photons without that cut."
        )


def _require_same_times(photons: Intervals, other: Intervals | None, what: str) -> None:
    if other is None or other is photons:
        return
    differing = photons.duration + other.duration - 2 * (photons & other).duration
    if differing > _TIME_TOLERANCE * photons.duration:
        raise InputError(
            f"the photons' good times ({photons}) are not those of the {what} ({other}). "
            f"Make the {what} for these photons or, if its times lie within theirs, "
            "name its file in selection.good_times."
        )


def _zenith_notes(photons: float, other: float, what: str, allowed: bool) -> tuple[str, ...]:
    """Nothing if the two zenith cuts agree; else an error or, where `allowed`, a note."""
    if abs(photons - other) < _ZENITH_ROUNDING:
        return ()
    first, second = (f"{z:g} deg" if z < 180 else "none" for z in (photons, other))
    problem = f"zenith cut of the photons ({first}) is not that of the {what} ({second})"
    if not allowed:
        raise InputError(
            f"the {problem}. Set max_zenith to match, or make a new {what}. If the good times "
            "already keep the field off the limb, set allow_zenith_mismatch."
        )
    return (f"The {problem}. The exposure is right only if the good times make up for it.",)


def require_same_events(photons: Cuts, other: Cuts, what: str, types_stated: bool = True) -> None:
    """Compare the reconstruction, class and types with those that `other` was made for."""
    version, event_class = parse_name(other.irfs) if other.irfs else (None, other.event_class)
    if version and photons.version and version != photons.version:
        raise InputError(
            f"the photons are {photons.version}, but the {what} {other.irfs} are for {version}. "
            f"Use {photons.version} responses."
        )
    if event_class and event_class != photons.event_class:
        name = class_name(photons.event_class) if photons.event_class else "every"
        raise InputError(
            f"the photons are of {name} class, but the {what} {other.irfs or ''} are for the event "
            f"class {class_name(event_class)}. Set event_class and irfs to one class."
        )
    if types_stated and type_cut(other.event_type) != photons.event_type:
        raise InputError(
            f"the photons' event types ({type_label(photons.event_type)}) are not those of the "
            f"{what} ({type_label(other.event_type)}). Set event_types to match."
        )


def check_stored(
    coverage: Coverage,
    livetime: Livetime | None,
    exposure: Cube | None,
    psf: EnergyPSF | None,
    allow_zenith_mismatch: bool,
) -> tuple[str, ...]:
    """Raise unless these were made for the photons. Notes say what could not be checked."""
    notes: tuple[str, ...] = ()
    zenith, allowed = coverage.cuts.zenith[1], allow_zenith_mismatch
    if livetime and not livetime.approximate:
        _require_same_times(coverage.times, livetime.times, "livetime cube")
        notes += _zenith_notes(zenith, livetime.max_zenith, "livetime cube", allowed)
    if exposure:
        _require_same_times(coverage.times, exposure.times, "exposure file")
        require_same_events(coverage.cuts, exposure.cuts, "exposure file's responses")
        if exposure.cuts.zenith != Cuts.zenith:
            notes += _zenith_notes(zenith, exposure.cuts.zenith[1], "exposure file", allowed)
        elif zenith < 180 and not exposure.approximate:
            notes += ("The exposure file states no zenith cut, so that was not checked.",)
    if psf:
        typed = psf.cuts.event_class is not None  # gtpsf states only the name of the responses
        require_same_events(coverage.cuts, psf.cuts, "PSF file's responses", typed)
        if not typed:
            notes += ("The PSF file states no event types, so they were not checked.",)
    return notes
