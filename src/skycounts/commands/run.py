"""What every command does around its science: claim a folder, and fill it with a whole result."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skycounts import __version__
from skycounts.commands.settings.base import Config
from skycounts.core.data.downloads import fetch_promised
from skycounts.core.progress import progress
from skycounts.core.runs.folder import RunFolder, claim_folder
from skycounts.core.runs.results import checksum, to_json
from skycounts.report.page import Report

if TYPE_CHECKING:
    from astropy.table import Table

CONFIG_FILE = "config.resolved.yaml"
REPORT_FILE = "report.html"


@dataclass(frozen=True)
class Outcome:
    """What a finished command tells its user."""

    answer: str
    notes: tuple[str, ...]
    report: Path


class Run:
    """One run of a command. Get one from `start_run`."""

    def __init__(self, command: str, config: Config, folder: RunFolder) -> None:
        self.folder = folder
        self._header = {
            "command": command,
            "skycounts_version": __version__,
            "seed": config.seed,
            "inputs": [{"path": str(p), "sha256": checksum(p)} for p in config.input_files()],
        }
        self._settings = config.model_dump_json()
        self._page = folder.file(REPORT_FILE)
        config.write(folder.file(CONFIG_FILE))

    def checkpoints(self) -> Path:
        """A folder for resumable work, tied to this version, configuration and input."""
        identity = to_json(self._header) + self._settings
        return self.folder.checkpoints(hashlib.sha256(identity.encode()).hexdigest())

    def write_table(self, name: str, table: "Table") -> None:
        """Store a table as ECSV or FITS, by the ending of `name`."""
        table.write(self.folder.file(name))

    def finish(self, result: Mapping[str, Any], report: Report) -> Outcome:
        """Draw the report, and publish the run with `result` as the body of `result.json`."""
        with progress("Drawing the report"):
            page, images = report.render(self._header)
        for name, image in images.items():
            self.folder.file(name).write_bytes(image)
        self._page.write_text(page, encoding="utf-8")
        summary = {"answer": report.answer, "notes": report.notes, "simulated": report.simulated}
        self.folder.commit({**self._header, **summary, **result})
        return Outcome(report.answer, tuple(report.notes), self.folder.path / REPORT_FILE)


@contextmanager
def start_run(command: str, config: Config, out: Path, overwrite: bool = False) -> Iterator[Run]:
    """Hold the folder `out` for a run. It is left as it was unless the run calls `finish`."""
    with claim_folder(out, overwrite=overwrite, inputs=config.paths()) as folder:
        fetch_promised(config.paths())
        yield Run(command, config, folder)
