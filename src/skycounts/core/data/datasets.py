"""Public data sets: what they are, and where their files lie on this machine."""

import os
import tomllib
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import NamedTuple

from skycounts.core.errors import InputError, unknown

PREFIX = "data:"


class Pin(NamedTuple):
    sha256: str
    size: int


@dataclass(frozen=True)
class DataSet:
    name: str
    about: str
    url: str
    licence: str
    credit: str
    files: dict[str, Pin]  # empty if the set has a `pattern`
    variable: str | None = None  # may name a folder where the Fermitools keep these files
    pattern: str | None = None  # of the weekly files' names; its group is the week

    @property
    def folder(self) -> Path:
        """Below $SKYCOUNTS_DATA, or else below the user's cache."""
        from platformdirs import user_cache_path

        root = os.environ.get("SKYCOUNTS_DATA") or user_cache_path("skycounts")
        return Path(root).expanduser().resolve() / self.name

    def matching(self, part: str) -> list[str]:
        """The files that `part` names: one, a folder of them, or a glob pattern."""
        names = [
            name
            for name in self.files
            if not part or fnmatchcase(name, part) or name.startswith(f"{part}/")
        ]
        if not names:
            raise unknown(f"file of {self.name}", part, self.files)
        return names

    def installed(self, part: str) -> Path | None:
        """The user's own folder, if the set's variable names one that holds `part`."""
        if not (named := os.environ.get(self.variable or "")):
            return None
        folder = Path(named).expanduser()
        if part:
            return folder if (folder / part).exists() else None
        # Another mission's CALDB is a folder too. Ours may be named at any of its levels.
        tails = (Path(name).parts[start:] for name in self.files for start in range(5))
        roots = folder, folder / str(self.variable)
        found = any(root.joinpath(*tail).is_file() for tail in tails for root in roots)
        return folder if found else None

    def present(self, name: str) -> bool:
        path = self.folder / name
        return path.is_file() and path.stat().st_size == self.files[name].size

    def describe(self) -> str:
        size = sum(pin.size for pin in self.files.values())
        if self.pattern:
            weeks = list(self.folder.glob("*.fits"))
            state = f"{len(weeks)} weeks here, {sum(f.stat().st_size for f in weeks) / 1e6:.0f} MB"
        elif named := self.installed(""):
            state = f"{size / 1e6:.1f} MB; found in {named}"
        else:
            here = sum(map(self.present, self.files))
            state = f"{size / 1e6:.1f} MB; {here} of {len(self.files)} files here"
        terms = f"Licence: {self.licence}. Credit: {self.credit}."
        return f"{self.name}: {self.about} ({state})\n  {terms}"


@cache
def data_sets() -> dict[str, DataSet]:
    entries = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    sets = {}
    for name, entry in entries.items():
        lines = (line.split(maxsplit=2) for line in entry.pop("files", "").splitlines())
        files = {path: Pin(digest, int(size)) for digest, size, path in lines}
        sets[name] = DataSet(name, files=files, **entry)
    return sets


def split_reference(reference: str) -> tuple[DataSet, str]:
    """The set and the part of it in "NAME", "NAME/PATH" or "data:NAME/PATH"."""
    name, _, part = reference.removeprefix(PREFIX).replace("\\", "/").partition("/")
    if name not in data_sets():
        raise unknown("data set", name, data_sets())
    if ".." in Path(part).parts or part.startswith("/"):
        raise InputError(f"'{part}' is not inside the data set {name}.")
    chosen = data_sets()[name]
    return chosen, part.rstrip("/") or (next(iter(chosen.files)) if len(chosen.files) == 1 else "")


# The files that configurations have named, which `commands.run` downloads when a run starts.
PROMISED: dict[Path, tuple[DataSet, str]] = {}


def locate(reference: str) -> Path:
    """Where "NAME" or "NAME/PATH" lies, or will lie once its `PROMISED` files are downloaded."""
    chosen, part = split_reference(reference)
    if chosen.pattern:
        if not any(chosen.folder.glob(part or "*.fits")):
            raise InputError(
                f"no such week is here. Run `skycounts data fetch {chosen.name} --weeks A-B`."
            )
        return chosen.folder / (part or "*.fits")
    if folder := chosen.installed(part):
        return folder / part
    PROMISED.update({chosen.folder / name: (chosen, name) for name in chosen.matching(part)})
    return chosen.folder / part


def promised(path: Path) -> list[Path]:
    """The `PROMISED` files that a file, folder or glob pattern stands for."""
    return [
        file
        for file in list(PROMISED)
        if file.is_relative_to(path) or fnmatchcase(str(file), str(path))
    ]


def require_intact(path: Path, sha256: str) -> None:
    """Refuse a file of a data set that is not the one that was pinned."""
    if path in PROMISED:
        chosen, name = PROMISED[path]
        if sha256 != chosen.files[name].sha256:
            raise InputError(
                f"{path} is damaged, or was changed. `skycounts data fetch {chosen.name}` mends it."
            )
