"""From the keys of a configuration to the data of each dwarf."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from skycounts.commands.limits.dwarf_settings import MadhatFiles, NamedDwarf, PlacedDwarf
from skycounts.commands.limits.settings import (
    FileLimitsConfig,
    LimitsConfig,
    PhotonLimitsConfig,
    TableLimitsConfig,
    is_incomplete,
)
from skycounts.commands.run import Run
from skycounts.core.errors import InputError, about
from skycounts.limits.catalog import DWARFS, J_FACTORS, DwarfCatalog
from skycounts.limits.dwarfs import Dwarf, DwarfData, require_distinct
from skycounts.limits.inputs import dwarfs_from_madhat
from skycounts.limits.likelihood.tables import dwarf_from_table
from skycounts.limits.listing import ListedDwarf, listed_dwarf, require_apart
from skycounts.limits.madhat.files import read_dwarf_names, read_dwarf_set, read_madhat
from skycounts.limits.response import TYPICAL
from skycounts.sky.targets import Target, read_targets

_SAME_PLACE = 0.1  # deg


@dataclass
class Measurements:
    """`dwarfs` holds each one's data, by the kinds of `Method.takes`."""

    dwarfs: list[Mapping[str, DwarfData]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    simulated: bool = False


def measure_dwarfs(config: LimitsConfig, run: Run, scheduler: str | None) -> Measurements:
    """What can be refused is refused before any photon is read."""
    found = Measurements()
    if isinstance(config, FileLimitsConfig):
        _add_madhat(found, config, config.data, config.dwarfs)
        return found
    listed = list(_listed(config, found.notes))
    if files := config.madhat:
        if not files.names:
            raise InputError("madhat.names: give it, so that no dwarf can be counted twice.")
        _add_madhat(found, config, files, files.dwarfs)
    from_files = [data.dwarf for kinds in found.dwarfs for data in [*kinds.values()][:1]]
    require_distinct([*(entry.dwarf for entry in listed), *from_files])
    require_apart([entry.target for entry in listed], _SAME_PLACE)

    tables: dict[Path, Dwarf] = {}
    for dwarf, _, profile in listed:
        if profile:
            if (first := tables.setdefault(profile.resolve(), dwarf)) is not dwarf:
                raise InputError(f"{profile} is given twice, for {first.name} and {dwarf.name}.")
            found.dwarfs.append({"table": dwarf_from_table(dwarf, profile)})
    if in_photons := [entry for entry in listed if not entry.profile]:
        if not isinstance(config, PhotonLimitsConfig):
            raise InputError(
                f"{in_photons[0].dwarf.name} has no data. Name its likelihood table in `profile`, "
                "or give photons or MADHAT's files in `data`."
            )
        from skycounts.commands.limits.photon_job import measure_in_photons

        measured, found.simulated = measure_in_photons(config, in_photons, run, scheduler)
        found.dwarfs += [kinds for kinds, _ in measured]
        found.notes += [note for _, notes in measured for note in notes]
    return found


def _listed(config: TableLimitsConfig, notes: list[str]) -> Iterator[ListedDwarf]:
    @cache
    def catalog(path: Path | None = None) -> DwarfCatalog:
        folder = config.dwarf_catalog or Path()
        path = path or folder / DWARFS
        beside = path.with_name(J_FACTORS)
        j_factors = folder / J_FACTORS if config.dwarf_catalog and not beside.exists() else beside
        return DwarfCatalog(path, j_factors, config.j_reference)

    def from_catalog(name: str, path: Path | None = None) -> list[ListedDwarf]:
        if config.process == "decay":
            raise InputError("the catalogue has no D-factors. For decay, give each in log10_j.")
        return catalog(path).dwarfs(name)

    for entry in config.dwarfs:
        if isinstance(entry, str):
            yield from from_catalog(entry)
        elif isinstance(entry, Path):
            if entry.name == J_FACTORS:
                entry = entry.with_name(DWARFS)
            targets = read_targets(entry, positions=False)
            if {"key", "host"} <= set(cells := targets[0].columns) and "log10_j" not in cells:
                yield from (sample := from_catalog("all", entry))
                kept = {dwarf.name for dwarf, *_ in sample}
                if others := ", ".join(t.name for t in targets if t.name not in kept):
                    notes.append(f"Left out, for want of one J-factor or for an overlap: {others}.")
            else:
                with about(entry):
                    yield from (listed_dwarf(row, entry.parent, config.exact_j) for row in targets)
        else:
            place = catalog().target(entry.name) if is_incomplete(entry) else None
            known = from_catalog(entry.name)[0].dwarf if entry.log10_j is None else None
            yield _single(entry, place, known, config.exact_j)


def _single(
    entry: NamedDwarf, place: Target | None, known: Dwarf | None, exact: bool
) -> ListedDwarf:
    """`place` and `known` are the catalogue's, where the entry leaves those out."""
    given = {key: getattr(entry, key) for key in NamedDwarf.model_fields if key != "name"}
    if known:
        if entry.j_angle:
            raise InputError(f"{entry.name}: j_angle needs the log10_j that goes with it.")
        usual = {"log10_j": known.log10_j, "reference": known.reference}
        if entry.error is None:
            usual |= {"error_up": known.error_up, "error_down": known.error_down}
        given |= {key: value for key, value in usual.items() if given[key] is None}
    target = entry.build() if isinstance(entry, PlacedDwarf) else place
    cells = {key: str(value) for key, value in given.items() if value is not None}
    target = replace(target or Target("", math.nan, math.nan), name=entry.name, columns=cells)
    return listed_dwarf(target, exact_j=exact)


def _add_madhat(found: Measurements, config: LimitsConfig, files: MadhatFiles, rows: Path) -> None:
    kinds = {method.takes[-1] for method in config.methods()}
    listed = read_dwarf_set(rows, read_dwarf_names(files.names) if files.names else None)
    data = read_madhat(files.observed, files.pmf, files.total_pmf if "aperture" in kinds else None)
    if "aperture" in kinds:
        found.notes.append(TYPICAL)
        if data.total_pmf is None:
            raise InputError(
                "the default method needs the distribution of each dwarf's total count, for the "
                "correlation between bins. Name MADHAT's one-bin file in data.total_pmf."
            )
    with about(files.observed):
        setup = data.checked_setup(files.energy, files.aperture_radius)
    if not data.setup:
        found.notes.append(f"The files are taken to hold {setup}.")
    with about(rows):
        by_kind = [
            dwarfs_from_madhat(
                data,
                listed,
                ideal=kind == "ideal",
                decay=config.process == "decay",
                energy=files.energy,
                aperture_radius=files.aperture_radius,
            )
            for kind in kinds
        ]
    found.dwarfs += [dict(zip(kinds, row, strict=True)) for row in zip(*by_kind, strict=True)]
