"""The one rule that says when two sources are the same, whichever way they enter a model.

A source answers to its name and its aliases, as `plain_name` compares them. A name comes before an
alias. A later source takes the place of an earlier one if either answers to the other's name.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np

from skycounts.core.arrays import Floats
from skycounts.core.errors import InputError
from skycounts.emission.diffuse.cubes import MapCube
from skycounts.emission.sources.source import Source, catalog_source, file_stem, plain_name
from skycounts.emission.sources.spatial_forms import Diffuse, Isotropic
from skycounts.sky.catalog import Catalog
from skycounts.sky.sphere import separation

ON_TOP = 0.2  # deg: about the error circle of a faint catalogue source
_LISTED = 6
# What people call the two official diffuse models, or their files.
_ENDING = r"(diff(use)?)?(model|background|bkg|emission|comp(onent)?)?(v?\d+)?"
_USUAL_NAMES = {
    "galdiff": rf"gal(actic|prop)?{_ENDING}|(glliem|gal2year|ring2year|template4years).*",
    "isodiff": rf"(iso(tropic)?|egb?|extragal(actic)?){_ENDING}"
    r"|iso(trop(ic)?)?(p\d|iem|\dyear|source|clean|ultraclean|transient).*",
}


@dataclass(frozen=True, eq=False)
class Entry:
    """A source whose files are read only if a field needs it."""

    name: str
    aliases: tuple[str, ...]
    direction: Floats | None  # None for a diffuse source
    read: Callable[[], Source]

    @classmethod
    def of(cls, source: Source) -> "Entry":
        direction = None if isinstance(source.spatial, Diffuse) else source.spatial.center
        return cls(source.name, source.aliases, direction, lambda: source)

    def source(self) -> Source:
        return replace(self.read(), aliases=self.aliases)


Named = TypeVar("Named", bound=Source | Entry)


def catalog_entries(catalog: Catalog, templates: Path | None) -> list[Entry]:
    rows = enumerate(zip(catalog.names, catalog.aliases, catalog.directions.T, strict=True))
    return [Entry(*known, partial(catalog_source, catalog, row, templates)) for row, known in rows]


class NameIndex(Generic[Named]):
    def __init__(self, sources: Iterable[Named]) -> None:
        self.by_name: dict[str, Named] = {}
        self._by_alias: dict[str, list[Named]] = defaultdict(list)
        for source in sources:
            self.by_name[plain_name(source.name)] = source
            for key in set(map(plain_name, source.aliases)):
                self._by_alias[key].append(source)

    def matching(self, name: str) -> list[Named]:
        key = plain_name(name)
        return [self.by_name[key]] if key in self.by_name else self._by_alias.get(key, [])

    def one(self, name: str) -> Named:
        if len(found := self.matching(name)) == 1:
            return found[0]
        if found:
            raise InputError(f"'{name}' names several sources: {_listed(found, name)}. Give one.")
        key, keys = plain_name(name), [*self.by_name, *self._by_alias]
        close = [other for other in keys if len(key) > 2 and key in other]
        close = sorted(close, key=len) or get_close_matches(key, keys, _LISTED, cutoff=0.7)
        shown = [_shown(source, other) for other in close for source in self.matching(other)]
        hint = f"It has {_listed(self.by_name.values())}."
        if shown or len(self.by_name) > 10 * _LISTED:
            hint = f"Did you mean {_some(shown)}?" if shown else "Check the name, or add it."
        raise InputError(f"no source of the model is named '{name}'. {hint}")


def _shown(source: Source | Entry, name: str) -> str:
    """The source's name, with the alias that is `name`."""
    aliases = [alias for alias in source.aliases if plain_name(alias) == plain_name(name)]
    return f"'{source.name}'" + (f" ({aliases[0]})" if aliases else "")


def _some(texts: Iterable[str], separator: str = ", ") -> str:
    first = list(dict.fromkeys(texts))
    more = f" and {len(first) - _LISTED:,} more" if len(first) > _LISTED else ""
    return separator.join(first[:_LISTED]) + more


def _listed(sources: Iterable[Named], name: str = "") -> str:
    return _some(_shown(source, name) for source in sources) or "none"


def find_source(sources: Iterable[Named], name: str) -> Named:
    """The source that answers to `name`. The error for none, or several, lists the candidates.

    Examples
    --------
    >>> from skycounts.emission import Point, Spectrum
    >>> forms = Point(194.04, -5.79), Spectrum.of("PowerLaw", Prefactor=1e-11)
    >>> find_source([Source("4FGL J1256.1-0547", *forms, aliases=("3C 279",))], "3c279").name
    '4FGL J1256.1-0547'
    """
    return NameIndex(sources).one(name)


def merge_sources(earlier: Iterable[Named], later: Iterable[Named]) -> list[Named]:
    """Both lists, where each of `later` takes the place and the names of the same earlier source.

    Use it to put sources of your own into a catalogue's model. A name that several earlier sources
    have among their aliases is refused, unless it is that of a source with aliases of its own.
    """
    earlier, later = list(earlier), list(later)
    index = NameIndex(earlier if later else ())
    merged: list[Named] = []
    replaced: dict[int, Named] = {}
    for source in later:
        named = [index.by_name.get(plain_name(alias)) for alias in source.aliases]
        same = index.matching(source.name) or [other for other in named if other]
        if len(same) > 1 and not source.aliases:
            raise InputError(
                f"'{source.name}' names several sources: {_listed(same, source.name)}. Give it the "
                "name of the one that it replaces, or a name of its own."
            )
        for other in same:
            if (
                first := replaced.setdefault(id(other), source)
            ) is not source and not source.aliases:
                raise InputError(
                    f"'{first.name}' and '{source.name}' are both names of '{other.name}'. "
                    "Keep one, or rename it."
                )
        names = [source.name, *source.aliases, *(n for s in same for n in (s.name, *s.aliases))]
        merged.append(replace(source, aliases=tuple(dict.fromkeys(names))[1:]))
    return [*(source for source in earlier if id(source) not in replaced), *merged]


def is_usual_name(role: str, *names: str) -> bool:
    """Whether any of `names` is one that people give to "galdiff" or "isodiff"."""
    texts = (re.sub(r"[\W_]", "", name).lower() for name in names)
    return any(re.fullmatch(_USUAL_NAMES[role], text) for text in texts)


def is_isotropic_background(source: Source) -> bool:
    """Whether this is the table of the isotropic emission and the misclassified cosmic rays."""
    table = source.spectrum.table
    if not (table and isinstance(source.spatial, Isotropic)):
        return False
    return is_usual_name("isodiff", source.name, *source.aliases, file_stem(table.path))


def doubles(sources: Sequence[Source]) -> list[str]:
    """Sentences on sources from different files that may be one thing under two names."""
    remarks, placed = [], [s for s in sources if not isinstance(s.spatial, Diffuse)]
    if len({source.origin for source in placed}) > 1:
        from scipy.spatial import KDTree

        centers = np.array([source.spatial.center for source in placed])  # type: ignore[union-attr]
        pairs = [
            f"{_with_origin(placed[i])} lies {separation(centers[i], centers[j]):.2f} deg from "
            f"{_with_origin(placed[j])}"
            for i, j in sorted(KDTree(centers).query_pairs(np.radians(ON_TOP)))
            if placed[i].origin != placed[j].origin
        ]
        if pairs:
            remarks.append(
                f"{_some(pairs, '; ')}. Both are in the model and share their photons. If they are "
                "one source, give yours the other's name."
            )
    for kind, role in (MapCube, "galdiff"), (Isotropic, "isodiff"):
        alike = [source for source in sources if isinstance(source.spatial, kind)]
        if len({source.origin for source in alike}) > 1:
            remarks.append(
                f"The model has the diffuse sources {_some(map(_with_origin, alike))} side by "
                f"side. If they describe the same emission, name the XML's '{role}'."
            )
    return remarks


def _with_origin(source: Source) -> str:
    return f"'{source.name}'" + (f" of {source.origin}" if source.origin else "")
