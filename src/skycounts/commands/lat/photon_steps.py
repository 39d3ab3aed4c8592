"""`skycounts lat select`, `store` and `bin`: the steps that work on photons."""

from pathlib import Path

from skycounts.commands.lat.observation import describe, open_observation
from skycounts.commands.lat.settings.steps import StepConfig
from skycounts.commands.run import Outcome, start_run
from skycounts.core.errors import InputError
from skycounts.lat.binning import bin_files
from skycounts.lat.observation import Observation
from skycounts.report.lat import steps as pages
from skycounts.sky.maps.cubes import write_cube
from skycounts.sky.photons.coverage import combined
from skycounts.sky.photons.ft1 import read_photons
from skycounts.sky.photons.ft1_writer import write_selection, write_store

_COUNTS = "counts.fits"
_WRITERS = {"select": (write_selection, "events.fits"), "store": (write_store, "store.fits")}
_MOST_PHOTONS_DRAWN = 1_000_000


def run_select(config: StepConfig, out: Path, overwrite: bool = False) -> Outcome:
    return _copy_photons("select", config, out, overwrite)


def run_store(config: StepConfig, out: Path, overwrite: bool = False) -> Outcome:
    return _copy_photons("store", config, out, overwrite)


def _copy_photons(step: str, config: StepConfig, out: Path, overwrite: bool) -> Outcome:
    write, name = _WRITERS[step]
    with start_run(f"lat {step}", config, out, overwrite) as run:
        observation, path = _open(config), run.folder.file(name)
        count = write(path, observation.files(), observation.cuts, observation.time_limit)
        coverage = observation.coverage()
        drawn = read_photons(path) if 0 < count <= _MOST_PHOTONS_DRAWN else None
        page = pages.photons_report(name, count, coverage, drawn, _time_notes(observation))
        return run.finish({"n_photons": count, "selection": describe(coverage)}, page)


def run_bin(config: StepConfig, out: Path, overwrite: bool = False) -> Outcome:
    with start_run("lat bin", config, out, overwrite) as run:
        observation = open_observation(config.data, config.selection)
        path = run.folder.file(_COUNTS)
        coverage, notes = observation.coverage(), list(_time_notes(observation))
        grid, bins = config.grid(coverage.cuts), config.bins(coverage.cuts)
        files, limit = observation.files(), observation.time_limit
        cube = bin_files(files, observation.cuts, grid, bins, limit, path.parent)
        cone = cube.cuts.cone
        if cone and (share := 1 - grid.inside(cone).sum() / max(grid.inside(None).sum(), 1)):
            notes.append(
                f"{100 * share:.3g}% of the map is not wholly inside the photons' cone "
                f"({cone}), and holds too few counts or none."
            )
        write_cube(path, cube)
        spectrum = cube.values.reshape(len(bins), -1).sum(axis=1)
        result = {
            "n_photons": spectrum.sum(),
            "counts": spectrum,
            "energy_edges_gev": bins.edges / 1e3,
            "selection": describe(coverage),
        }
        return run.finish(result, pages.counts_report(_COUNTS, cube, coverage, notes))


def _open(config: StepConfig) -> Observation:
    if config.selection.center and not config.selection.radius:
        raise InputError("selection: a center needs a radius. Add it.")
    return open_observation(config.data, config.selection)


def _time_notes(observation: Observation) -> tuple[str, ...]:
    if observation.time_limit is None:
        return ("No spacecraft file was given, so the good times are those of the photon files.",)
    before = observation.files().coverage(observation.cuts)
    lost = combined(before, observation.cuts, whole=False).times.duration
    lost -= observation.coverage().times.duration
    return (f"The good-time cuts removed {lost:,.0f} s.",) if lost >= 1 else ()
