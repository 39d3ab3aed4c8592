"""The Milky Way's dwarfs and their J-factors, from the Local Volume Database (Pace 2025)."""

import csv
from collections.abc import Iterable, Mapping
from pathlib import Path

from skycounts.core.errors import InputError, about, unknown
from skycounts.core.text_tables import read_text
from skycounts.limits.dwarfs import name_key
from skycounts.limits.listing import ListedDwarf, listed_dwarf
from skycounts.sky.targets import Target, read_targets

DWARFS, J_FACTORS = "dwarf_mw.csv", "j_factor.csv"
SAMPLES = "classical", "measured", "ultra-faint", "all"
_CLASSICAL = "carina", "draco", "fornax", "leo", "leo 2", "sculptor", "sextans", "ursa minor"
_CROWDED = "carina 3"  # 0.3 deg from Carina II, whose J-factor is the better measured
_RESOLVED = 1.2  # dex: a larger lower error marks a velocity dispersion that is not resolved
_FAINT = -7.7  # the absolute magnitude at which ultra-faint dwarfs begin (Simon 2019)
_KEYS = "key", "ref_cite", "citation", "selection", "angle", "logj", "logj_em", "logj_ep", "use"

_Row = Mapping[str, str]


class DwarfCatalog:
    """Dwarfs by name, each with the J-factor within 0.5 deg that the database marks for use.

    Parameters
    ----------
    path
        The database's dwarf_mw.csv, or some of its rows.
    j_factors
        Its j_factor.csv. Default: the one beside `path`.
    reference
        Take the J-factors from the paper with these words in its citation, such as
        "Geringer-Sameth", or with this short name, such as "GS15".
    """

    def __init__(
        self, path: str | Path, j_factors: str | Path | None = None, reference: str | None = None
    ) -> None:
        self._targets = {name_key(target.name): target for target in read_targets(path)}
        self._reference, words = reference, (reference or "").lower()
        self._rows: dict[str, list[_Row]] = {}
        with about(j_factors := j_factors or Path(path).with_name(J_FACTORS)):
            rows = csv.DictReader(read_text(j_factors).splitlines(), restval="")
            if missing := [key for key in _KEYS if key not in (rows.fieldnames or ())]:
                raise InputError(
                    f"it has no column {missing[0]}, as the database's {J_FACTORS} has."
                )
            for row in rows:
                cited = words in f"{row['citation']} {row['ref_cite']}".lower()
                if row["angle"].strip("0") == ".5" and (cited or words == row["selection"].lower()):
                    self._rows.setdefault(row["key"], []).append(row)

    def _chosen(self, target: Target) -> _Row | None:
        rows = self._rows.get(target.columns.get("key", ""), [])
        rows = [row for row in rows if row["use"] == "1"] or rows
        return rows[0] if len(rows) == 1 else None

    def target(self, name: str) -> Target:
        """A dwarf's position. "Boötes I", "bootes_1" and "Bootes" are the same."""
        if name_key(name) not in self._targets:
            names = [target.name for target in self._targets.values()]
            raise unknown("dwarf or sample", name, [*SAMPLES, *names])
        return self._targets[name_key(name)]

    def _dwarf(self, target: Target) -> ListedDwarf:
        if not (row := self._chosen(target)):
            source = f" from '{self._reference}'" if self._reference else ""
            raise InputError(
                f"{target.name}: the catalogue has no one J-factor within 0.5 deg{source} for it. "
                "Give its log10_j and error."
            )
        cells = {key: row[key] for key in ("logj", "logj_em", "logj_ep", "citation") if row[key]}
        return listed_dwarf(Target(target.name, target.ra, target.dec, cells))

    def dwarfs(self, *names: str) -> list[ListedDwarf]:
        """Each with its `dwarf` and its `target`, by the names of dwarfs or of samples.

        The sample `all` has every dwarf with a J-factor, but for Carina III, which overlaps
        Carina II. `measured` has the confirmed galaxies among them whose J-factor's lower error is
        at most 1.2 dex. `classical` and `ultra-faint` are the eight classical ones of those, and
        the ones fainter than M_V = -7.7.
        """
        groups = (
            self._sample(name.lower()) if name.lower() in SAMPLES else [self.target(name)]
            for name in names
        )
        return [self._dwarf(target) for group in groups for target in group]

    def _sample(self, sample: str) -> Iterable[Target]:
        for key, target in self._targets.items():
            if not self._chosen(target) or (key == _CROWDED and "carina 2" in self._targets):
                continue
            resolved = self._dwarf(target).dwarf.error_down <= _RESOLVED
            measured = resolved and target.number("confirmed_galaxy") != 0
            faint = (target.number("m_v") or 0) > _FAINT
            member = {"classical": key in _CLASSICAL, "measured": True, "ultra-faint": faint}
            if sample == "all" or (measured and member[sample]):
                yield target
