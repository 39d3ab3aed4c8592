"""Make a deterministic calculation resumable, by remembering the costly calls that it makes."""

import hashlib
import io
import pickle
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType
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


class _Describer(pickle.Pickler):
    """Writes functions as their code, and leaves out what objects have merely cached."""

    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, FunctionType) and "<" in item.__qualname__:  # it has no importable name
            closure = [cell.cell_contents for cell in item.__closure__ or ()]
            return list, (), (item.__code__, item.__defaults__, closure)
        if isinstance(item, CodeType):
            return list, (), (item.co_code, item.co_consts, item.co_names)
        kind: Any = type(item)
        if kind.__module__.startswith("skycounts.") and kind.__reduce__ is object.__reduce__:
            cached = (k for k in dir(kind) if isinstance(getattr(kind, k, None), cached_property))
            if (names := set(cached)) and hasattr(item, "__dict__"):
                return list, (), (kind, {k: v for k, v in vars(item).items() if k not in names})
        return NotImplemented


def fingerprint(*items: object) -> str:
    """A name for the content of `items`. Equal names mean equal content."""
    _Describer(description := io.BytesIO()).dump(items)
    return hashlib.sha256(description.getbuffer()).hexdigest()[:32]


def remembered(function: Callable[[Floats], Floats], folder: Path) -> Callable[[Floats], Floats]:
    """`function`, with its results kept in `folder` under the hash of their argument.

    The first call is always made, and its result enters every hash. So the likelihood of other
    data, or of another model, never gets these results.
    """
    folder.mkdir(parents=True, exist_ok=True)
    signature = b""

    def replay(argument: Floats) -> Floats:
        nonlocal signature
        if not signature:
            values = function(argument)
            if np.isfinite(values).any():  # or else they tell no function from another
                signature = hashlib.sha256(argument.tobytes() + values.tobytes()).digest()
            return values
        path = folder / f"{hashlib.sha256(signature + argument.tobytes()).hexdigest()}.npz"
        if (saved := load_result(path)) is None:
            save_result(path, saved := function(argument))
        return np.asarray(saved)

    return replay
