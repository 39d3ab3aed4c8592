"""Run `bench_NAME.py` for each NAME given, or for all, and print one table."""

import importlib
import platform
import sys
from pathlib import Path

from benchmarks.measure import Row, Skipped
from skycounts.core.parallel.threads import thread_count


def main(names: list[str]) -> int:
    known = [file.stem[6:] for file in sorted(Path(__file__).parent.glob("bench_*.py"))]
    if unknown := set(names) - set(known):
        sys.exit(f"No benchmark {', '.join(unknown)}. Known: {', '.join(known)}.")
    print(f"{thread_count()} threads, {platform.machine()}, Python {platform.python_version()}\n")
    print(Row.HEADER, flush=True)
    missed = 0
    for name in names or known:
        try:
            for row in importlib.import_module(f"benchmarks.bench_{name}").run():
                print(row, flush=True)
                missed += not row.met
        except Skipped as reason:
            print(f"| rest of {name}: skipped, {reason} | | | | |", flush=True)
    return int(missed > 0)


sys.exit(main(sys.argv[1:]))
