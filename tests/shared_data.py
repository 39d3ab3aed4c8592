"""The real data and reference values, which are kept outside the repository."""

import json
import os
from pathlib import Path

import pytest

SHARED = Path(
    os.environ.get("SKYCOUNTS_TEST_DATA", Path(__file__).resolve().parents[2] / "shared")
).resolve()

needs_data = pytest.mark.skipif(
    not (SHARED / "data").is_dir(),
    reason="the real data are absent: set SKYCOUNTS_TEST_DATA to their folder",
)


def reference_cases(name, *keys):
    """One test parameter for each case that `reference/NAME.json` holds under `keys`."""
    path = SHARED / "reference" / f"{name}.json"
    if not path.is_file():
        reason = f"reference/{name}.json is absent: set SKYCOUNTS_TEST_DATA"
        return [pytest.param(None, marks=pytest.mark.skip(reason=reason))]
    cases = json.loads(path.read_text())
    for key in keys:
        cases = cases[key]
    return [pytest.param(case, id=case.get("id", case.get("name"))) for case in cases]
