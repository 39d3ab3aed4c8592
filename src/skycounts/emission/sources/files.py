"""Find the files that a model names, on another machine than the one that it was written on."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from skycounts.core.data.datasets import PREFIX, data_sets
from skycounts.core.runs.inputs import input_exists, read_variable


def _last_part(name: str) -> str:
    return name.replace("\\", "/").rpartition("/")[2]


def find_file(name: str, folders: Iterable[Path]) -> Path | None:
    """The file with the last part of `name`, gzipped or not, in `folders` or their Templates."""
    last = _last_part(name)
    places = (folder / inner / last for folder in folders for inner in ("", "Templates"))
    files = (f"{place}{ending}" for place in places for ending in ("", ".gz"))
    return next(map(Path, filter(input_exists, files)), None)


def diffuse_folders() -> list[Path]:
    """Where an installation of the Fermitools keeps the diffuse models."""
    places = {"FERMI_DIFFUSE_DIR": "", "FERMI_DIR": "refdata/fermi/galdiffuse"}
    return [Path(root, below) for key, below in places.items() if (root := read_variable(key))]


def _official_files() -> Iterator[tuple[str, str]]:
    for key in sorted(data_sets().keys() & {"galactic", "isotropic", "4fgl", "catalogs"}):
        yield from ((key, path) for path in data_sets()[key].files)


def in_data_sets(name: str) -> str | None:
    """The data: name of an official diffuse model, catalogue or template, if a data set has it."""
    for key, path in _official_files():
        # Archives have templates of the same names, so a template must name its archive.
        if _last_part(path) == _last_part(name) and path.partition("/")[0] in name:
            return f"{PREFIX}{key}/{path}"
    return None


def folder_in_data_sets(archive: str) -> str | None:
    """The data: name of an archive of templates, if a data set has it."""
    keys = (key for key, path in _official_files() if path.startswith(f"{archive}/"))
    return next((f"{PREFIX}{key}/{archive}" for key in keys), None)
