"""A finished run, read back from its folder."""

from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

from skycounts.core.errors import unknown
from skycounts.core.runs.results import read_result
from skycounts.core.runs.tables import read_ecsv


@dataclass(frozen=True, repr=False)
class SavedRun:
    """A finished run. In a notebook it displays as its report.

    Attributes
    ----------
    folder
        Where it lies.
    result
        The content of `result.json`.
    """

    folder: Path
    result: dict[str, Any]

    def path(self, name: str) -> Path:
        """Of one of the run's files, which `result["files"]` lists."""
        if name not in self.result["files"] or Path(name).name != name:
            raise unknown("file of this run", name, self.result["files"])
        return self.folder / name

    def table(self, name: str) -> Any:
        """One of the run's ECSV files, or the first table of a FITS file, as an astropy Table."""
        from astropy.table import Table

        path = self.path(name)
        if path.suffix == ".ecsv":
            return read_ecsv(path)
        return Table.read(path, **({"hdu": 1} if path.suffix == ".fits" else {}))

    def __repr__(self) -> str:
        return f"<skycounts {self.result['command']} in {self.folder}: {self.result['answer']}>"

    def _repr_html_(self) -> str:
        page = escape(self.path("report.html").read_text(encoding="utf-8"))
        return f'<iframe sandbox srcdoc="{page}" style="width:100%;height:40rem;border:0"></iframe>'


def read_run(folder: str | Path) -> SavedRun:
    """Open the run folder of any command, written by this release or an earlier one.

    Returns
    -------
    SavedRun
        With `result`, the content of `result.json`, and `table(name)` for its tables.
    """
    return SavedRun(Path(folder), read_result(folder))
