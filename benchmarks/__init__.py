"""Speed and memory of each feature, beside its baseline. See docs/benchmarks.md."""

import sys
from pathlib import Path

# The benchmarks make their inputs with the tests' helpers.
sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
