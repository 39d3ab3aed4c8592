"""Make a deterministic calculation resumable, by remembering the costly calls that it makes."""

import hashlib
import io
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from skycounts.core.arrays import Floats

_ARRAY_PARTS = "ndarray", "dtype", "scalar", "_reconstruct", "_frombuffer"


class _DataOnly(pickle.Unpickler):
    """Builds arrays and our own classes, and calls nothing else: a checkpoint is no program."""

    def find_class(self, module: str, name: str) -> Any:
        package = module.partition(".")[0]
        if package == "numpy" and name in _ARRAY_PARTS:
            return super().find_class(module, name)
        if package in ("skycounts", "markupsafe"):
            found = super().find_class(module, name)
            if isinstance(found, type) and found.__module__ == module:
                return found
        raise pickle.UnpicklingError(f"{module}.{name} has no place in a checkpoint.")


def save_result(path: Path, result: object) -> None:
    """Write a `.npz` file, whose checksum shows any damage, whole or not at all."""
    partial = path.with_suffix(".partial")
    with partial.open("wb") as file:
        np.savez(file, result=np.frombuffer(pickle.dumps(result), np.uint8))
    partial.replace(path)


def load_result(path: Path) -> Any:
    """What `save_result` wrote, or None if it is absent or was damaged in a crash."""
    try:
        with path.open("rb") as file:
            return _DataOnly(io.BytesIO(np.load(file)["result"].tobytes())).load()
    except Exception:  # whatever is wrong with it, the work can be done again
        return None


def remembered(function: Callable[[Floats], Floats], folder: Path) -> Callable[[Floats], Floats]:
    """`function`, with its results kept in `folder` under the hash of their argument."""
    folder.mkdir(parents=True, exist_ok=True)

    def replay(argument: Floats) -> Floats:
        path = folder / f"{hashlib.sha256(argument.tobytes()).hexdigest()}.npz"
        if (saved := load_result(path)) is None:
            save_result(path, saved := function(argument))
        return np.asarray(saved)

    return replay
