"""An output folder that changes only when a run has finished."""

import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from skycounts.core.errors import InputError, OutputError
from skycounts.core.runs.results import FORMAT_VERSION, RESULT_FILE, read_result, to_json

_WORK = ".skycounts-work"


class RunFolder:
    """Collects a run's files out of sight, and moves them into place together.

    Get one from `claim_folder`.
    """

    def __init__(self, path: Path, overwrite: bool, inputs: Collection[Path]) -> None:
        self.path = path
        self._overwrite = overwrite
        self._inputs = {file.resolve() for file in inputs}
        self._staging = path / _WORK / "staging"
        self._refuse_to_replace([RESULT_FILE])
        shutil.rmtree(self._staging, ignore_errors=True)  # left by a killed run
        self._staging.mkdir()

    def file(self, name: str) -> Path:
        """Where to write the result's file `name`. Names are ours, never the user's text."""
        self._refuse_to_replace([name])
        return self._staging / name

    def checkpoints(self, fingerprint: str) -> Path:
        """A folder that outlives a killed run. Work with another fingerprint is discarded."""
        root = self.path / _WORK / "checkpoints"
        folder = root / fingerprint
        if not folder.exists():
            shutil.rmtree(root, ignore_errors=True)
            folder.mkdir(parents=True)
        return folder

    def commit(self, result: Mapping[str, Any]) -> None:
        """Publish the files. `result.json` comes last, so a folder that has it is whole."""
        names = sorted(file.name for file in self._staging.iterdir())
        content = {"format_version": FORMAT_VERSION, **result, "files": names}
        self.file(RESULT_FILE).write_text(to_json(content), encoding="utf-8")
        for staged in self._staging.iterdir():
            with staged.open("rb+") as file:
                os.fsync(file.fileno())
        outdated = self._outdated_files()
        (self.path / RESULT_FILE).unlink(missing_ok=True)
        for path in outdated:
            path.unlink()
        for name in [*names, RESULT_FILE]:
            (self._staging / name).replace(self.path / name)
        shutil.rmtree(self.path / _WORK / "checkpoints", ignore_errors=True)

    def _outdated_files(self) -> list[Path]:
        """The files of the result that is being replaced, bar those that this run reads."""
        try:
            listed = read_result(self.path).get("files", [])
        except InputError:
            return []
        return [
            file
            for file in self.path.iterdir()
            if file.name in listed and file.resolve() not in self._inputs
        ]

    def _refuse_to_replace(self, names: list[str]) -> None:
        for target in (self.path / name for name in names):
            if target.resolve() in self._inputs:
                raise OutputError(f"{target} is an input of this run. Choose another --out.")
            if target.exists() and not self._overwrite:
                raise OutputError(
                    f"{target} exists. Choose another --out, or replace it with --overwrite."
                )


@contextmanager
def claim_folder(
    path: Path, *, overwrite: bool = False, inputs: Collection[Path] = ()
) -> Iterator[RunFolder]:
    """Hold `path` for one run. Without a `commit`, nothing but checkpoints is left behind."""
    work = path / _WORK
    created = [folder for folder in (path, *path.parents) if not folder.exists()]
    lock = FileLock(work / "lock", timeout=0)
    try:
        work.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise OutputError(f"another run is writing to {path}. Choose another --out.") from None
    except OSError as error:
        raise OutputError(
            f"cannot write to {path}: {error.strerror}. Choose another --out."
        ) from error
    try:
        yield RunFolder(path, overwrite, inputs)
    except OSError as error:
        raise OutputError(f"cannot finish the run in {path}: {error}.") from error
    finally:
        shutil.rmtree(work / "staging", ignore_errors=True)
        lock.release()
        with suppress(OSError):
            (work / "lock").unlink(missing_ok=True)
        for folder in (*sorted(work.glob("**/"), reverse=True), *created):
            with suppress(OSError):  # a folder that is not empty stays
                folder.rmdir()
