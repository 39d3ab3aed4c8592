"""Limits from 53 dwarfs at 9 masses."""

import tempfile
from pathlib import Path

from benchmarks.measure import command_rows, shared_data


def run():
    shared = shared_data()
    example = shared / "examples/limits.yaml"
    yield from command_rows("`limits`, 53 dwarfs, 9 masses, `madhat`", "limits", example, limit=5)
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "default.yaml")
        text = example.read_text().replace("../", f"{shared}/")
        config.write_text(text.replace("method: madhat", "method: calibrated"))
        yield from command_rows("`limits`, the same, default method", "limits", config, limit=30)
