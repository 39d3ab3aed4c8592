"""`skycounts simulate`: mock maps, with their true sources."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from skycounts.commands.fluxpdf.settings.mocks import SimulateConfig
from skycounts.commands.fluxpdf.truths import build_truth, describe_truth
from skycounts.commands.run import Outcome, Run, start_run
from skycounts.core.errors import InputError
from skycounts.core.parallel.threads import thread_map
from skycounts.core.progress import progress
from skycounts.fluxpdf.mocks.simulate import MockSkies, Truth
from skycounts.report.fluxpdf.sky_maps import map_row
from skycounts.report.page import Report, Section, TextTable
from skycounts.sky.frames import rotate
from skycounts.sky.io.fitsfile import mark_simulated
from skycounts.sky.io.long_tables import Column, Rows, row_type
from skycounts.sky.io.table_stream import stream_table
from skycounts.sky.maps.healpix_files import healpix_table, write_healpix
from skycounts.sky.sphere import lon_lat

_MAX_BYTES = 50e9
_BATCHES_AT_ONCE = 8


def run_simulate(config: SimulateConfig, out: Path, overwrite: bool = False) -> Outcome:
    with start_run("simulate", config, out, overwrite) as run:
        truth, notes = build_truth(config.truth, config.fit)
        first, n_sources = _write_skies(run, truth, config.maps, config.seed)
        sections = []
        for index, (label, sky, point) in enumerate(truth.model.at(truth.point), 1):
            region, counts = sky.observation, first.bins[label][0]
            mean = sum(sky.mean_maps(point).values()) + truth.correction.get(label, 0)
            file = run.folder.file(_name("counts", label, index) + ".fits")
            write_healpix(file, region.healpix, {"COUNTS": counts}, region.pixels, simulated=True)
            panels = {"First mock": counts, "Mean of the model": mean}
            caption = "Simulated counts, and the model's mean before the PSF spreads its sources."
            sections.append(Section(f"Maps {label}", [map_row(region, panels, caption)]))
        values = describe_truth(truth)
        rows = [(name, f"{value:.5g}") for name, value in values.items()]
        sections.append(Section("The truth", [TextTable(("Parameter", "Value"), rows)]))
        result = {
            "n_maps": config.maps,
            "n_pixels": len(region),
            "n_sources": n_sources,
            "populations": _population_names(truth),
            "parameters": values,
        }
        answer = (
            f"Simulated {config.maps:,} maps of {len(region):,} pixels, with {n_sources:,} sources."
        )
        return run.finish(result, Report("Mock skies", answer, sections, notes, simulated=True))


def _name(stem: str, label: str, index: int) -> str:
    return f"{stem}_{index}" if label else stem


def _skies(truth: Truth, size: int, seed: int) -> Iterator[MockSkies]:
    batches = truth.batches(size, seed)
    while group := list(islice(batches, _BATCHES_AT_ONCE)):
        yield from thread_map(lambda batch: truth.draw(*batch), group)


def _write_skies(run: Run, truth: Truth, size: int, seed: int) -> tuple[MockSkies, int]:
    """Stream `maps.fits` and `sources.fits`. Returns the first batch, and the number of sources."""
    if size * (4 * truth.n_values + 30 * truth.n_sources) > _MAX_BYTES:
        raise InputError(f"these maps would take over {_MAX_BYTES / 1e9:g} GB. Ask for fewer.")
    regions = [sky.observation for sky in truth.model.bins.values()]
    grid, labels, names = regions[0].healpix, list(truth.model.bins), _population_names(truth)
    map_columns: list[Column] = [
        (_name("COUNTS", label, i + 1), f"{len(regions[i])}J", None)
        for i, label in enumerate(labels)
    ]
    source_columns: list[Column] = [
        ("MAP", "J", None),
        ("POPULATION", "I", None),
        ("GLON", "E", "deg"),
        ("GLAT", "E", "deg"),
        ("DISTANCE", "E", "kpc"),
        *((_name("S", label, i + 1), "E", None) for i, label in enumerate(labels)),
    ]
    maps_file, sources_file = run.folder.file("maps.fits"), run.folder.file("sources.fits")
    mark_simulated(marked := fits.Header())
    done, n_sources, first = 0, 0, None
    with (
        stream_table(maps_file, "MAPS", map_columns, marked, marked) as add_maps,
        stream_table(sources_file, "SOURCES", source_columns, marked, marked) as add_sources,
        progress("Simulating", size) as advance,
    ):
        for skies in _skies(truth, size, seed):
            for name, sources in skies.sources.items():
                vectors = grid.vectors(sources.pixel, sources.dx, sources.dy)
                glon, glat = lon_lat(rotate(vectors, grid.frame, "galactic"))
                counts = [sources.counts.get(label, 0) for label in labels]
                values = done + sources.sky, names.index(name), glon, glat, sources.distance
                n_sources += add_sources(_rows(source_columns, [*values, *counts]))
            count = add_maps(_rows(map_columns, list(skies.bins.values())))
            first, done = first or skies, done + count
            advance(count)
    for index, (label, region) in enumerate(zip(labels, regions, strict=True), 1):
        table = healpix_table(grid, {}, region.pixels)
        table.name = _name("PIXELS", label, index)
        fits.append(maps_file, table.data, table.header)
    assert first is not None
    return first, n_sources


def _population_names(truth: Truth) -> list[str]:
    return list(dict.fromkeys(t.name for sky in truth.model.bins.values() for t in sky.populations))


def _rows(columns: list[Column], values: Sequence[Any]) -> Rows:
    rows = np.empty(len(values[0]), row_type(columns))
    for (name, _, _), column in zip(columns, values, strict=True):
        rows[name] = np.reshape(column, rows[name].shape) if np.ndim(column) else column
    return rows
